//===- Gemm.cpp - What cuBLAS and cuBLASLt compute ------------------------===//

#include "cublas/Gemm.h"
#include "core/Floats.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <bit>
#include <cmath>
#include <numbers>

using namespace llvm;
using namespace fakegpu;

static float truncateToTf32(float value) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) & ~0x1fffu);
}

static double activate(Gemm::Activation activation, double x) {
  if (activation != Gemm::Activation::Gelu)
    return activation == Gemm::Activation::Relu ? std::max(x, 0.0) : x;
  double cubic = std::sqrt(2 / std::numbers::pi) * x * (1 + 0.044715 * x * x);
  return x / (1 + std::exp(-2 * cubic));
}

namespace {
/// Where the host has the operands of a product.
struct Bytes {
  char *a, *b, *c, *addend, *bias;
};
} // namespace

template <typename In, typename Out, typename Sum>
static void multiply(const Gemm &gemm, Bytes data) {
  const Operand &a = gemm.a, &b = gemm.b, &c = gemm.c,
                &addend = gemm.addend ? *gemm.addend : c;
  int64_t m = gemm.m, n = gemm.n, k = gemm.k;
  auto load = [&](const char *bytes, int64_t index) -> Sum {
    Sum value = reinterpret_cast<const In *>(bytes)[index];
    return gemm.usesTf32 ? truncateToTf32(value) : value;
  };
  std::vector<Sum> packed(m * k), sums(m);
  for (int64_t batch = 0; batch < gemm.numBatches; ++batch) {
    for (int64_t p = 0; p < k; ++p)
      for (int64_t i = 0; i < m; ++i)
        packed[p * m + i] = load(data.a, a.getIndex(batch, i, p));
    for (int64_t j = 0; j < n; ++j) {
      llvm::fill(sums, 0);
      for (int64_t p = 0; p < k; ++p) {
        // As a kernel that splits k in two may do.
        if (gemm.roundsPartialSums && p == k / 2)
          for (Sum &sum : sums)
            sum = Out(sum);
        Sum factor = load(data.b, b.getIndex(batch, p, j));
        for (int64_t i = 0; i < m; ++i)
          sums[i] += packed[p * m + i] * factor;
      }
      auto at = [](char *bytes, int64_t index) -> Out & {
        return reinterpret_cast<Out *>(bytes)[index];
      };
      for (int64_t i = 0; i < m; ++i) {
        double sum = gemm.alpha * sums[i];
        if (gemm.beta != 0)
          sum += gemm.beta * at(data.addend, addend.getIndex(batch, i, j));
        if (gemm.bias)
          sum += at(data.bias, i);
        at(data.c, c.getIndex(batch, i, j)) =
            Sum(activate(gemm.activation, sum));
      }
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
  Bytes data{useOperand(task, a, Read), useOperand(task, b, Read),
             useOperand(task, c, Write)};
  data.addend = addend ? useOperand(task, *addend, Read) : data.c;
  data.bias = bias ? useOperand(task, *bias, Read) : nullptr;
  if (!data.a || !data.b || !data.c || !data.addend || (bias && !data.bias))
    return Step::Done;
  if (workspace.end != workspace.begin)
    task.use(workspace, Write, task.device, "the workspace");

  Unlocked unlocked;
  bool isWide = c.type == CUDA_R_32F;
  auto kernel = &multiply<float, float, float>;
  if (a.type == CUDA_R_64F)
    kernel = &multiply<double, double, double>;
  else if (a.type == CUDA_R_16F)
    kernel =
        isWide ? &multiply<Half, float, float> : &multiply<Half, Half, float>;
  else if (a.type == CUDA_R_16BF)
    kernel = isWide ? &multiply<BFloat, float, float>
                    : &multiply<BFloat, BFloat, float>;
  kernel(*this, data);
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
  SmallVector<Operand *> operands{&gemm.c, &gemm.a, &gemm.b};
  for (std::optional<Operand> *extra : {&gemm.addend, &gemm.bias})
    if (*extra)
      operands.push_back(&**extra);
  for (Operand *operand : operands) {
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
  for (Operand *input : drop_begin(operands))
    require(!findOverlap(input->ranges, gemm.c.ranges),
            Twine("C overlaps ") + input->name);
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

void Gemm::enqueue(Call &call, CUstream handle, cublasComputeType_t compute,
                   const void *alphaPointer, const void *betaPointer) {
  std::shared_ptr<Stream> stream = getOwnStream(call, handle);
  loadLazily(call);
  call.require(areTypesSupported(*this, compute), CUBLAS_STATUS_NOT_SUPPORTED,
               formatv("unsupported types: A is {0}, B is {1}, C is {2} and "
                       "the compute type is {3}",
                       int(a.type), int(b.type), int(c.type), int(compute)));
  for (const void *scalar : {alphaPointer, betaPointer})
    call.require(scalar && !Memory::isDeviceAddress(uint64_t(scalar)),
                 CUBLAS_STATUS_INVALID_VALUE,
                 "alpha and beta must point to host memory");
  checkOperands(call, *this);
  if (call.failed() ||
      !call.require(!stream->isCapturing() || workspace.begin,
                    CUBLAS_STATUS_NOT_SUPPORTED,
                    "a captured product with no workspace may allocate; "
                    "cublasSetStream discards the workspace"))
    return;

  auto read = [&](const void *scalar) -> double {
    return a.type == CUDA_R_64F ? *static_cast<const double *>(scalar)
                                : *static_cast<const float *>(scalar);
  };
  alpha = read(alphaPointer);
  beta = read(betaPointer);
  usesTf32 = a.type == CUDA_R_32F &&
             (usesTf32 || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
  stream->enqueue(call, call.name, *this);
}
