//===- Cublas.cpp - Matrix products ---------------------------------------===//

#include "core/Floats.h"
#include "core/Stream.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <cublas_v2.h>

#include <bit>

using namespace llvm;
using namespace fakegpu;

namespace {
using BlasCall = LibraryCall<cublasStatus_t, CUBLAS_STATUS_EXECUTION_FAILED>;

struct Context {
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

struct Gemm {
  Step operator()(Task &task) const;
  template <typename In, typename Out, typename Sum>
  void multiply(const char *aBytes, const char *bBytes, char *cBytes) const;

  int64_t m, n, k, numBatches;
  Operand a, b, c;
  double alpha, beta;
  Range workspace;
  bool usesTf32, roundsPartialSums;
};
} // namespace

static Handles<cublasHandle_t, Context> contexts("cuBLAS handle");

static float truncateToTf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffu);
}

template <typename In, typename Out, typename Sum>
void Gemm::multiply(const char *aBytes, const char *bBytes,
                    char *cBytes) const {
  auto load = [&](const char *bytes, int64_t index) -> Sum {
    Sum value = reinterpret_cast<const In *>(bytes)[index];
    return usesTf32 ? truncateToTf32(value) : value;
  };
  std::vector<Sum> packed(m * k), sums(m);
  for (int64_t batch = 0; batch < numBatches; ++batch) {
    for (int64_t p = 0; p < k; ++p)
      for (int64_t i = 0; i < m; ++i)
        packed[p * m + i] = load(aBytes, a.getIndex(batch, i, p));
    for (int64_t j = 0; j < n; ++j) {
      llvm::fill(sums, 0);
      for (int64_t p = 0; p < k; ++p) {
        // As a kernel that splits k in two may do.
        if (roundsPartialSums && p == k / 2)
          for (Sum &sum : sums)
            sum = Out(sum);
        Sum factor = load(bBytes, b.getIndex(batch, p, j));
        for (int64_t i = 0; i < m; ++i)
          sums[i] += packed[p * m + i] * factor;
      }
      Out *column = reinterpret_cast<Out *>(cBytes) + c.getIndex(batch, 0, j);
      for (int64_t i = 0; i < m; ++i)
        column[i] = Sum(alpha * sums[i] + (beta == 0 ? 0 : beta * column[i]));
    }
  }
}

/// Returns the operand's bytes, or null after a fault.
static char *useOperand(Task &task, const Operand &operand, Use use) {
  Range whole{operand.address, operand.ranges.back().end};
  Allocation *allocation = task.locate(whole, task.device, operand.name);
  if (!allocation)
    return nullptr;
  for (Range range : operand.ranges)
    task.use(range, use, task.device, operand.name);
  return allocation->getBytes(operand.address);
}

Step Gemm::operator()(Task &task) const {
  char *aBytes = useOperand(task, a, Read), *bBytes = useOperand(task, b, Read);
  char *cBytes = useOperand(task, c, Write);
  if (!aBytes || !bBytes || !cBytes)
    return Step::Done;
  if (workspace.end != workspace.begin)
    task.use(workspace, Write, task.device, "the workspace");

  Unlocked unlocked;
  bool isWide = c.type == CUDA_R_32F;
  auto kernel = &Gemm::multiply<float, float, float>;
  if (a.type == CUDA_R_64F)
    kernel = &Gemm::multiply<double, double, double>;
  else if (a.type == CUDA_R_16F)
    kernel = isWide ? &Gemm::multiply<Half, float, float>
                    : &Gemm::multiply<Half, Half, float>;
  else if (a.type == CUDA_R_16BF)
    kernel = isWide ? &Gemm::multiply<BFloat, float, float>
                    : &Gemm::multiply<BFloat, BFloat, float>;
  (this->*kernel)(aBytes, bBytes, cBytes);
  return Step::Done;
}

