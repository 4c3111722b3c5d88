//===- Cublas.cpp - Matrix products on a GPU ------------------------------===//

#include "Cublas.h"
#include "../Gemm.h"

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;
using enum ElementType;

Cublas::Cublas(CUstream stream, void *workspace, bool allowsTf32)
    : stream(stream), workspace(workspace), allowsTf32(allowsTf32) {
  cublasHandle_t created;
  CALL_CUBLAS(cublasCreate, &created);
  handle.reset(created);
  // Setting the stream drops the workspace, so it comes first.
  CALL_CUBLAS(cublasSetStream, created, stream);
  CALL_CUBLAS(cublasSetWorkspace, created, workspace, kWorkspaceBytes);
  CALL_CUBLAS(cublasSetMathMode, created,
              CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

bool Cublas::isNeeded(const Manifest &manifest) {
  return !manifest.attentions.empty() ||
         std::ranges::any_of(manifest.products, [](const Product &product) {
           return product.isConvolution || canMultiply(product);
         });
}

bool Cublas::canMultiply(const Product &product) {
  ElementType in = product.inputType, out = product.resultType;
  Gemm call(product.m, product.n, product.k);
  return in >= F16 && (in == out || (in <= BF16 && out == F32)) &&
         product.getFlops() != 0 && call.first.pitch && call.second.pitch &&
         call.resultPitch;
}

cudaDataType Cublas::getDataType(ElementType type) {
  return type == F16    ? CUDA_R_16F
         : type == BF16 ? CUDA_R_16BF
         : type == F32  ? CUDA_R_32F
                        : CUDA_R_64F;
}

cublasComputeType_t Cublas::getComputeType(const Product &product) const {
  if (product.inputType == F64)
    return CUBLAS_COMPUTE_64F;
  return allowsTf32 && product.inputType == F32 && !product.needsFullPrecision
             ? CUBLAS_COMPUTE_32F_FAST_TF32
             : CUBLAS_COMPUTE_32F;
}

void Cublas::multiply(const Product &product, const void *lhs, const void *rhs,
                      void *result) const {
  // cuBLAS takes one loop of the batch, with no stride of 0. The rest are here.
  const Loop single, *inner = &single;
  for (const Loop &loop : product.batch)
    if (loop.size > inner->size && loop.lhs > 0 && loop.rhs > 0)
      inner = &loop;

  Gemm call(product.m, product.n, product.k);
  cudaDataType in = getDataType(product.inputType),
               out = getDataType(product.resultType);
  bool isDouble = product.inputType == F64;
  cublasComputeType_t compute = getComputeType(product);
  auto getFactor = [&](bool isOne) -> const void * {
    static constexpr float floats[] = {0, 1};
    static constexpr double doubles[] = {0, 1};
    if (isDouble)
      return doubles + isOne;
    return floats + isOne;
  };
  auto getForm = [](Gemm::Operand operand) {
    return operand.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  };

  int64_t inWidth = getByteWidth(product.inputType),
          outWidth = getByteWidth(product.resultType), count = 1;
  for (const Loop &loop : product.batch)
    count *= &loop == inner ? 1 : loop.size;
  for (int64_t point = 0; point < count; ++point) {
    auto *a = static_cast<const char *>(lhs),
         *b = static_cast<const char *>(rhs);
    auto *c = static_cast<char *>(result);
    for (int64_t rest = point; const Loop &loop : product.batch) {
      int64_t i = &loop == inner
                      ? 0
                      : std::exchange(rest, rest / loop.size) % loop.size;
      a += i * loop.lhs * inWidth;
      b += i * loop.rhs * inWidth;
      c += i * loop.result * outWidth;
    }
    int64_t aStride = inner->lhs, bStride = inner->rhs;
    if (call.isSwapped) {
      std::swap(a, b);
      std::swap(aStride, bStride);
    }
    // cuBLAS is column-major, so it is asked for the transpose.
    if (inner == &single)
      CALL_CUBLAS(cublasGemmEx_64, handle.get(), getForm(call.second),
                  getForm(call.first), call.columns, call.rows, product.k.size,
                  getFactor(true), b, in, call.second.pitch, a, in,
                  call.first.pitch, getFactor(product.accumulates), c, out,
                  call.resultPitch, compute, CUBLAS_GEMM_DEFAULT);
    else
      CALL_CUBLAS(cublasGemmStridedBatchedEx_64, handle.get(),
                  getForm(call.second), getForm(call.first), call.columns,
                  call.rows, product.k.size, getFactor(true), b, in,
                  call.second.pitch, bStride, a, in, call.first.pitch, aStride,
                  getFactor(product.accumulates), c, out, call.resultPitch,
                  inner->result, inner->size, compute, CUBLAS_GEMM_DEFAULT);
  }
}
