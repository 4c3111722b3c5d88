//===- TorchOps.cpp - The ops that torch-mlir adds to linalg --------------===//

#include "TorchOps.h"
#include "Importer.h"
#include "Spmd/Utils/Program.h"
#include "Syntax.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::spmd;

static constexpr StringLiteral kYield = "tm_tensor.yield";

static bool isTorchOp(Operation *op) {
  return op->getName().getDialectNamespace() == "tm_tensor";
}

static LogicalResult expect(Operation *op, bool holds, const Twine &what) {
  if (holds)
    return success();
  return emitError(op->getLoc())
         << "expected '" << op->getName() << "' to have " << what;
}

/// Checks that the body takes two elements of each of `tensors` in turn.
static LogicalResult expectBody(Operation *op, ValueRange tensors) {
  SmallVector<Type> types;
  for (Value tensor : tensors)
    types.append(2, getElementTypeOrSelf(tensor));
  Block &body = op->getRegion(0).front();
  return expect(op,
                llvm::equal(body.getArgumentTypes(), types) && !body.empty() &&
                    isa<YieldOp>(body.back()) &&
                    body.back().getNumOperands() == 1,
                "a body from pairs of its elements to one value");
}

static FailureOr<int64_t> getDimension(Operation *op) {
  auto dim = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, "dimension"));
  if (failed(expect(op, dim && dim.getValue().ult(getRank(op->getOperand(0))),
                    "a dimension of its operand")))
    return failure();
  return dim.getValue().getZExtValue();
}

/// Gives `op` a body, which takes an element of each of `tensors` twice over.
static void addBody(ImplicitLocOpBuilder &b, Operation *op, ValueRange tensors,
                    function_ref<Value(ValueRange)> build) {
  OpBuilder::InsertionGuard guard(b);
  Block *body = b.createBlock(&op->getRegion(0));
  for (Value tensor : llvm::concat<Value>(tensors, tensors))
    body->addArgument(getElementTypeOrSelf(tensor), b.getLoc());
  YieldOp::create(b, build(body->getArguments()));
}

/// Index `position` of dimension `dim`, which the result lacks.
static Value buildCut(ImplicitLocOpBuilder &b, Value tensor, int64_t dim,
                      int64_t position) {
  Shape shape(getShape(tensor)), starts(shape.size());
  shape[dim] = 1;
  starts[dim] = position;
  Value slice = buildExtractSlice(b, tensor, shape, starts);
  shape.erase(shape.begin() + dim);
  return buildReshape(b, slice, shape);
}

/// The operands are the input and two destinations. The second result is the
/// last element of the first.
static FailureOr<Values> convertScan(Operation *op, ImplicitLocOpBuilder &b) {
  Value input = op->getOperand(0);
  FailureOr<int64_t> dim = getDimension(op);
  if (failed(dim) || failed(expectBody(op, input)) ||
      failed(expect(op, op->getNumOperands() == 3, "three operands")) ||
      failed(expect(op, getSourceAttr(op, "inclusive") == b.getBoolAttr(true),
                    "inclusive(true)")))
    return failure();
  // Ours starts from a neutral value, where this starts from the first element.
  Block &body = op->getRegion(0).front();
  Value total = body.back().getOperand(0);
  std::optional<Combiner> combiner = matchCombiner(total, body.getArgument(0));
  if (failed(expect(
          op, combiner && combiner == matchCombiner(total, body.getArgument(1)),
          "a sum, a product, a maximum or a minimum as its body")))
    return failure();
  Value start = buildSplat(b, {}, getNeutralValue(*combiner, total.getType()));
  auto scan = ScanOp::create(b, TypeRange(input.getType()), input, start, *dim,
                             /*reverse=*/false);
  addBody(b, scan, input, [&](ValueRange elements) {
    return inlineBody(b, body, elements).front();
  });
  int64_t size = getShape(input)[*dim];
  Value all = scan.getResult(0);
  return Values{all, size ? buildCut(b, all, *dim, size - 1)
                          : op->getOperands().back()};
}