static bool areTypesSupported(const Gemm &gemm, cublasComputeType_t compute) {
  cudaDataType in = gemm.a.type, out = gemm.c.type;
  bool isSingle =
      compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
  if (in != gemm.b.type)
    return false;
  if (in == CUDA_R_16F || in == CUDA_R_16BF)
    return isSingle && (out == in || out == CUDA_R_32F);
  if (in == CUDA_R_32F)
    return out == in && (isSingle || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  return in == CUDA_R_64F && out == in &&
         (compute == CUBLAS_COMPUTE_64F ||
          compute == CUBLAS_COMPUTE_64F_PEDANTIC);
}

/// Checks the operands' layouts, and fills in their ranges.
static void checkOperands(Call &call, Gemm &gemm) {
  auto require = [&](bool condition, const Twine &message) {
    return call.require(condition, CUBLAS_STATUS_INVALID_VALUE, message);
  };
  // What cuBLAS does with an empty product is not documented.
  require(gemm.m > 0 && gemm.n > 0 && gemm.k > 0 && gemm.numBatches > 0,
          formatv("m, n, k and the batch count are {0}, {1}, {2} and {3}; all "
                  "must be positive",
                  gemm.m, gemm.n, gemm.k, gemm.numBatches));
  for (Operand *operand : {&gemm.a, &gemm.b, &gemm.c}) {
    StringRef name = operand->name;
    require(operand->pitch >= operand->rows,
            formatv("the leading dimension of {0} is {1}; it must be at least "
                    "{2}",
                    name, operand->pitch, operand->rows));
    require(gemm.numBatches == 1 || operand->stride > 0,
            "the batch stride of " + name + " is not positive");
    if (!require(operand->address % operand->getElementSize() == 0,
                 name + " is misaligned"))
      return;
    operand->ranges = operand->getColumns(gemm.numBatches);
    require(normalize(operand->ranges) || operand != &gemm.c,
            "the matrices of C overlap each other");
    require(!findOverlap(operand->ranges, {gemm.workspace}),
            name + " overlaps the workspace");
  }
  for (Operand *input : {&gemm.a, &gemm.b})
    require(!findOverlap(input->ranges, gemm.c.ranges),
            Twine("C overlaps ") + input->name);
}

static std::shared_ptr<Context> getContext(Call &call, cublasHandle_t handle) {
  std::shared_ptr<Context> context =
      contexts.get(call, handle, CUBLAS_STATUS_NOT_INITIALIZED);
  if (context)
    call.require(context->device == call.device, CUBLAS_STATUS_EXECUTION_FAILED,
                 "the handle was created on GPU " + Twine(context->device));
  return context;
}

/// Loading a kernel takes a lock of the process, and waits for the GPU. A peer
/// in the same process could then never launch what the GPU is waiting for.
static void loadLazily(Call &call) {
  Device &own = call.machine.devices[call.device];
  if (std::exchange(own.hasLoadedGemm, true))
    return;
  for (auto [number, count] : own.numExchanges) {
    Device &peer = call.machine.devices[number];
    call.require(
        !peer.hasCommunicator || peer.numExchanges[call.device] >= count,
        CUBLAS_STATUS_EXECUTION_FAILED,
        "loading this kernel would deadlock, since GPU " + Twine(number) +
            " has yet to launch its side of an NCCL call");
  }
}

static cublasStatus_t issue(const char *function, cublasHandle_t handle,
                            Gemm gemm, const void *alpha, const void *beta,
                            cublasComputeType_t compute,
                            cublasGemmAlgo_t algorithm) {
  BlasCall call(function);
  std::shared_ptr<Context> context = getContext(call, handle);
  if (call.failed())
    return call.getStatus();
  std::shared_ptr<Stream> stream = getOwnStream(call, context->stream);
  loadLazily(call);
  gemm.workspace = context->workspace;
  call.require(areTypesSupported(gemm, compute), CUBLAS_STATUS_NOT_SUPPORTED,
               formatv("unsupported types: A is {0}, B is {1}, C is {2} and "
                       "the compute type is {3}",
                       int(gemm.a.type), int(gemm.b.type), int(gemm.c.type),
                       int(compute)));
  call.require(algorithm == CUBLAS_GEMM_DEFAULT, CUBLAS_STATUS_NOT_SUPPORTED,
               "the algorithm is not CUBLAS_GEMM_DEFAULT");
  for (const void *scalar : {alpha, beta})
    call.require(scalar && !Memory::isDeviceAddress(uint64_t(scalar)),
                 CUBLAS_STATUS_INVALID_VALUE,
                 "alpha and beta must point to host memory");
  checkOperands(call, gemm);
  if (call.failed() ||
      !call.require(!stream->isCapturing() || gemm.workspace.begin,
                    CUBLAS_STATUS_NOT_SUPPORTED,
                    "a captured product with no workspace may allocate; "
                    "cublasSetStream discards the workspace"))
    return call.getStatus();

  auto read = [&](const void *scalar) -> double {
    return gemm.a.type == CUDA_R_64F ? *static_cast<const double *>(scalar)
                                     : *static_cast<const float *>(scalar);
  };
  gemm.alpha = read(alpha);
  gemm.beta = read(beta);
  constexpr int exactSums = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  bool modeAllowsTf32 =
      (context->mathMode & ~exactSums) == CUBLAS_TF32_TENSOR_OP_MATH &&
      compute == CUBLAS_COMPUTE_32F;
  gemm.usesTf32 = gemm.a.type == CUDA_R_32F &&
                  (modeAllowsTf32 || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  gemm.roundsPartialSums = !(context->mathMode & exactSums);
  stream->enqueue(call, call.name, std::move(gemm));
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
    *handle =
        contexts.add(call, std::make_shared<Context>(Context{call.device}));
  return call.getStatus();
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  BlasCall call(__func__);
  getContext(call, handle);
  synchronizeDevice(call);
  if (!call.failed())
    contexts.remove(handle);
  return call.getStatus();
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  BlasCall call(__func__);
  std::shared_ptr<Context> context = getContext(call, handle);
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
  std::shared_ptr<Context> context = getContext(call, handle);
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
  std::shared_ptr<Context> context = getContext(call, handle);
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
