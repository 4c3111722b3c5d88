//===- Cublas.cpp - Matrix products ---------------------------------------===//

#include "cublas/Gemm.h"

using namespace llvm;
using namespace fakegpu;

static Handles<cublasHandle_t, BlasContext> contexts("cuBLAS handle");

std::shared_ptr<BlasContext> fakegpu::getBlasContext(Call &call,
                                                     cublasHandle_t handle) {
  std::shared_ptr<BlasContext> context =
      contexts.get(call, handle, CUBLAS_STATUS_NOT_INITIALIZED);
  if (context)
    call.require(context->device == call.device, CUBLAS_STATUS_EXECUTION_FAILED,
                 "the handle was created on GPU " + Twine(context->device));
  return context;
}

static cublasStatus_t issue(const char *function, cublasHandle_t handle,
                            Gemm gemm, const void *alpha, const void *beta,
                            cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  BlasCall call(function);
  std::shared_ptr<BlasContext> context = getBlasContext(call, handle);
  if (call.failed())
    return call.getStatus();
  call.require(algorithm == CUBLAS_GEMM_DEFAULT, CUBLAS_STATUS_NOT_SUPPORTED,
               "the algorithm is not CUBLAS_GEMM_DEFAULT");
  constexpr int exactSums = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  gemm.workspace = context->workspace;
  gemm.usesTf32 =
      (context->mathMode & ~exactSums) == CUBLAS_TF32_TENSOR_OP_MATH &&
      compute == CUBLAS_COMPUTE_32F;
  gemm.roundsPartialSums = !(context->mathMode & exactSums);
  gemm.enqueue(call, context->stream, compute, alpha, beta);
  return call.getStatus();
}

cublasStatus_t
cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t aOperation,
                cublasOperation_t bOperation, int64_t m, int64_t n, int64_t k,
                const void *alpha, const void *a, cudaDataType aType,
                int64_t aPitch, const void *b, cudaDataType bType,
                int64_t bPitch, const void *beta, void *c, cudaDataType cType,
                int64_t cPitch, cublasComputeType_t compute,
                cublasGemmAlgo_t algorithm) {
  return issue(__func__, handle,
               {m, n, k, 1, Operand("A", a, aType, m, k, aPitch, 0, aOperation),
                Operand("B", b, bType, k, n, bPitch, 0, bOperation),
                Operand("C", c, cType, m, n, cPitch, 0)},
               alpha, beta, compute, algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t aOperation,
    cublasOperation_t bOperation, int64_t m, int64_t n, int64_t k,
    const void *alpha, const void *a, cudaDataType aType, int64_t aPitch,
    long long aStride, const void *b, cudaDataType bType, int64_t bPitch,
    long long bStride, const void *beta, void *c, cudaDataType cType,
    int64_t cPitch, long long cStride, int64_t numBatches,
    cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return issue(__func__, handle,
               {m, n, k, numBatches,
                Operand("A", a, aType, m, k, aPitch, aStride, aOperation),
                Operand("B", b, bType, k, n, bPitch, bStride, bOperation),
                Operand("C", c, cType, m, n, cPitch, cStride)},
               alpha, beta, compute, algorithm);
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
  LibraryCall<cublasStatus_t, CUBLAS_STATUS_NOT_INITIALIZED> call(__func__);
  forbidDuringCapture(call);
  if (!call.failed())
    *handle = contexts.add(
        call, std::make_shared<BlasContext>(BlasContext{call.device}));
  return call.getStatus();
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  BlasCall call(__func__);
  getBlasContext(call, handle);
  synchronizeDevice(call);
  if (!call.failed())
    contexts.remove(handle);
  return call.getStatus();
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  BlasCall call(__func__);
  std::shared_ptr<BlasContext> context = getBlasContext(call, handle);
  getOwnStream(call, stream);
  if (!call.failed()) {
    context->stream = stream;
    context->workspace = {};
  }
  return call.getStatus();
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t size) {
  BlasCall call(__func__);
  std::shared_ptr<BlasContext> context = getBlasContext(call, handle);
  auto address = reinterpret_cast<uint64_t>(workspace);
  Range range{address, address + size};
  if (auto problem = call.machine.memory.diagnose(range, call.device);
      problem && size > 0)
    call.fail(CUBLAS_STATUS_INVALID_VALUE, "the workspace: " + *problem);
  if (call.require(address % 256 == 0, CUBLAS_STATUS_INVALID_VALUE,
                   "the workspace is not aligned to 256 bytes"))
    context->workspace = range;
  return call.getStatus();
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  BlasCall call(__func__);
  std::shared_ptr<BlasContext> context = getBlasContext(call, handle);
  int base = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  if (call.require(base == CUBLAS_DEFAULT_MATH ||
                       base == CUBLAS_PEDANTIC_MATH ||
                       base == CUBLAS_TF32_TENSOR_OP_MATH,
                   CUBLAS_STATUS_INVALID_VALUE,
                   "the stand-in lacks math mode " + Twine(base)))
    context->mathMode = mode;
  return call.getStatus();
}

const char *cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
  case CUBLAS_STATUS_SUCCESS:
    return "success";
  case CUBLAS_STATUS_NOT_INITIALIZED:
    return "the library was not initialized";
  case CUBLAS_STATUS_INVALID_VALUE:
    return "an unsupported value or parameter was passed to the function";
  case CUBLAS_STATUS_EXECUTION_FAILED:
    return "the function failed to launch on the GPU";
  case CUBLAS_STATUS_NOT_SUPPORTED:
    return "the requested functionality is not supported";
  default:
    return "an internal operation failed";
  }
}
