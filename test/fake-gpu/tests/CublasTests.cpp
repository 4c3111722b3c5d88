//===- CublasTests.cpp - Matrix products and their checks -----------------===//

#include "core/Floats.h"
#include "tests/Harness.h"

#include <cublas_v2.h>

using namespace fakegpu;
using Floats = std::vector<float>;

namespace {
/// A valid product of 2x3 by 3x2, for a test to change.
struct Product {
  Product() {
    EXPECT_OK(cublasCreate(&handle));
    EXPECT_OK(cublasSetStream(handle, gpu.stream));
  }

  cublasStatus_t issue() const {
    float scalars[] = {float(alpha), float(beta)};
    bool isDouble = compute == CUBLAS_COMPUTE_64F;
    const void *alphaPointer = scalars, *betaPointer = scalars + 1;
    return cublasGemmStridedBatchedEx_64(
        handle, aOperation, bOperation, m, n, k,
        isDouble ? &alpha : alphaPointer, toPointer(a), inType, aPitch, aStride,
        toPointer(b), inType, bPitch, bStride, isDouble ? &beta : betaPointer,
        toPointer(c), outType, cPitch, cStride, numBatches, compute,
        CUBLAS_GEMM_DEFAULT);
  }

  template <typename In, typename Out>
  double dot(std::vector<In> x, std::vector<In> y) {
    m = n = aPitch = cPitch = 1;
    k = bPitch = x.size();
    a = gpu.upload(x);
    b = gpu.upload(y);
    EXPECT_OK(issue());
    return gpu.download<Out>(c, 1)[0];
  }

  Gpu gpu;
  cublasHandle_t handle;
  CUdeviceptr a = gpu.upload(Floats{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12});
  CUdeviceptr b = gpu.upload(Floats{1, 0, 2, 0, 1, 3, 1, 1, 1, 2, 0, 0});
  CUdeviceptr c = gpu.allocate(8 * sizeof(float));
  cublasOperation_t aOperation = CUBLAS_OP_N, bOperation = CUBLAS_OP_N;
  int64_t m = 2, n = 2, k = 3, numBatches = 1;
  int64_t aPitch = 2, bPitch = 3, cPitch = 2;
  int64_t aStride = 6, bStride = 6, cStride = 4;
  double alpha = 1, beta = 0;
  cudaDataType inType = CUDA_R_32F, outType = CUDA_R_32F;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};
} // namespace

