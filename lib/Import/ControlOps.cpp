//===- ControlOps.cpp - Convert loops and branches ------------------------===//

#include "Importer.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;

static bool isBinary(Operation *op, StringRef name) {
  return op && op->getName().getStringRef() == name &&
         op->getNumOperands() == 2;
}

static std::optional<int64_t> getConstant(Attribute attr) {
  if (auto splat = dyn_cast_or_null<SplatElementsAttr>(attr))
    attr = splat.getSplatValue<Attribute>();
  auto integer = dyn_cast_or_null<IntegerAttr>(attr);
  // The bounds keep the arithmetic on counts from overflowing.
  if (!integer || !integer.getValue().isSignedIntN(48))
    return std::nullopt;
  return integer.getValue().getSExtValue();
}

/// The value of an integer that is the same in every iteration of `loop`.
static std::optional<int64_t> getInvariant(SourceOp &loop, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (argument && argument.getOwner()->getParentOp() == loop.op) {
    Block &body = loop.op->getRegion(1).front();
    unsigned i = argument.getArgNumber();
    if (body.back().getOperand(i) != body.getArgument(i))
      return std::nullopt;
    return getConstant(getSplatValue(loop.operands[i]));
  }
  if (Value outer = loop.lookup(value))
    return getConstant(getSplatValue(outer));
  Operation *op = value.getDefiningOp();
  if (!op || op->getName().getStringRef() != "stablehlo.constant")
    return std::nullopt;
  return getConstant(getSourceAttr(op, "value"));
}

/// How often a loop runs that counts up by one between constants, as `scan` and
/// `fori_loop` do.
static std::optional<int64_t> matchTripCount(SourceOp &loop) {
  Block &condition = loop.op->getRegion(0).front();
  Block &body = loop.op->getRegion(1).front();
  Operation *test = condition.back().getOperand(0).getDefiningOp();
  if (!isBinary(test, "stablehlo.compare") ||
      getSourceAttr(test, "comparison_direction") != loop.b.getStringAttr("LT"))
    return std::nullopt;
  auto counter = dyn_cast<BlockArgument>(test->getOperand(0));
  if (!counter || counter.getOwner() != &condition || isUnsigned(counter) ||
      counter.getType() != test->getOperand(1).getType())
    return std::nullopt;
  unsigned i = counter.getArgNumber();
  Operation *next = body.back().getOperand(i).getDefiningOp();
  std::optional<int64_t> first = getConstant(getSplatValue(loop.operands[i]));
  std::optional<int64_t> end = getInvariant(loop, test->getOperand(1));
  if (!first || !end || !isBinary(next, "stablehlo.add") ||
      next->getOperand(0) != body.getArgument(i) ||
      getInvariant(loop, next->getOperand(1)) != 1)
    return std::nullopt;
  return std::max<int64_t>(*end - *first, 0);
}

static Value extractScalar(ImplicitLocOpBuilder &b, Value tensor) {
  return tensor::ExtractOp::create(b, tensor, ValueRange());
}

static Values convertWhile(SourceOp &op) {
  TypeRange types = ValueRange(op.operands).getTypes();
  if (!op.expectRegion(0, types, RankedTensorType::get({}, op.b.getI1Type()),
                       /*scalar=*/false) ||
      !op.expectRegion(1, types, types, /*scalar=*/false))
    return {};

  // JAX passes a loop all that it reads. Only what changes is carried.
  Block &body = op.op->getRegion(1).front();
  auto changing = llvm::filter_to_vector(
      llvm::seq<unsigned>(types.size()), [&](unsigned i) {
        return body.back().getOperand(i) != body.getArgument(i);
      });
  auto narrow = [&](ArrayRef<Value> all) {
    return op.ok() ? llvm::map_to_vector(changing,
                                         [&](unsigned i) { return all[i]; })
                   : Values();
  };
  auto widen = [&](ValueRange carried) {
    Values all = op.operands;
    for (auto [i, value] : llvm::zip(changing, carried))
      all[i] = value;
    return all;
  };
  auto buildBody = [&](OpBuilder &nested, Location loc, ValueRange carried) {
    ImplicitLocOpBuilder b(loc, nested);
    scf::YieldOp::create(b, narrow(op.inlineRegion(b, 1, widen(carried))));
  };

  Values inits = narrow(op.operands);
  if (std::optional<int64_t> count = matchTripCount(op)) {
    Type index = op.b.getIndexType();
    Value zero = buildNumber(op.b, index, 0), one = buildNumber(op.b, index, 1);
    auto loop = scf::ForOp::create(
        op.b, zero, buildNumber(op.b, index, *count), one, inits,
        [&](OpBuilder &b, Location loc, Value, ValueRange carried) {
          buildBody(b, loc, carried);
        });
    return widen(loop.getResults());
  }
  auto buildCondition = [&](OpBuilder &nested, Location loc,
                            ValueRange carried) {
    ImplicitLocOpBuilder b(loc, nested);
    Values test = op.inlineRegion(b, 0, widen(carried));
    if (op.ok())
      scf::ConditionOp::create(b, extractScalar(b, test[0]), carried);
  };
  auto loop = scf::WhileOp::create(op.b, ValueRange(inits).getTypes(), inits,
                                   buildCondition, buildBody);
  return widen(loop.getResults());
}

/// Checks the branches of an `if` or `case`, and returns their result types.
static SmallVector<Type> expectBranches(SourceOp &op, unsigned selectorWidth) {
  op.expect(
      op.operands[0].getType() ==
              RankedTensorType::get({}, op.b.getIntegerType(selectorWidth)) &&
          op.op->getNumRegions() > 0,
      "branches, and a tensor<i" + Twine(selectorWidth) + "> to choose one");
  auto types = llvm::map_to_vector(op.op->getResultTypes(), getSignlessType);
  for (unsigned i : llvm::seq(op.op->getNumRegions()))
    op.expectRegion(i, {}, types, /*scalar=*/false);
  return types;
}

static void buildBranch(SourceOp &op, unsigned index, Region &region) {
  OpBuilder::InsertionGuard guard(op.b);
  op.b.createBlock(&region);
  scf::YieldOp::create(op.b, op.inlineRegion(op.b, index, {}));
}

static Values convertIf(SourceOp &op) {
  SmallVector<Type> types = expectBranches(op, 1);
  if (!op.ok())
    return {};
  auto branch =
      scf::IfOp::create(op.b, types, extractScalar(op.b, op.operands[0]),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  buildBranch(op, 0, branch.getThenRegion());
  buildBranch(op, 1, branch.getElseRegion());
  return branch.getResults();
}

static Values convertCase(SourceOp &op) {
  SmallVector<Type> types = expectBranches(op, 32);
  if (!op.ok())
    return {};
  // An index out of range takes the last branch.
  int64_t last = op.op->getNumRegions() - 1;
  Value index = arith::IndexCastOp::create(op.b, op.b.getIndexType(),
                                           extractScalar(op.b, op.operands[0]));
  auto branch = scf::IndexSwitchOp::create(
      op.b, types, index, llvm::to_vector(llvm::seq(last)), last);
  for (auto [i, region] : llvm::enumerate(branch.getCaseRegions()))
    buildBranch(op, i, region);
  buildBranch(op, last, branch.getDefaultRegion());
  return branch.getResults();
}

void spmd::addControlConverters(TensorConverters &all) {
  constexpr unsigned any = TensorConverter::kAny;
  all["stablehlo.case"] = {1, 1, any, any, convertCase};
  all["stablehlo.if"] = {1, 1, any, 2, convertIf};
  all["stablehlo.while"] = {0, any, any, 2, convertWhile};
}
