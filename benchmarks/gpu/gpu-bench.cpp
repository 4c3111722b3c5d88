//===- gpu-bench.cpp - Time compiled programs beside their bounds ---------===//
//
//   gpu-bench LIBRARY...
//
// A program with a product is held against a plain call of cuBLAS on the same
// data. Any other is held against a copy of as many bytes as its arguments and
// results. Both sides are timed on the host, from asking to done.
//
//===----------------------------------------------------------------------===//

#include "../../runtime/Arithmetic.h"
#include "../../runtime/Health.h"
#include "../../runtime/cuda/Api.h"
#include "spmd/Manifest.h"
#include "spmd/runtime.h"

#include <cstring>
#include <functional>
#include <random>

using namespace spmd_runtime;
using enum ElementType;

static void check(SpmdStatus status) {
  if (status)
    throw Failure(spmdGetErrorMessage(status));
}

/// A GPU draws less power on zeros, and runs faster.
static void fillRandomly(ElementType type, void *data, int64_t count) {
  constexpr int64_t kPeriod = 1 << 16;
  std::minstd_rand random;
  withType(type, [&]<typename Stored, typename Wide>(Stored, Wide) {
    auto *elements = static_cast<Stored *>(data);
    for (int64_t i = 0; i < count; ++i)
      elements[i] = i >= kPeriod ? elements[i - kPeriod]
                    : kIsFloat<Wide>
                        ? Stored(Wide(random() % 2001 / 1000.0 - 1))
                        : Stored(Wide(random() % 30000));
  });
}

namespace {
class Buffer {
public:
  Buffer(ElementType type, int64_t count) {
    std::vector<char> host(count * getByteWidth(type));
    fillRandomly(type, host.data(), count);
    CALL_DRIVER(cuMemAlloc, &address, host.size());
    CALL_DRIVER(cuMemcpyHtoDAsync, address, host.data(), host.size(), nullptr);
    CALL_DRIVER(cuStreamSynchronize, nullptr);
  }
  Buffer(const Buffer &) = delete;
  ~Buffer() { DRIVER(cuMemFree)(address); }
  void *get() const { return reinterpret_cast<void *>(address); }

  CUdeviceptr address;
};

struct Medians {
  double ours, plain;
};
} // namespace

/// The two take turns, so that both meet the same clocks.
static Medians race(SpmdSession *session, const std::function<void()> &plain) {
  constexpr int kTurns = 25;
  std::vector<double> times[2];
  for (int turn = 0; turn < 2 * kTurns; ++turn) {
    Clock::time_point start = Clock::now();
    if (turn % 2 == 0) {
      check(spmdRunStep(session));
    } else {
      plain();
      CALL_DRIVER(cuStreamSynchronize, nullptr);
    }
    times[turn % 2].push_back(Seconds(Clock::now() - start).count());
  }
  for (std::vector<double> &list : times)
    std::ranges::sort(list);
  return {times[0][kTurns / 2], times[1][kTurns / 2]};
}

static Medians raceCublas(SpmdSession *session, const Product &product) {
  int64_t m = product.m.size, n = product.n.size, k = product.k.size;
  int64_t batch = product.getFlops() / (2 * m * n * k);
  ElementType type = product.inputType;
  Buffer a(type, batch * m * k), b(type, batch * k * n), c(type, batch * m * n);
  cudaDataType data = type == F64    ? CUDA_R_64F
                      : type == F32  ? CUDA_R_32F
                      : type == BF16 ? CUDA_R_16BF
                                     : CUDA_R_16F;
  float floats[] = {1, 0};
  double doubles[] = {1, 0};
  void *one = type == F64 ? static_cast<void *>(doubles) : floats;
  void *zero = type == F64 ? static_cast<void *>(doubles + 1) : floats + 1;
  cublasHandle_t handle;
  CALL_CUBLAS(cublasCreate, &handle);
  Medians medians = race(session, [&] {
    CALL_CUBLAS(cublasGemmStridedBatchedEx_64, handle, CUBLAS_OP_N, CUBLAS_OP_N,
                n, m, k, one, b.get(), data, n, k * n, a.get(), data, k, m * k,
                zero, c.get(), data, n, m * n, batch,
                type == F64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                CUBLAS_GEMM_DEFAULT);
  });
  CALL_CUBLAS(cublasDestroy, handle);
  return medians;
}

static void measure(const char *path) {
  const SpmdProgram *program;
  SpmdOptions options{.libraryPath = std::getenv("SPMD_LIBRARY_PATH")};
  SpmdSession *session;
  check(spmdLoadProgram(path, &program));
  check(spmdCreateSession(program, &options, &session));
  Manifest manifest = *Manifest::decode(program->manifest);
  int64_t bytes = 0;
  for (int64_t i = 0; Tensor &argument : manifest.arguments) {
    auto fill = [](void *type, int64_t, int64_t count, void *data) {
      fillRandomly(*static_cast<ElementType *>(type), data, count);
    };
    check(spmdReadArgument(session, i++, fill, &argument.type));
    bytes += argument.getLocalBytes();
  }
  for (const Tensor &result : manifest.results)
    bytes += result.getLocalBytes();

  bool multiplies = !manifest.products.empty();
  double work = multiplies ? manifest.products[0].getFlops() : bytes;
  Medians medians;
  if (multiplies) {
    medians = raceCublas(session, manifest.products[0]);
  } else {
    Buffer both(I64, bytes / 8);
    int64_t half = bytes / 512 * 256;
    medians = race(session, [&] {
      CALL_DRIVER(cuMemcpyDtoDAsync, both.address + half, both.address, half,
                  nullptr);
    });
  }
  std::printf("%-22s %8.3f ms %8.2f %-7s %4.0f%% of %s\n",
              std::filesystem::path(path).stem().c_str(), 1e3 * medians.ours,
              work / medians.ours / 1e12, multiplies ? "TFLOP/s" : "TB/s",
              100 * medians.plain / medians.ours,
              multiplies ? "cuBLAS" : "a copy");
  std::fflush(stdout);
  spmdDestroySession(session);
}

int main(int argc, char **argv) try {
  cuda::getDriver(std::getenv("SPMD_LIBRARY_PATH"));
  cuda::getCublas(std::getenv("SPMD_LIBRARY_PATH"));
  CUdevice device;
  CUcontext context;
  char name[256];
  CALL_DRIVER(cuInit, 0);
  CALL_DRIVER(cuDeviceGet, &device, 0);
  CALL_DRIVER(cuDeviceGetName, name, sizeof(name), device);
  CALL_DRIVER(cuDevicePrimaryCtxRetain, &context, device);
  CALL_DRIVER(cuCtxSetCurrent, context);
  std::printf("%s\n", name);
  for (int i = 1; i < argc; ++i)
    measure(argv[i]);
} catch (const std::exception &error) {
  std::fprintf(stderr, "gpu-bench: error: %s\n", error.what());
  return 1;
}
