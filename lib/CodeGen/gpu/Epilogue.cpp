//===- Epilogue.cpp - What cuBLASLt does after a product ------------------===//
//
// Frameworks bracket a bias or a GELU in different ways. As polynomials in the
// kernel's inputs and in the results of `tanh` and `max`, those are all the
// same.
//
//===----------------------------------------------------------------------===//

#include "Epilogue.h"
#include "../Elements.h"
#include "../ProductCalls.h"
#include "Spmd/Rules/Shardable.h"
#include "Spmd/Utils/Polynomial.h"
#include "Spmd/Utils/Program.h"

#include <numbers>

using namespace mlir;
using namespace mlir::spmd;

/// A GELU of a sum of three needs no more than these.
static constexpr size_t kMaxGroupOps = 32, kMaxScalars = 256, kMaxTerms = 16;

namespace {
/// The element that a kernel computes. The first variables are its sources.
class Formula {
public:
  explicit Formula(const Task &task)
      : task(task), isPerColumn(task.sources.size()),
        call{int(task.sources.size())} {}

  std::optional<Polynomial> evaluate(Value tensor, const Indices &indices);

  const Task &task;
  /// For each source that has been read, whether it depends on the column only.
  SmallVector<std::optional<bool>> isPerColumn;
  /// The last variable is the result of the one function that may be called.
  const Variable call;
  SpmdActivation function = SpmdActivationNone;
  Polynomial argument;

private:
  std::optional<Polynomial> read(unsigned source, const Indices &indices);
  std::optional<Polynomial> evaluateScalar(Value scalar, linalg::GenericOp op,
                                           const Indices &loops);
  std::optional<Polynomial> invoke(SpmdActivation kind, Polynomial x);

  DenseMap<Value, std::pair<Indices, Polynomial>> known;
  size_t numScalars = 0;
};
} // namespace

/// No epilogue has a negative constant. Without one, no terms cancel, as they
/// would where a number is added and taken away again in order to round.
static std::optional<Polynomial> readConstant(const APFloat &number) {
  if (!number.isFinite() || number.convertToDouble() < 0)
    return std::nullopt;
  return number.convertToDouble();
}

std::optional<Polynomial> Formula::read(unsigned source,
                                        const Indices &indices) {
  AffineExpr offset = getAffineConstantExpr(0, task.op->getContext());
  for (auto [index, stride] : llvm::zip(indices, task.sources[source].strides))
    offset = offset + index * stride;
  std::optional<LinearIndex> linear =
      LinearIndex::get(offset, task.sizes.size());
  if (!linear || linear->offset != 0)
    return std::nullopt;
  auto hasStrides = [&](ArrayRef<int64_t> strides) {
    return llvm::all_of(llvm::seq(strides.size()), [&](size_t loop) {
      return task.sizes[loop] == 1 ||
             linear->coefficients[loop] == strides[loop];
    });
  };
  Shape alongColumns(task.sizes.size());
  alongColumns.back() = 1;
  bool isDense = hasStrides(getRowMajorStrides(task.sizes));
  if ((!isDense && !hasStrides(alongColumns)) ||
      std::exchange(isPerColumn[source], !isDense) == isDense)
    return std::nullopt;
  return Variable{int(source)};
}

std::optional<Polynomial> Formula::invoke(SpmdActivation kind, Polynomial x) {
  if (std::exchange(function, kind) != SpmdActivationNone)
    return std::nullopt;
  argument = std::move(x);
  return call;
}

std::optional<Polynomial> Formula::evaluateScalar(Value scalar,
                                                  linalg::GenericOp generic,
                                                  const Indices &loops) {
  using namespace arith;
  if (++numScalars > kMaxScalars)
    return std::nullopt;
  if (auto element = dyn_cast<BlockArgument>(scalar)) {
    if (element.getOwner() != generic.getBody())
      return std::nullopt;
    OpOperand *operand = generic.getMatchingOpOperand(element);
    return evaluate(operand->get(),
                    apply(generic.getMatchingIndexingMap(operand), loops));
  }
  Operation *op = scalar.getDefiningOp();
  if (auto constant = dyn_cast<ConstantFloatOp>(op))
    return readConstant(constant.value());
  // Leaving out a rounding to the kernel's own type only adds precision.
  bool keepsPrecision =
      isa<ExtFOp>(op) ||
      (isa<TruncFOp>(op) &&
       scalar.getType() == getElementTypeOrSelf(task.group.values.front()));
  if (!keepsPrecision &&
      !isa<AddFOp, MulFOp, MaximumFOp, MaxNumFOp, math::TanhOp>(op))
    return std::nullopt;
  SmallVector<Polynomial, 2> x;
  for (Value operand : op->getOperands()) {
    std::optional<Polynomial> formula = evaluateScalar(operand, generic, loops);
    if (!formula || formula->terms.size() > kMaxTerms)
      return std::nullopt;
    x.push_back(std::move(*formula));
  }
  if (keepsPrecision)
    return x[0];
  if (isa<AddFOp, MulFOp>(op))
    return isa<AddFOp>(op) ? x[0] + x[1] : x[0] * x[1];
  if (isa<math::TanhOp>(op))
    return invoke(SpmdActivationGelu, x[0]);
  if (!llvm::is_contained(x, 0))
    return std::nullopt;
  return invoke(SpmdActivationRelu, x[0] + x[1]);
}

