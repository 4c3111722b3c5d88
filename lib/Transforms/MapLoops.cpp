//===- MapLoops.cpp - Loops that carry nothing ----------------------------===//
//
// `lax.map` over a split dimension would fetch each row from its owner in turn.
// Its iterations are independent, so p of them run at once, one from each
// block.
//
//===----------------------------------------------------------------------===//

#include "Dimensions.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Structured.h"
#include "Stacks.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include <numeric>

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// A loop whose iteration i reads row i of some tensors, and writes row i of
/// its results.
struct MapLoop {
  static std::optional<MapLoop> match(scf::ForOp loop);
  /// Follows what depends on the number of the iteration. Returns false if that
  /// does anything but pick rows.
  bool followCounter(Value counter, const Shape &rows);
  Batcher getBatcher();
  void spread();

  scf::ForOp loop;
  llvm::SetVector<Operation *> reads, writes;
  DenseSet<Value> counters;
  int64_t ways = 1;
};
} // namespace

bool MapLoop::followCounter(Value counter, const Shape &rows) {
  if (!counters.insert(counter).second)
    return true;
  return llvm::all_of(counter.getUses(), [&](OpOperand &use) {
    Operation *user = loop.getBody()->findAncestorOpInBlock(*use.getOwner());
    if (isa<scf::YieldOp>(user))
      return loop.getResult(use.getOperandNumber()).use_empty();
    if (auto lookup = dyn_cast<LookupOpInterface>(user)) {
      Value table = user->getOperand(0);
      return use.getOperandNumber() == 1 && findRows(loop, lookup) == rows &&
             getShape(table).front() == std::ssize(rows) &&
             (writes.contains(user) ||
              (isa<GatherOp>(user) && loop.isDefinedOutsideOfLoop(table) &&
               reads.insert(user)));
    }
    return !isControlFlow(user) &&
           llvm::all_of(user->getResults(), [&](Value result) {
             return (!isTensor(result) || getRank(result) == 0) &&
                    followCounter(result, rows);
           });
  });
}

Batcher MapLoop::getBatcher() {
  SmallVector<Operation *> ops;
  for (Operation &op : loop.getBody()->without_terminator())
    if (!writes.contains(&op))
      ops.push_back(&op);
  return {ops, llvm::map_to_vector(reads, [](Operation *read) -> Value {
            return read->getResult(0);
          })};
}

std::optional<MapLoop> MapLoop::match(scf::ForOp loop) {
  MapLoop map{loop};
  SmallVector<Value> counters{loop.getInductionVar()};
  for (auto [i, carried, next] :
       llvm::enumerate(loop.getRegionIterArgs(), loop.getYieldedValues())) {
    if (ScatterOp write = getOnlyWrite(loop, i); write && isOverwrite(write))
      map.writes.insert(write);
    else if (!isTensor(carried) ||
             (getRank(carried) == 0 &&
              isa<IntegerType>(getElementTypeOrSelf(carried))))
      counters.push_back(carried);
    else
      return std::nullopt;
  }
  std::optional<Shape> rows =
      map.writes.empty()
          ? std::nullopt
          : findRows(loop, cast<LookupOpInterface>(map.writes.front()));
  if (!rows || !isPermutation(*rows, std::ssize(*rows)) ||
      hasForeignEffects(loop) || !llvm::all_of(counters, [&](Value counter) {
        return map.followCounter(counter, *rows);
      }))
    return std::nullopt;
  Batcher batcher = map.getBatcher();
  for (auto [result, next] :
       llvm::zip(loop.getResults(), loop.getYieldedValues()))
    if (Operation *op = next.getDefiningOp();
        map.writes.contains(op) ? !map.counters.contains(op->getOperand(1))
                                : batcher.varies(next) || !result.use_empty())
      return std::nullopt;
  return !map.reads.empty() && batcher.canBatch() ? std::optional(map)
                                                  : std::nullopt;
}

void MapLoop::spread() {
  Batcher batcher = getBatcher();
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  int64_t trips = *getTripCount(loop) / ways;
  Type type = loop.getInductionVar().getType();
  loop.setLowerBound(buildNumber(b, type, 0));
  loop.setUpperBound(buildNumber(b, type, trips));
  loop.setStep(buildNumber(b, type, 1));
  auto inside =
      ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), loop.getBody());
  Value index = buildIndexTensor(
      inside,
      getValueOrCreateCastToIndexLike(inside, loop.getLoc(), b.getIndexType(),
                                      loop.getInductionVar()));
  auto splitRows = [&](Value table) {
    return rebuildReshape(
        b, table,
        stackShape(ways, stackShape(trips, getShape(table).drop_front())));
  };
  for (Operation *lookup : llvm::concat<Operation *const>(reads, writes)) {
    SmallVector<AffineMap> maps = getLookupMaps(lookup);
    maps = {maps[0].shiftDims(1).insertResult(b.getAffineDimExpr(0), 0),
            maps[1].shiftDims(1)};
    lookup->setAttr("maps", b.getAffineMapArrayAttr(maps));
    lookup->setOperand(1, index);
  }
  for (Operation *read : reads) {
    read->setOperand(0, splitRows(read->getOperand(0)));
    setResultShapes(read, stackShape(ways, getShape(read->getResult(0))));
  }
  batcher.run(ways);
  for (Operation *write : writes) {
    auto carried = cast<BlockArgument>(write->getOperand(0));
    OpOperand &init = *loop.getTiedLoopInit(carried);
    Value result = loop.getTiedLoopResult(carried);
    Shape shape(getShape(result));
    auto uses = llvm::to_vector(llvm::make_pointer_range(result.getUses()));
    init.set(splitRows(init.get()));
    for (Value value : {Value(carried), result, Value(write->getResult(0))})
      value.setType(init.get().getType());
    inside.setInsertionPoint(write);
    write->setOperand(2, batcher.getBatch(inside, write->getOperand(2), ways));
    for (OpOperand *use : uses) {
      ImplicitLocOpBuilder after(loop.getLoc(), use->getOwner());
      use->set(buildReshape(after, result, shape));
    }
  }
}

void spmd::spreadMapLoops(func::FuncOp function,
                          function_ref<int64_t(Value)> countWays) {
  SmallVector<MapLoop, 0> loops;
  function.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    std::optional<MapLoop> map = MapLoop::match(loop);
    if (!map)
      return WalkResult::advance();
    Operation *largest =
        *llvm::max_element(map->reads, [](Operation *a, Operation *b) {
          return getNumBytes(a->getOperand(0).getType()) <
                 getNumBytes(b->getOperand(0).getType());
        });
    map->ways =
        std::gcd(countWays(largest->getOperand(0)), *getTripCount(loop));
    if (map->ways == 1)
      return WalkResult::advance();
    loops.push_back(*map);
    return WalkResult::skip();
  });
  for (MapLoop &map : loops)
    map.spread();
  if (!loops.empty())
    simplify(function);
}
