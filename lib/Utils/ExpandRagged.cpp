//===- ExpandRagged.cpp - Ragged ops in dense ones ------------------------===//

#include "Spmd/Utils/ExpandRagged.h"
#include "Spmd/Dialect/Exchange.h"
#include "Spmd/Utils/Counting.h"
#include "Spmd/Utils/Program.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::spmd;

/// `yes` where `flag` is not zero, and elsewhere `no`.
static Value buildChoice(ImplicitLocOpBuilder &b, ArrayRef<int64_t> shape,
                         Access flag, Access yes, Access no) {
  return buildElementwise(
      b, shape, getElementTypeOrSelf(yes.tensor), {flag, yes, no},
      [](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value isSet = arith::CmpIOp::create(at, arith::CmpIPredicate::ne, x[0],
                                            buildNumber(at, x[0].getType(), 0));
        return arith::SelectOp::create(at, isSet, x[1], x[2]);
      });
}

static Value expand(ImplicitLocOpBuilder &b, GroupedMatmulOp op) {
  CountBuilder c(b);
  int64_t count = getRank(op.getSizes()) - 1, numRows = op.getNumRows();
  // The loops are the batch, and then these.
  int64_t g = count, m = count + 1, k = count + 2, n = count + 3;
  auto project = [&](unsigned numLoops, ArrayRef<int64_t> inner) {
    Shape loops = llvm::to_vector(llvm::seq(count));
    llvm::append_range(loops, inner);
    return getProjection(b.getContext(), numLoops, loops);
  };
  Value sizes = c.map({op.getSizes()}, [&](Counts x) {
    return x[0].clamp(x.number(0), x.number(numRows));
  });
  Shape shape(getShape(sizes));
  Value start = op.getStart() ? Value(op.getStart())
                              : buildSplat(b, ArrayRef(shape).drop_back(),
                                           b.getI32IntegerAttr(0));
  shape.push_back(numRows);
  Value isInGroup = c.map(
      shape,
      {{c.scan(sizes, g), project(k, g)},
       {sizes, project(k, g)},
       {start, project(k, {})}},
      [&](Counts x) {
        Count first = x[0] - x[1] + x[2].max(x.number(0));
        return (x.index(m) - first).ifUnder(x[1], x.number(1), x.number(0));
      });
  auto mask = [&](Value rows) {
    Shape masked = shape;
    masked.push_back(getShape(rows).back());
    return buildChoice(
        b, masked, {isInGroup, project(n, {g, m})}, {rows, project(n, {m, k})},
        buildSplat(b, {}, b.getZeroAttr(getElementTypeOrSelf(rows))));
  };
  Type type = op.getType().getElementType();
  auto multiply = [&](Access lhs, Access rhs, ArrayRef<int64_t> result,
                      ArrayRef<int64_t> loops) {
    Operation *product = buildGeneric(
        b, n + 1, {lhs, rhs},
        {{buildSplat(b, result, b.getZeroAttr(type)), project(n + 1, loops)}},
        [&](ImplicitLocOpBuilder &at, ValueRange x) -> SmallVector<Value> {
          Value p = convertScalarToDtype(at, at.getLoc(), x[0], type, false),
                q = convertScalarToDtype(at, at.getLoc(), x[1], type, false);
          return {
              buildCombination(at, Combiner::Sum, x[2],
                               buildCombination(at, Combiner::Product, p, q))};
        });
    if (Attribute attr = op->getDiscardableAttr(kFullPrecisionAttr))
      product->setDiscardableAttr(kFullPrecisionAttr, attr);
    return product->getResult(0);
  };
  Access lhs(mask(op.getLhs()), project(n + 1, {g, m, k}));
  // Spare rows may hold anything, so both sides are masked.
  if (op.sumsRows())
    return multiply(lhs, {mask(op.getRhs()), project(n + 1, {g, m, n})},
                    getShape(op), {g, k, n});
  return multiply(lhs,
                  {op.getRhs(), op.getTransposed() ? project(n + 1, {g, n, k})
                                                   : project(n + 1, {g, k, n})},
                  getShape(op), {m, n});
}

static Value expand(ImplicitLocOpBuilder &b, RaggedAllToAllOp op,
                    const Mesh &mesh) {
  CountBuilder c(b);
  Axes axes = mesh.resolve(op.getAxes());
  int64_t members = axes.getSize(), numRows = getShape(op).front(),
          longest = std::min(getShape(op.getInput()).front(), numRows);
  auto getRow = [&](Value runs, int64_t row) {
    return c.column(buildReshape(b, buildSlice(b, runs, 0, row, 1), members));
  };
  Value blocks = c.take(op.getInput(),
                        c.map({members, longest}, {getRow(op.getSends(), 0)},
                              [](Counts x) { return x[0] + x.index(1); }));
  Exchange::Source source{stackShape(1, getShape(blocks)),
                          {{members, axes, {}}, {members, {}, axes}}};
  for (int64_t size : getShape(blocks).drop_front())
    source.routes.push_back({size});
  Exchange exchange{{source}, source.localShape};
  std::swap(exchange.localShape[0], exchange.localShape[1]);
  Value received = AllToAllOp::create(
      b, buildEmpty(b, exchange.localShape, getElementTypeOrSelf(blocks)),
      buildReshape(b, blocks, source.localShape), mesh.getSymbol(),
      exchange.getRoutesAttr(mesh), UnitAttr());

  // One more than the place of each row among those, or 0 if it is in no run.
  Value places =
      c.reduce(c.map({members, numRows},
                     {getRow(op.getReceives(), 0), getRow(op.getReceives(), 1)},
                     [&](Counts x) {
                       Count within = x.index(1) - x[0];
                       return within.ifUnder(x[1] - x[0],
                                             x.index(0) * x.number(longest) +
                                                 within + x.number(1),
                                             x.number(0));
                     }),
               0, Combiner::Max);
  Value rows =
      c.take(received,
             c.map({places}, [](Counts x) { return x[0] - x.number(1); }), 3);
  return buildChoice(b, getShape(op),
                     {places, getProjection(b.getContext(), getRank(op), 0)},
                     rows, op.getDest());
}

void spmd::expandRaggedOps(func::FuncOp function, const Mesh &mesh) {
  walkProgram(function.front(), [&](Operation *op) {
    if (!isa<GroupedMatmulOp, RaggedAllToAllOp>(op))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto product = dyn_cast<GroupedMatmulOp>(op);
    op->getResult(0).replaceAllUsesWith(
        product ? expand(b, product)
                : expand(b, cast<RaggedAllToAllOp>(op), mesh));
    op->erase();
  });
}