/// Whether `x` belongs strictly before `y`, if `body` just compares two floats.
/// It leaves NaN unordered, which PyTorch sorts as the greatest.
static Value compareFloats(ImplicitLocOpBuilder &b, Block &body, Value x,
                           Value y) {
  using enum arith::CmpFPredicate;
  auto compare = body.back().getOperand(0).getDefiningOp<arith::CmpFOp>();
  if (!compare || compare.getLhs() != body.getArgument(0) ||
      compare.getRhs() != body.getArgument(1))
    return {};
  if (llvm::is_contained({OGE, OGT}, compare.getPredicate()))
    std::swap(x, y);
  else if (!llvm::is_contained({OLE, OLT}, compare.getPredicate()))
    return {};
  Value isNumber = arith::CmpFOp::create(b, ORD, x, x);
  return arith::AndIOp::create(b, isNumber,
                               arith::CmpFOp::create(b, ULT, x, y));
}

/// The body says whether two positions are in order, which equal ones may be.
static FailureOr<Values> convertSort(Operation *op, ImplicitLocOpBuilder &b) {
  ValueRange inputs = op->getOperands();
  FailureOr<int64_t> dim = getDimension(op);
  Block &body = op->getRegion(0).front();
  if (failed(dim) || failed(expectBody(op, inputs)) ||
      failed(expect(op, body.back().getOperand(0).getType().isInteger(1),
                    "a body that yields i1")))
    return failure();
  auto areInOrder = [&](ValueRange first, ValueRange second) {
    Values pairs;
    for (auto [x, y] : llvm::zip(first, second))
      pairs.append({x, y});
    return inlineBody(b, body, pairs).front();
  };
  auto sort = SortOp::create(b, inputs.getTypes(), inputs, *dim);
  addBody(b, sort, inputs, [&](ValueRange elements) -> Value {
    ValueRange x = elements.take_front(inputs.size()),
               y = elements.drop_front(inputs.size());
    if (Value isBefore = compareFloats(b, body, x[0], y[0]))
      return isBefore;
    Value forward = areInOrder(x, y), backward = areInOrder(y, x);
    return arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, forward,
                                 backward);
  });
  return Values(sort.getResults());
}

/// Makes negative indices count from `size`, as PyTorch does.
static Value wrapIndices(ImplicitLocOpBuilder &b, Value indices, int64_t size) {
  Type type = getElementTypeOrSelf(indices);
  return buildElementwise(
      b, getShape(indices), type, {indices},
      [&](ImplicitLocOpBuilder &b, ValueRange index) -> Value {
        Value isNegative = arith::CmpIOp::create(
            b, arith::CmpIPredicate::slt, index[0], buildNumber(b, type, 0));
        Value wrapped =
            arith::AddIOp::create(b, index[0], buildNumber(b, type, size));
        return arith::SelectOp::create(b, isNegative, wrapped, index[0]);
      });
}

/// Row n of the indices gives the leading coordinates of the table at which
/// row n of the updates lands. The body takes the update first.
static FailureOr<Values> convertScatter(Operation *op,
                                        ImplicitLocOpBuilder &b) {
  if (failed(expect(op, op->getNumOperands() == 3, "three operands")))
    return failure();
  Value updates = op->getOperand(0), indices = op->getOperand(1),
        table = op->getOperand(2);
  auto map =
      dyn_cast_or_null<DenseI64ArrayAttr>(getSourceAttr(op, "dimension_map"));
  if (failed(expectBody(op, updates)) ||
      failed(expect(op,
                    map && map.size() <= getRank(table) &&
                        llvm::equal(map.asArrayRef(), llvm::seq(map.size())),
                    "a dimension_map of the table's leading dimensions")) ||
      failed(expect(op,
                    getRank(updates) > 0 &&
                        getShape(indices) ==
                            ArrayRef(Shape{getShape(updates)[0], map.size()}) &&
                        isa<IntegerType>(getElementTypeOrSelf(indices)),
                    "a row of integer indices for each update")))
    return failure();

  Shape shape{getShape(updates)[0]};
  SmallVector<AffineExpr> position;
  Values columns;
  for (auto [dim, size] : llvm::enumerate(getShape(table))) {
    if (int64_t(dim) < map.size()) {
      position.push_back(b.getAffineSymbolExpr(dim));
      columns.push_back(wrapIndices(b, buildCut(b, indices, 1, dim), size));
    } else {
      position.push_back(b.getAffineDimExpr(shape.size()));
      shape.push_back(size);
    }
  }
  Shape padded = shape;
  if (getRank(updates) > std::ssize(shape))
    padded.insert(padded.begin() + 1, getRank(updates) - shape.size(), 1);
  if (failed(expect(op, getShape(updates) == ArrayRef(padded),
                    "updates that span the dimensions that are not indexed")))
    return failure();
  SmallVector<AffineMap> maps{
      AffineMap::get(shape.size(), columns.size(), position, b.getContext())};
  maps.append(columns.size(), getProjection(b.getContext(), shape.size(), {0}));
  Value rows = buildReshape(b, updates, shape);
  auto scatter = ScatterOp::create(b, table.getType(), table, columns, rows,
                                   b.getAffineMapArrayAttr(maps));
  addBody(b, scatter, updates, [&](ValueRange elements) {
    return inlineBody(b, op->getRegion(0).front(), {elements[1], elements[0]})
        .front();
  });
  return Values(scatter.getResults());
}