ISOLATED_TEST(Cublas, MultipliesColumnMajorBatches) {
  Product p;
  p.numBatches = 2;
  EXPECT_OK(p.issue());
  EXPECT_EQ(p.gpu.download<float>(p.c, 8),
            (Floats{11, 14, 18, 22, 27, 30, 14, 16}));

  float two = 2, minusOne = -1;
  EXPECT_OK(cublasGemmEx_64(
      p.handle, CUBLAS_OP_T, CUBLAS_OP_T, 2, 2, 3, &two, toPointer(p.a),
      CUDA_R_32F, 4, toPointer(p.b), CUDA_R_32F, 2, &minusOne, toPointer(p.c),
      CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT_EQ(p.gpu.download<float>(p.c, 4), (Floats{5, 34, 0, 20}));
}

ISOLATED_TEST(Cublas, LosesPrecisionOnlyWhereAllowed) {
  Product p;
  float fine = 1 + 0x1p-11f;
  EXPECT_EQ((p.dot<float, float>({fine}, {1})), fine);
  p.compute = CUBLAS_COMPUTE_32F_FAST_TF32;
  EXPECT_EQ((p.dot<float, float>({fine}, {1})), 1);
  p.compute = CUBLAS_COMPUTE_32F;
  EXPECT_OK(cublasSetMathMode(p.handle, CUBLAS_TF32_TENSOR_OP_MATH));
  EXPECT_EQ((p.dot<float, float>({fine}, {1})), 1);

  p.inType = CUDA_R_16F;
  EXPECT_EQ((p.dot<Half, float>({2048, 1}, {1, 1})), 2049);
  p.inType = p.outType = CUDA_R_16BF;
  EXPECT_EQ((p.dot<BFloat, BFloat>({256, 1, 1, 0}, {1, 1, 1, 1})), 256);
  EXPECT_OK(cublasSetMathMode(
      p.handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  EXPECT_EQ((p.dot<BFloat, BFloat>({256, 1, 1, 0}, {1, 1, 1, 1})), 258);

  p.inType = p.outType = CUDA_R_64F;
  p.compute = CUBLAS_COMPUTE_64F;
  EXPECT_EQ((p.dot<double, double>({1, 0x1p-50}, {1, 1})), 1 + 0x1p-50);
}

ISOLATED_TEST(Cublas, RejectsBadArguments) {
  Product valid;
  valid.numBatches = 2;
  auto with = [&](auto Product::*field, auto value) {
    Product changed = valid;
    changed.*field = value;
    return changed.issue();
  };
  constexpr cublasStatus_t invalid = CUBLAS_STATUS_INVALID_VALUE;
  EXPECT_REJECTED(with(&Product::aPitch, 1), invalid, "dimension of A is 1");
  EXPECT_REJECTED(with(&Product::aOperation, CUBLAS_OP_T), invalid,
                  "at least 3");
  EXPECT_REJECTED(with(&Product::bPitch, 2), invalid, "dimension of B is 2");
  EXPECT_REJECTED(with(&Product::cPitch, 1), invalid, "dimension of C is 1");
  EXPECT_REJECTED(with(&Product::k, 0), invalid, "must be positive");
  EXPECT_REJECTED(with(&Product::bStride, 0), invalid, "batch stride of B");
  EXPECT_REJECTED(with(&Product::cStride, 3), invalid, "overlap each other");
  EXPECT_REJECTED(with(&Product::c, valid.a), invalid, "C overlaps A");
  EXPECT_REJECTED(with(&Product::a, valid.a + 2), invalid, "A is misaligned");
  EXPECT_REJECTED(with(&Product::outType, CUDA_R_16BF),
                  CUBLAS_STATUS_NOT_SUPPORTED, "unsupported types");
  EXPECT_REJECTED(with(&Product::compute, CUBLAS_COMPUTE_64F),
                  CUBLAS_STATUS_NOT_SUPPORTED, "unsupported types");
  Gpu other;
  EXPECT_REJECTED(valid.issue(), CUBLAS_STATUS_EXECUTION_FAILED,
                  "created on GPU 0");
  valid.gpu.select();
  EXPECT_OK(valid.issue());
  EXPECT_OK(valid.gpu.finish());
  EXPECT_REJECTED((with(&Product::cStride, 5), valid.gpu.finish()),
                  CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
}

ISOLATED_TEST(Cublas, UsesOnlyTheBytesOfItsOperands) {
  auto clearWhileMultiplying = [](int element) {
    Product p;
    p.cPitch = 4;
    CUstream side = p.gpu.addStream();
    p.issue();
    cuMemsetD8Async(p.c + 4 * element, 0, 4, side);
    cuStreamSynchronize(side);
    return p.gpu.finish();
  };
  EXPECT_OK(clearWhileMultiplying(3));
  EXPECT_REJECTED(clearWhileMultiplying(4), CUDA_ERROR_LAUNCH_FAILED,
                  "no event between");
}

ISOLATED_TEST(Cublas, CaptureNeedsAWorkspaceSetAfterTheStream) {
  Product p;
  CUdeviceptr workspace = p.gpu.allocate(512);
  EXPECT_REJECTED(cublasSetWorkspace(p.handle, toPointer(workspace + 16), 256),
                  CUBLAS_STATUS_INVALID_VALUE, "not aligned");
  EXPECT_OK(cublasSetWorkspace(p.handle, toPointer(workspace), 512));
  CUgraphExec graph = capture(p.gpu.stream, [&] {
    EXPECT_OK(p.issue());
    EXPECT_OK(cublasSetStream(p.handle, p.gpu.stream));
    EXPECT_REJECTED(p.issue(), CUBLAS_STATUS_NOT_SUPPORTED, "no workspace");
  });
  EXPECT_OK(cuGraphLaunch(graph, p.gpu.stream));
  EXPECT_EQ(p.gpu.download<float>(p.c, 4), (Floats{11, 14, 18, 22}));
  EXPECT_OK(cublasDestroy(p.handle));
}
