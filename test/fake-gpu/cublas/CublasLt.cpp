//===- CublasLt.cpp - Matrix products with an epilogue --------------------===//
//
// Like a library that lacks some kernels, this offers an algorithm only where
// every matrix and its columns are aligned to 16 bytes.
//
//===----------------------------------------------------------------------===//

#include "cublas/Gemm.h"

#include "llvm/ADT/STLExtras.h"

#include <cublasLt.h>

#include <cstring>

using namespace llvm;
using namespace fakegpu;

static constexpr uint64_t kAlignment = 16;

namespace {
struct Layout {
  cudaDataType type;
  int64_t rows, columns, pitch;
};

/// The attributes that have been set, with their defaults.
struct Attributes {
  struct Entry {
    size_t size;
    uint64_t value;
  };
  uint64_t operator[](int name) const { return entries.at(name).value; }

  void set(Call &call, int name, const void *value, size_t size) {
    auto found = entries.find(name);
    if (call.require(found != entries.end(), CUBLAS_STATUS_NOT_SUPPORTED,
                     "the stand-in lacks attribute " + Twine(name)) &&
        call.require(size == found->second.size, CUBLAS_STATUS_INVALID_VALUE,
                     "attribute " + Twine(name) + " has another size"))
      std::memcpy(&found->second.value, value, size);
  }

  std::map<int, Entry> entries;
};

struct Description : Attributes {
  cublasComputeType_t compute;
};
} // namespace

static Handles<cublasLtMatrixLayout_t, Layout> layouts("matrix layout");
static Handles<cublasLtMatmulDesc_t, Description>
    descriptions("matmul descriptor");
static Handles<cublasLtMatmulPreference_t, Attributes>
    preferences("matmul preference");

template <typename Handle, typename Object>
static cublasStatus_t destroy(const char *function,
                              Handles<Handle, Object> &all, Handle handle) {
  BlasCall call(function);
  if (all.get(call, handle, CUBLAS_STATUS_INVALID_VALUE))
    all.remove(handle);
  return call.getStatus();
}

template <typename Handle, typename Object>
static cublasStatus_t setAttribute(const char *function,
                                   Handles<Handle, Object> &all, Handle handle,
                                   int name, const void *value, size_t size) {
  BlasCall call(function);
  if (auto attributes = all.get(call, handle, CUBLAS_STATUS_INVALID_VALUE))
    attributes->set(call, name, value, size);
  return call.getStatus();
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout,
                                          cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  BlasCall call(__func__);
  if (!call.failed())
    *layout =
        layouts.add(call, std::make_shared<Layout>(Layout{
                              type, int64_t(rows), int64_t(columns), pitch}));
  return call.getStatus();
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy(__func__, layouts, layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *description,
                                        cublasComputeType_t compute,
                                        cudaDataType_t scaleType) {
  BlasCall call(__func__);
  Attributes defaults{
      {{CUBLASLT_MATMUL_DESC_TRANSA, {4, CUBLAS_OP_N}},
       {CUBLASLT_MATMUL_DESC_TRANSB, {4, CUBLAS_OP_N}},
       {CUBLASLT_MATMUL_DESC_EPILOGUE, {4, CUBLASLT_EPILOGUE_DEFAULT}},
       {CUBLASLT_MATMUL_DESC_BIAS_POINTER, {8, 0}}}};
  if (call.require(scaleType == CUDA_R_32F && compute != CUBLAS_COMPUTE_64F,
                   CUBLAS_STATUS_NOT_SUPPORTED,
                   "the stand-in scales only in f32"))
    *description = descriptions.add(
        call, std::make_shared<Description>(Description{defaults, compute}));
  return call.getStatus();
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return destroy(__func__, descriptions, description);
}

cublasStatus_t
cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description,
                               cublasLtMatmulDescAttributes_t name,
                               const void *value, size_t size) {
  return setAttribute(__func__, descriptions, description, name, value, size);
}

cublasStatus_t
cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  BlasCall call(__func__);
  Attributes defaults{{{CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, {8, 0}},
                       {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                        {4, CUBLASLT_REDUCTION_SCHEME_MASK}},
                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, {4, 256}},
                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, {4, 256}},
                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, {4, 256}},
                       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, {4, 256}}}};
  if (!call.failed())
    *preference = preferences.add(call, std::make_shared<Attributes>(defaults));
  return call.getStatus();
}

cublasStatus_t
cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy(__func__, preferences, preference);
}