std::optional<Polynomial> Formula::evaluate(Value tensor,
                                            const Indices &indices) {
  for (auto [source, input] : llvm::enumerate(task.group.inputs))
    if (input.value == tensor)
      return read(source, indices);
  if (auto splat = dyn_cast_or_null<FloatAttr>(getSplatValue(tensor)))
    return readConstant(splat.getValue());
  if (auto found = known.find(tensor);
      found != known.end() && found->second.first == indices)
    return found->second.second;

  Operation *op = tensor.getDefiningOp();
  std::optional<Polynomial> formula;
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    formula = evaluateScalar(generic.getBody()->back().getOperand(0), generic,
                             apply(inverseAndBroadcastProjectedPermutation(
                                       generic.getIndexingMapsArray().back()),
                                   indices));
  else if (isReshape(op))
    formula =
        evaluate(op->getOperand(0),
                 getSourcePosition(getShardingRule(op), indices,
                                   getAffineConstantExpr(0, op->getContext())));
  if (formula)
    known[tensor] = {indices, *formula};
  return formula;
}

/// Whether `x` is what GELU takes the tanh of, with constants of `type`.
static bool isGeluArgument(const Polynomial &x, const Polynomial &input,
                           FloatType type) {
  Polynomial wanted = std::sqrt(2 / std::numbers::pi) *
                      (input + 0.044715 * input * input * input);
  double tolerance = std::ldexp(4, -int(type.getFPMantissaWidth()));
  return llvm::equal(x.terms, wanted.terms, [&](const auto &a, const auto &b) {
    return a.first == b.first &&
           std::abs(a.second - b.second) <= tolerance * b.second;
  });
}

/// What the activation is applied to, if `result` is that and no more.
static std::optional<Polynomial>
findActivated(const Formula &formula, const Polynomial &result, Type type) {
  if (formula.function == SpmdActivationNone)
    return result;
  if (formula.function == SpmdActivationRelu)
    return result == formula.call ? std::optional(formula.argument)
                                  : std::nullopt;
  Polynomial half = result.substitute(formula.call, false);
  if (result != half + half * formula.call ||
      !isGeluArgument(formula.argument, 2 * half, cast<FloatType>(type)))
    return std::nullopt;
  return 2 * half;
}

/// Whether anything after task `number` needs `buffer`.
static bool isReadAfter(const Schedule &schedule, size_t number,
                        unsigned buffer) {
  int64_t last = schedule.getHome(buffer).last;
  return llvm::is_contained(schedule.results, buffer) ||
         llvm::any_of(ArrayRef(schedule.tasks)
                          .take_front(last + 1)
                          .drop_front(number + 1),
                      [&](const Task &task) {
                        return llvm::any_of(
                            task.sources, [&](const View &source) {
                              return schedule.getStack(source.buffer) == buffer;
                            });
                      });
}

std::optional<GpuEpilogue> GpuEpilogue::match(const Schedule &schedule,
                                              size_t number) {
  const Task &product = schedule.tasks[number],
             &next = schedule.tasks[number + 1];
  if (!isEpilogue(schedule, product, next) || product.product->accumulates ||
      product.product->isConvolution || !product.product->batch.empty() ||
      next.group.values.size() != 1 || next.group.ops.size() > kMaxGroupOps ||
      next.storedType)
    return std::nullopt;
  Value target = next.group.values.front();
  Type type = getElementTypeOrSelf(target);
  unsigned buffer = product.targets[0].buffer;
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type) ||
      isReadAfter(schedule, number + 1, buffer))
    return std::nullopt;

  Formula formula(next);
  std::optional<Polynomial> sum =
      formula.evaluate(target, Indices(next.map.getResults()));
  if (!sum || !(sum = findActivated(formula, *sum, type)))
    return std::nullopt;
  GpuEpilogue epilogue{formula.function};
  std::optional<unsigned> own;
  Polynomial plainSum;
  for (auto [i, input, source, isPerColumn] :
       llvm::enumerate(next.group.inputs, next.sources, formula.isPerColumn)) {
    if (!isPerColumn)
      continue;
    std::optional<unsigned> &role = source.buffer == buffer ? own
                                    : *isPerColumn          ? epilogue.bias
                                                            : epilogue.addend;
    if (std::exchange(role, i) || getElementTypeOrSelf(input.value) != type)
      return std::nullopt;
    plainSum = plainSum + Variable{int(i)};
  }
  return own && *sum == plainSum ? std::optional(epilogue) : std::nullopt;
}
