//===- Api.cpp - Call NVIDIA's libraries without linking them -------------===//

#include "Api.h"
#include "../Health.h"

using namespace spmd_runtime;

static Library load(const std::string &name, const std::string &what,
                    const std::string &package, const char *searchPath) {
  return {findLibrary(name, searchPath), what,
          "install it, as with `pip install " + package +
              "`, and name its folder in the library path"};
}

const Library &cuda::getDriver(const char *searchPath) {
  static Library library(findLibrary("libcuda.so.1", searchPath),
                         "NVIDIA's driver", "this machine may have no GPU");
  return library;
}

const Library &cuda::getCublas(const char *searchPath) {
  static Library library = [&] {
    std::string suffix = ".so." + std::to_string(CUBLAS_VER_MAJOR);
    // cuBLAS needs this, and may not know where it is.
    if (std::string name = "libcublasLt" + suffix;
        findLibrary(name, searchPath) != name)
      load(name, "cuBLASLt", "nvidia-cublas", searchPath);
    return load("libcublas" + suffix, "cuBLAS", "nvidia-cublas", searchPath);
  }();
  return library;
}

const Library &cuda::getNccl(const char *searchPath) {
  // The first release that can abort several communicators in one group.
  constexpr int kLeastVersion = NCCL_VERSION(2, 22, 0);
  static Library library = [&] {
    Library nccl = load("libnccl.so.2", "NCCL", "nvidia-nccl-cu13", searchPath);
    int version = 0;
    nccl.get<decltype(ncclGetVersion)>("ncclGetVersion")(&version);
    if (version < kLeastVersion)
      throw Failure("NCCL reports version " + std::to_string(version) +
                    ", and 2.22 (22200) or later is needed; install it, as "
                    "with `pip install nvidia-nccl-cu13`");
    return nccl;
  }();
  return library;
}

[[noreturn]] static void fail(const char *call, const char *reason, int code) {
  throw Failure(std::string(call) + " failed: " + (reason ? reason : "error") +
                " (" + std::to_string(code) + ")");
}

void cuda::check(const char *call, CUresult result) {
  if (result == CUDA_SUCCESS)
    return;
  const char *reason = nullptr;
  DRIVER(cuGetErrorString)(result, &reason);
  fail(call, reason, result);
}

void cuda::check(const char *call, cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(call, CUBLAS(cublasGetStatusString)(status), status);
}

void cuda::check(const char *call, ncclResult_t result) {
  if (result == ncclSuccess || result == ncclInProgress)
    return;
  std::string reason = NCCL(ncclGetErrorString)(result);
  if (const char *detail = NCCL(ncclGetLastError)(nullptr); detail && *detail)
    reason += std::string("; ") + detail;
  fail(call, reason.c_str(), result);
}
