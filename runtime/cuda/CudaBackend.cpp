//===- CudaBackend.cpp - Put ranks on GPUs --------------------------------===//

#include "../Alignment.h"
#include "CudaDevice.h"

#include <cstdlib>
#include <cstring>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

/// Each rank on a GPU takes a thread, two streams and a workspace.
static constexpr int64_t kMostRanks = 1024;

/// `cuFuncLoad` came with 12.4, and cuBLAS needs a driver of its own major
/// release.
static void checkDriverVersion() {
  constexpr int kLeast = std::max(12040, 1000 * CUBLAS_VER_MAJOR);
  auto spell = [](int version) {
    return std::to_string(version / 1000) + "." +
           std::to_string(version % 1000 / 10);
  };
  int version = 0;
  CALL_DRIVER(cuDriverGetVersion, &version);
  if (version < kLeast)
    throw Failure("NVIDIA's driver is for CUDA " + spell(version) +
                  ", and this build needs one for " + spell(kLeast) +
                  " or later");
}

static int countGpus(const Setup &setup) {
  getDriver(setup.options.libraryPath);
  int count = 0;
  try {
    CALL_DRIVER(cuInit, 0);
    CALL_DRIVER(cuDeviceGetCount, &count);
  } catch (const Failure &error) {
    throw Failure(std::string("there is no usable GPU: ") + error.what());
  }
  if (count == 0)
    throw Failure("there is no GPU");
  checkDriverVersion();
  return count;
}

/// Gives the processes of each machine its GPUs in turn.
static std::shared_ptr<Gpu> claimGpu(const ProcessGroup &processes,
                                     int numGpus) {
  // NCCL lets this variable stand for the machine.
  const char *alias = std::getenv("NCCL_HOSTID");
  int64_t machine =
      alias ? hashBytes(alias, std::strlen(alias)) : getMachineId();
  std::vector<Ints> all = processes.allGather({machine});
  auto gpu = std::make_shared<Gpu>(
      std::count(all.begin(), all.begin() + processes.getIndex(),
                 Ints{machine}) %
      numGpus);

  char bus[32] = {};
  CALL_DRIVER(cuDeviceGetPCIBusId, bus, sizeof(bus) - 1, gpu->device);
  all = processes.allGather({machine, hashBytes(bus, std::strlen(bus))});
  for (int64_t other = 0; other < processes.getSize(); ++other)
    if (other != processes.getIndex() &&
        all[other] == all[processes.getIndex()])
      throw Failure(nameRank(processes.getIndex()) + " and " + nameRank(other) +
                    " would both use the GPU at " + bus +
                    "; ranks can share a GPU only in one process, so leave out "
                    "mpirun");
  return gpu;
}

Devices spmd_runtime::createCudaDevices(const Setup &setup) {
  Ints numbers = setup.processes.getOwnDevices(setup.manifest.devices);
  int64_t count = numbers.size();
  if (count > kMostRanks)
    throw Failure("the program is for " + std::to_string(count) +
                  " devices, and one process drives at most " +
                  std::to_string(kMostRanks));
  int numGpus = countGpus(setup);
  if (Cublas::isNeeded(setup.manifest))
    getCublas(setup.options.libraryPath);

  // Neighbours in the mesh talk most, so they share a GPU.
  std::vector<std::shared_ptr<Gpu>> gpus;
  int64_t perGpu = divideUp(count, numGpus);
  if (setup.processes.getSize() > 1)
    gpus.push_back(claimGpu(setup.processes, numGpus));
  for (int64_t i = gpus.size(); i < count; ++i)
    gpus.push_back(i % perGpu ? gpus.back()
                              : std::make_shared<Gpu>(i / perGpu));

  bool usesNccl = perGpu == 1 && setup.manifest.devices > 1;
  Transports transports = usesNccl ? createNcclTransports(setup, gpus)
                                   : createCopyTransports(setup, gpus);
  auto rendezvous = usesNccl && count > 1
                        ? std::make_shared<Rendezvous>(setup.manifest)
                        : nullptr;
  Devices devices;
  // NCCL advises against graphs where one process drives several GPUs.
  for (int64_t i = 0; i < count; ++i)
    devices.push_back(std::make_unique<CudaDevice>(
        setup, numbers[i], gpus[i],
        CudaDevice::Links{std::move(transports[i]),
                          usesNccl ? isNativeToNccl : nullptr,
                          /*allowsGraphs=*/count == 1, rendezvous}));
  return devices;
}
