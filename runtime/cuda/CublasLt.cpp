//===- CublasLt.cpp - Matrix products with an epilogue --------------------===//
//
// cuBLAS depends on cuBLASLt, so its library finds these functions too, and its
// handle serves as one of cuBLASLt.
//
//===----------------------------------------------------------------------===//

#include "../Gemm.h"
#include "Cublas.h"

#include <cublasLt.h>

#include <bit>

using namespace spmd_runtime;
using namespace spmd_runtime::cuda;

template <typename Handle>
using Owner =
    std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

static cublasLtEpilogue_t getEpilogue(const FusedEpilogue &epilogue) {
  static constexpr cublasLtEpilogue_t kByActivation[][2] = {
      {CUBLASLT_EPILOGUE_DEFAULT, CUBLASLT_EPILOGUE_BIAS},
      {CUBLASLT_EPILOGUE_RELU, CUBLASLT_EPILOGUE_RELU_BIAS},
      {CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS}};
  return kByActivation[epilogue.activation][epilogue.bias != nullptr];
}

/// The library is column-major, so it sees the transpose of this matrix.
static Owner<cublasLtMatrixLayout_t> describeMatrix(cudaDataType type,
                                                    int64_t rows,
                                                    int64_t columns,
                                                    Gemm::Operand operand) {
  if (operand.isTransposed)
    std::swap(rows, columns);
  cublasLtMatrixLayout_t layout;
  CALL_CUBLAS(cublasLtMatrixLayoutCreate, &layout, type, columns, rows,
              operand.pitch);
  return {layout, CUBLAS(cublasLtMatrixLayoutDestroy)};
}

static Owner<cublasLtMatmulDesc_t> describeCall(cublasComputeType_t compute,
                                                const Gemm &call,
                                                const FusedEpilogue &epilogue) {
  cublasLtMatmulDesc_t created;
  CALL_CUBLAS(cublasLtMatmulDescCreate, &created, compute, CUDA_R_32F);
  Owner<cublasLtMatmulDesc_t> owner(created, CUBLAS(cublasLtMatmulDescDestroy));
  auto set = [&]<typename T>(cublasLtMatmulDescAttributes_t name, T value) {
    CALL_CUBLAS(cublasLtMatmulDescSetAttribute, created, name,
                static_cast<const void *>(&value), sizeof(T));
  };
  for (auto [name, operand] :
       {std::pair(CUBLASLT_MATMUL_DESC_TRANSA, call.second),
        {CUBLASLT_MATMUL_DESC_TRANSB, call.first}})
    set(name, operand.isTransposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, getEpilogue(epilogue));
  if (epilogue.bias)
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.bias);
  return owner;
}

/// The most bytes, up to the 256 that the library assumes, that all are aligned
/// to.
static uint32_t getAlignment(std::initializer_list<const void *> pointers) {
  uintptr_t bits = 256;
  for (const void *pointer : pointers)
    bits |= reinterpret_cast<uintptr_t>(pointer);
  return 1u << std::countr_zero(bits);
}

static Owner<cublasLtMatmulPreference_t>
describePreference(const void *lhs, const void *rhs,
                   const FusedEpilogue &epilogue) {
  cublasLtMatmulPreference_t created;
  CALL_CUBLAS(cublasLtMatmulPreferenceCreate, &created);
  Owner<cublasLtMatmulPreference_t> owner(
      created, CUBLAS(cublasLtMatmulPreferenceDestroy));
  auto set = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    CALL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, created, name, &value,
                sizeof(value));
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
      uint64_t(Cublas::kWorkspaceBytes));
  // Otherwise partial sums may be rounded to the type of the result.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
      uint32_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, getAlignment({rhs}));
  set(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, getAlignment({lhs}));
  for (auto name : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                    CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
    set(name, getAlignment({epilogue.bias, epilogue.addend, epilogue.target}));
  return owner;
}

bool Cublas::multiply(const Product &product, const void *lhs, const void *rhs,
                      const FusedEpilogue &epilogue) const {
  Gemm call(product.m, product.n, product.k);
  if (call.isSwapped || !product.batch.empty())
    return false;
  cudaDataType in = getDataType(product.inputType);
  auto first = describeMatrix(in, call.rows, product.k.size, call.first),
       second = describeMatrix(in, product.k.size, call.columns, call.second),
       result = describeMatrix(getDataType(product.resultType), call.rows,
                               call.columns,
                               {/*isTransposed=*/false, call.resultPitch});
  auto description = describeCall(getComputeType(product), call, epilogue);
  auto *ltHandle = reinterpret_cast<cublasLtHandle_t>(handle.get());

  cublasLtMatmulHeuristicResult_t best;
  int numFound = 0;
  cublasStatus_t status = CUBLAS(cublasLtMatmulAlgoGetHeuristic)(
      ltHandle, description.get(), second.get(), first.get(), result.get(),
      result.get(), describePreference(lhs, rhs, epilogue).get(),
      /*requestedAlgoCount=*/1, &best, &numFound);
  if (status != CUBLAS_STATUS_NOT_SUPPORTED)
    check("cublasLtMatmulAlgoGetHeuristic", status);
  if (numFound == 0 || best.state != CUBLAS_STATUS_SUCCESS)
    return false;

  float alpha = 1, beta = epilogue.addend ? 1 : 0;
  CALL_CUBLAS(cublasLtMatmul, ltHandle, description.get(), &alpha, rhs,
              second.get(), lhs, first.get(), &beta,
              epilogue.addend ? epilogue.addend : epilogue.target, result.get(),
              epilogue.target, result.get(), &best.algo, workspace,
              kWorkspaceBytes, stream);
  return true;
}