cublasStatus_t
cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                     cublasLtMatmulPreferenceAttributes_t name,
                                     const void *value, size_t size) {
  return setAttribute(__func__, preferences, preference, name, value, size);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
    cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
    cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int numWanted,
    cublasLtMatmulHeuristicResult_t results[], int *numFound) {
  BlasCall call(__func__);
  getBlasContext(call, reinterpret_cast<cublasHandle_t>(handle));
  descriptions.get(call, description, CUBLAS_STATUS_INVALID_VALUE);
  auto wishes = preferences.get(call, preference, CUBLAS_STATUS_INVALID_VALUE);
  bool isAligned = true;
  for (auto [number, matrix] : enumerate(std::array{a, b, c, d})) {
    auto layout = layouts.get(call, matrix, CUBLAS_STATUS_INVALID_VALUE);
    if (call.failed())
      return call.getStatus();
    uint64_t start =
        (*wishes)[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + number];
    uint64_t pitch = layout->pitch * (layout->type == CUDA_R_32F ? 4 : 2);
    isAligned &= (start | pitch) % kAlignment == 0;
  }
  *numFound = isAligned && numWanted > 0;
  if (*numFound == 0)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  // The algorithm remembers how it may reduce, and takes all the room it may.
  results[0] = {{{(*wishes)[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK],
                  (*wishes)[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES]}},
                (*wishes)[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES],
                CUBLAS_STATUS_SUCCESS};
  return call.getStatus();
}

/// Gives `gemm` the bias and the activation that `description` names.
static void addEpilogue(Call &call, const Description &description,
                        Gemm &gemm) {
  uint64_t epilogue = description[CUBLASLT_MATMUL_DESC_EPILOGUE];
  if (epilogue & CUBLASLT_EPILOGUE_BIAS)
    gemm.bias = Operand("the bias",
                        reinterpret_cast<const void *>(
                            description[CUBLASLT_MATMUL_DESC_BIAS_POINTER]),
                        gemm.c.type, gemm.m, 1, gemm.m, 0);
  epilogue &= ~uint64_t(CUBLASLT_EPILOGUE_BIAS);
  if (epilogue == CUBLASLT_EPILOGUE_RELU)
    gemm.activation = Gemm::Activation::Relu;
  else if (epilogue == CUBLASLT_EPILOGUE_GELU)
    gemm.activation = Gemm::Activation::Gelu;
  else
    call.require(epilogue <= CUBLASLT_EPILOGUE_DEFAULT,
                 CUBLAS_STATUS_NOT_SUPPORTED,
                 "the stand-in lacks that epilogue");
}

cublasStatus_t
cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
               const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
               const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
               const void *c, cublasLtMatrixLayout_t cLayout, void *d,
               cublasLtMatrixLayout_t dLayout,
               const cublasLtMatmulAlgo_t *algorithm, void *workspace,
               size_t workspaceBytes, cudaStream_t stream) {
  BlasCall call(__func__);
  auto require = [&](bool condition, const Twine &message) {
    return call.require(condition, CUBLAS_STATUS_INVALID_VALUE, message);
  };
  getBlasContext(call, reinterpret_cast<cublasHandle_t>(handle));
  auto own = descriptions.get(call, description, CUBLAS_STATUS_INVALID_VALUE);
  SmallVector<Operand, 4> operands;
  for (auto [name, data, matrix] :
       zip(std::array{"A", "B", "the addend", "C"},
           std::array<const void *, 4>{a, b, c, d},
           std::array{aLayout, bLayout, cLayout, dLayout})) {
    auto layout = layouts.get(call, matrix, CUBLAS_STATUS_INVALID_VALUE);
    if (!require(uint64_t(data) % kAlignment == 0,
                 Twine(name) + " is less aligned than the algorithm needs"))
      return call.getStatus();
    operands.emplace_back(name, data, layout->type, layout->rows,
                          layout->columns, layout->pitch, 0);
  }
  operands[0].isTransposed = (*own)[CUBLASLT_MATMUL_DESC_TRANSA] != CUBLAS_OP_N;
  operands[1].isTransposed = (*own)[CUBLASLT_MATMUL_DESC_TRANSB] != CUBLAS_OP_N;
  auto getShape = [](const Operand &x) {
    return x.isTransposed ? std::pair(x.columns, x.rows)
                          : std::pair(x.rows, x.columns);
  };
  auto [m, n] = getShape(operands[3]);
  int64_t k = getShape(operands[0]).second;
  require(getShape(operands[0]).first == m &&
              getShape(operands[1]) == std::pair(k, n) &&
              getShape(operands[2]) == std::pair(m, n) &&
              operands[2].type == operands[3].type,
          "the layouts do not fit together");
  require(c != d || operands[2].pitch == operands[3].pitch,
          "C is D, with another layout");
  if (!require(algorithm && workspaceBytes >= algorithm->data[1] &&
                   uint64_t(workspace) % 256 == 0,
               "there is no algorithm, or it lacks an aligned workspace"))
    return call.getStatus();

  Gemm gemm{m, n, k, 1, operands[0], operands[1], operands[3]};
  if (c != d)
    gemm.addend = operands[2];
  addEpilogue(call, *own, gemm);
  gemm.workspace = {uint64_t(workspace), uint64_t(workspace) + workspaceBytes};
  gemm.roundsPartialSums =
      algorithm->data[0] & ~uint64_t(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  gemm.enqueue(call, stream, own->compute, alpha, beta);
  return call.getStatus();
}
