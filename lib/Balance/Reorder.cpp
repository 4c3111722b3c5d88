//===- Reorder.cpp - Rewrite a function for an order ----------------------===//

#include "Reorder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::arith;
using namespace mlir::spmd;
using linalg::GenericOp;
using Values = SmallVector<Value>;

namespace {
class Reorderer {
public:
  Reorderer(const Followers &followers, Remapper &remapper)
      : followers(followers), graph(followers.graph), function(graph.function),
        remapper(remapper) {}
  LogicalResult run(LoadAttr load);

private:
  LogicalResult recordOrders();
  void resize(unsigned node);
  /// Brings each operand into the order in which `node` takes it.
  void convertOperands(unsigned node);
  /// Lets `op` see rows where it saw positions, and count each row once.
  void rewriteGeneric(GenericOp op, unsigned loop, const ShardingRule &rule);
  void rewriteSort(SortOp op);

  const Followers &followers;
  const Graph &graph;
  func::FuncOp function;
  Remapper &remapper;
};
} // namespace

LogicalResult Reorderer::recordOrders() {
  for (auto [nodes, isResult] :
       {std::pair(&graph.arguments, false), {&graph.results, true}}) {
    for (auto [i, node] : llvm::enumerate(*nodes)) {
      ArrayRef<unsigned> dims = followers.getFactors(node);
      if (dims.empty())
        continue;
      if (dims.size() > 1 || (isResult ? function.getResultAttr(i, kOrderAttr)
                                       : function.getArgAttr(i, kOrderAttr)))
        return emitError(function.getLoc())
               << "cannot balance: " << (isResult ? "result " : "argument ")
               << i
               << " would be reordered along two dimensions, and a stored "
                  "order covers one";
      if (isResult)
        function.setResultAttr(i, kOrderAttr, remapper.getOrder(dims[0]));
      else
        function.setArgAttr(i, kOrderAttr, remapper.getOrder(dims[0]));
    }
  }
  return success();
}

void Reorderer::resize(unsigned number) {
  const Graph::Node &node = graph.nodes[number];
  for (unsigned output : node.outputs) {
    Value value =
        output == Graph::kNone ? Value() : graph.tensors[output].value;
    if (!value)
      continue;
    Shape shape(getShape(value));
    for (int64_t dim : followers.getDims(output))
      shape[dim] = remapper.getNumPlaces();
    value.setType(graph.tensors[output].type.clone(shape));
  }
}

void Reorderer::convertOperands(unsigned number) {
  const Graph::Node &node = graph.nodes[number];
  for (auto [operand, input, tensor] :
       llvm::zip(node.operands, node.inputs, node.rule->operands)) {
    Shape have = followers.getDims(input),
          want = followers.getDims(number, tensor);
    Operation *user = operand->getOwner();
    ImplicitLocOpBuilder b(user->getLoc(), user);
    for (int64_t dim : have) {
      if (llvm::is_contained(want, dim))
        continue;
      operand->set(remapper.buildRestored(b, operand->get(), dim));
      emitWarning(user->getLoc())
          << "'" << user->getName() << "' depends on the order of dimension "
          << dim << " of " << operand->get().getType()
          << ", so every step puts " << getNumBytes(operand->get().getType())
          << " bytes back in the original order";
    }
    for (int64_t dim : want)
      if (!llvm::is_contained(have, dim))
        operand->set(remapper.buildStored(b, operand->get(), dim));
  }
}

/// Gives `op` the input `list`, which runs along `loop`, and returns its
/// element.
static Value addInput(GenericOp op, Value list, unsigned loop) {
  unsigned position = op.getInputs().size();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position,
              getProjection(op.getContext(), op.getNumLoops(), loop));
  op.getInputsMutable().append(list);
  op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
  return op.getBody()->insertArgument(position, getElementTypeOrSelf(list),
                                      op.getLoc());
}

/// `tensor` where `list`, which runs along `dim`, is true, and otherwise
/// `fill`.
static Value buildMasked(ImplicitLocOpBuilder &b, Value tensor, int64_t dim,
                         Value list, TypedAttr fill) {
  return buildElementwise(
      b, getShape(tensor), fill.getType(),
      {tensor, {list, getProjection(b.getContext(), getRank(tensor), dim)}},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        return SelectOp::create(at, x[1], x[0], ConstantOp::create(at, fill));
      });
}

void Reorderer::rewriteGeneric(GenericOp op, unsigned loop,
                               const ShardingRule &rule) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  bool reduces =
      rule.factors[loop].kind == Factor::Reduced && remapper.hasCopies();
  auto findDim = [&](unsigned input) {
    return op.getIndexingMapsArray()[input].getResultPosition(
        b.getAffineDimExpr(loop));
  };
  // A product stays one for BLAS if the copies are zero on both sides.
  if (reduces && isContraction(op) && findDim(0) && findDim(1)) {
    for (unsigned input : {0, 1}) {
      Value operand = op->getOperand(input);
      op->setOperand(
          input, buildMasked(b, operand, *findDim(input), remapper.getIsFirst(),
                             b.getZeroAttr(getElementTypeOrSelf(operand))));
    }
    return;
  }

  for (auto index : llvm::to_vector(op.getBody()->getOps<linalg::IndexOp>())) {
    if (index.getDim() != loop)
      continue;
    b.setInsertionPoint(index);
    Value row = IndexCastOp::create(b, b.getIndexType(),
                                    addInput(op, remapper.getRows(), loop));
    index.replaceAllUsesWith(row);
    index.erase();
  }
  if (!reduces)
    return;
  Value isFirst = addInput(op, remapper.getIsFirst(), loop);
  for (Value accumulator : op.getRegionOutputArgs()) {
    OpOperand &use = *accumulator.use_begin();
    OpOperand &term = use.getOwner()->getOpOperand(1 - use.getOperandNumber());
    b.setInsertionPoint(use.getOwner());
    Value neutral = ConstantOp::create(
        b, getNeutralValue(rule.combiner, accumulator.getType()));
    term.set(SelectOp::create(b, isFirst, term.get(), neutral));
  }
}

