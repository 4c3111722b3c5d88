//===- Gemm.h - What cuBLAS and cuBLASLt compute ----------------*- C++ -*-===//

#ifndef FAKE_GPU_CUBLAS_GEMM_H
#define FAKE_GPU_CUBLAS_GEMM_H

#include "core/Stream.h"

#include <cublas_v2.h>

#include <optional>

namespace fakegpu {

using BlasCall = LibraryCall<cublasStatus_t, CUBLAS_STATUS_EXECUTION_FAILED>;

/// What a handle of cuBLAS stands for.
struct BlasContext {
  int device;
  CUstream stream = nullptr;
  Range workspace;
  int mathMode = CUBLAS_DEFAULT_MATH;
};

/// A batch of column-major matrices.
struct Operand {
  Operand(const char *name, const void *data, cudaDataType type, int64_t rows,
          int64_t columns, int64_t pitch, int64_t stride,
          cublasOperation_t operation = CUBLAS_OP_N)
      : name(name), address(reinterpret_cast<uint64_t>(data)), type(type),
        isTransposed(operation != CUBLAS_OP_N),
        rows(isTransposed ? columns : rows),
        columns(isTransposed ? rows : columns), pitch(pitch), stride(stride) {}

  int64_t getElementSize() const {
    return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2;
  }

  /// The place of an element of the operand, after its transposition.
  int64_t getIndex(int64_t batch, int64_t i, int64_t j) const {
    return batch * stride + (isTransposed ? i * pitch + j : j * pitch + i);
  }

  /// The bytes of each column, without the padding between them.
  Ranges getColumns(int64_t numBatches) const {
    Ranges result;
    for (int64_t batch = 0; batch < numBatches; ++batch) {
      for (int64_t j = 0; j < columns; ++j) {
        uint64_t begin =
            address + (batch * stride + j * pitch) * getElementSize();
        result.push_back({begin, begin + rows * getElementSize()});
      }
    }
    return result;
  }

  const char *name;
  uint64_t address;
  cudaDataType type;
  bool isTransposed;
  /// As stored.
  int64_t rows, columns, pitch, stride;
  Ranges ranges;
};

/// c = activation(alpha * a * b + beta * addend + bias).
struct Gemm {
  enum class Activation { None, Relu, Gelu };

  /// Checks the arguments, and adds the work to a stream.
  void enqueue(Call &call, CUstream handle, cublasComputeType_t compute,
               const void *alphaPointer, const void *betaPointer);
  Step operator()(Task &task) const;

  int64_t m, n, k, numBatches;
  Operand a, b, c;
  /// Without an addend, `c` itself is one. The bias is one column.
  std::optional<Operand> addend, bias;
  Activation activation = Activation::None;
  Range workspace;
  bool usesTf32 = false, roundsPartialSums = false;
  double alpha = 0, beta = 0;
};

/// Fails `call` unless `handle` is live, and of its GPU.
std::shared_ptr<BlasContext> getBlasContext(Call &call, cublasHandle_t handle);

} // namespace fakegpu

#endif // FAKE_GPU_CUBLAS_GEMM_H