using Converter = FailureOr<Values> (*)(Operation *, ImplicitLocOpBuilder &);

static Converter findConverter(OperationName name) {
  return llvm::StringSwitch<Converter>(name.stripDialect())
      .Case("scan", convertScan)
      .Case("scatter", convertScatter)
      .Case("sort", convertSort)
      .Default(nullptr);
}

static LogicalResult convert(Operation *op) {
  Converter converter = findConverter(op->getName());
  if (!converter)
    return emitError(op->getLoc(),
                     describeUnsupportedOp(op->getName().getStringRef()));
  for (Type type : op->getOperandTypes())
    if (failed(verifySupportedType(type, op->getLoc())))
      return failure();
  if (failed(expect(op,
                    op->getNumOperands() > 0 &&
                        llvm::all_of(op->getOperands(), isTensor) &&
                        op->getNumRegions() == 1 &&
                        op->getRegion(0).hasOneBlock(),
                    "tensors as operands, and one body")))
    return failure();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  FailureOr<Values> results = converter(op, b);
  if (failed(results) ||
      failed(expect(op, ValueRange(*results).getTypes() == op->getResultTypes(),
                    "results of the types of its destinations")) ||
      failed(verify(results->front().getDefiningOp())))
    return failure();
  op->replaceAllUsesWith(*results);
  op->erase();
  return success();
}

bool spmd::hasTorchOps(ModuleOp module) {
  return module
      .walk([](Operation *op) {
        return isTorchOp(op) ? WalkResult::interrupt() : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult spmd::importTorchOps(ModuleOp module) {
  module.getContext()
      ->loadDialect<linalg::LinalgDialect, SpmdDialect,
                    tensor::TensorDialect>();
  WalkResult walk = module.walk([](Operation *op) -> WalkResult {
    if (!isTorchOp(op))
      return success();
    if (op->getName().getStringRef() != kYield ||
        !isTorchOp(op->getParentOp()) || op->getNextNode() ||
        op->getNumResults() != 0)
      return convert(op);
    // MLIR does not know that theirs ends a block.
    OpBuilder b(op);
    YieldOp::create(b, op->getLoc(), op->getOperands());
    op->erase();
    return success();
  });
  return failure(walk.wasInterrupted());
}

/// `%a, %b : types`
static ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseOperandList(operands) ||
                 parser.parseColonTypeList(types) ||
                 parser.resolveOperands(operands, types, parser.getNameLoc(),
                                        state.operands));
}

/// `{attributes} name(value) ins(operands) outs(operands) {body} -> types`
ParseResult spmd::parseTorchOp(OpAsmParser &parser, OperationState &state) {
  if (state.name.getStringRef() == kYield)
    return parseOperands(parser, state);
  if (!findConverter(state.name))
    return emitError(state.location,
                     describeUnsupportedOp(state.name.getStringRef()));
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  for (StringRef key; succeeded(parser.parseOptionalKeyword(&key));) {
    Attribute value;
    if (parser.parseLParen() ||
        (key == "ins" || key == "outs" ? parseOperands(parser, state)
                                       : parser.parseAttribute(value)) ||
        parser.parseRParen())
      return failure();
    if (value)
      state.attributes.set(key, value);
  }
  return failure(parser.parseRegion(*state.addRegion()) ||
                 parser.parseArrow() || parser.parseTypeList(state.types));
}