/// Lets an argmax take its two sides in the order of their rows, so that ties
/// and NaN fall as they did. A copy then changes nothing.
static void rewriteArgmax(ReduceOp op) {
  Block &body = op.getRegion().front();
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), &body);
  Operation *first = &body.front();
  Value isSwapped = CmpIOp::create(b, CmpIPredicate::sgt, body.getArgument(1),
                                   body.getArgument(3));
  Values ordered;
  for (auto [i, argument] : llvm::enumerate(body.getArguments()))
    ordered.push_back(
        SelectOp::create(b, isSwapped, body.getArgument(i ^ 2), argument));
  for (auto [argument, value] : llvm::zip(body.getArguments(), ordered))
    argument.replaceUsesWithIf(value, [&](OpOperand &use) {
      return !use.getOwner()->isBeforeInBlock(first);
    });
}

/// Sorts the rows along, to break ties as before. Copies go last, and so past
/// the end of the results.
void Reorderer::rewriteSort(SortOp op) {
  constexpr int32_t kCopy = INT32_MAX;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type type = b.getI32Type();
  Value keys = remapper.getRows();
  if (remapper.hasCopies())
    keys = buildMasked(b, keys, 0, remapper.getIsFirst(),
                       b.getI32IntegerAttr(kCopy));
  ArrayRef<int64_t> shape = getShape(op.getOperand(0));
  Values inputs = op.getInputs();
  inputs.push_back(buildRearrangement(
      b, shape,
      {keys, getProjection(b.getContext(), shape.size(), op.getDim())}));
  SmallVector<Type> types(op.getResultTypes()), elements;
  types.push_back(RankedTensorType::get(getShape(op.getResult(0)), type));
  for (Value input : llvm::concat<Value>(inputs, inputs))
    elements.push_back(getElementTypeOrSelf(input));

  auto sort = SortOp::create(b, types, inputs, op.getDim());
  ValueRange all =
      b.createBlock(&sort.getRegion(), {}, elements,
                    SmallVector<Location>(elements.size(), b.getLoc()))
          ->getArguments();
  ValueRange left = all.take_front(inputs.size()),
             right = all.drop_front(inputs.size());
  auto precedes = [&](ValueRange x, ValueRange y) {
    Values both(x.drop_back());
    llvm::append_range(both, y.drop_back());
    return inlineBody(b, op.getRegion().front(), both).front();
  };
  Value areReal = CmpIOp::create(b, CmpIPredicate::ne,
                                 MaxSIOp::create(b, left.back(), right.back()),
                                 buildNumber(b, type, kCopy));
  Value forward = precedes(left, right), backward = precedes(right, left);
  Value differ = XOrIOp::create(b, forward, backward);
  Value isEarlier =
      CmpIOp::create(b, CmpIPredicate::slt, left.back(), right.back());
  Value before = SelectOp::create(b, AndIOp::create(b, areReal, differ),
                                  forward, isEarlier);
  YieldOp::create(b, before);
  op->replaceAllUsesWith(sort.getResults().drop_back());
  op.erase();
}

LogicalResult Reorderer::run(LoadAttr load) {
  if (failed(recordOrders()))
    return failure();
  // The graph points into ops, so none is rewritten until all operands are
  // right.
  for (unsigned node : llvm::seq<unsigned>(graph.nodes.size()))
    resize(node);
  for (unsigned node : llvm::seq<unsigned>(graph.nodes.size()))
    convertOperands(node);
  for (IndexUse lookup : followers.getLookups())
    remapper.remap(lookup, load);
  for (auto [number, node] : llvm::enumerate(graph.nodes)) {
    ArrayRef<unsigned> factors = followers.getFactors(number);
    if (!node.op || factors.empty())
      continue;
    auto follows = [&](int64_t dim) {
      return llvm::is_contained(factors, dim);
    };
    updateSpelledSizes(node.op);
    if (auto generic = dyn_cast<GenericOp>(node.op)) {
      for (unsigned loop : factors)
        rewriteGeneric(generic, loop, *node.rule);
    } else if (auto reduce = dyn_cast<ReduceOp>(node.op)) {
      if (llvm::any_of(reduce.getDims(), follows))
        rewriteArgmax(reduce);
    } else if (auto sort = dyn_cast<SortOp>(node.op);
               sort && follows(sort.getDim())) {
      rewriteSort(sort);
    }
  }
  Block &body = function.front();
  function.setFunctionType(FunctionType::get(function.getContext(),
                                             body.getArgumentTypes(),
                                             body.back().getOperandTypes()));
  return success();
}

LogicalResult spmd::reorder(const Followers &followers, Remapper &remapper,
                            LoadAttr load) {
  return Reorderer(followers, remapper).run(load);
}
