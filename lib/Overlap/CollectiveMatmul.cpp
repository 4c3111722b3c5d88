//===- CollectiveMatmul.cpp - Tiling products with their collectives ----===//
//
// A product is cut along one loop, and the cut is carried through the gather or
// exchange that makes an operand, and the collective that takes the result:
//
//   y = gather(x) @ w   becomes   y = concat(gather(x0) @ w, gather(x1) @ w)
//
// Cutting the summed loop gives SUMMA: each piece of both operands is gathered,
// multiplied into the sum, and dropped.
//
// Where a collective splits or joins the very dimension that is cut, a piece is
// the same part of each member's block.
//
//===----------------------------------------------------------------------===//

#include "Rewrites.h"
#include "Spmd/Rules/Storage.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::spmd;
using linalg::GenericOp;

/// With this many, seven eighths of the transfer are hidden already.
static constexpr int64_t kMostPieces = 8;

namespace {
/// A dimension, seen as `blocks` equal blocks, each of which is cut.
struct Cut {
  int64_t dim, blocks = 1;
};

/// A collective beside a product, and how its far side is cut.
struct Neighbour {
  Operation *op = nullptr;
  int64_t farBlocks = 1;
};

/// One way to cut a product.
struct Tiling {
  unsigned loop;
  int64_t blocks, count;
  /// Of the two operands, and of the result.
  std::array<Neighbour, 3> neighbours = {};
  double gain = 0;
};

class ProductTiler {
public:
  ProductTiler(GenericOp product, const Mesh &mesh, const Cluster &cluster,
               CallDescriber &calls)
      : product(product), mesh(mesh), cluster(cluster), calls(calls),
        maps(product.getIndexingMapsArray()), sizes(getLoopSizes(product)),
        b(product.getLoc(), product) {}

  /// The collective that makes operand 0 or 1, or that alone takes the result.
  Operation *getNeighbour(unsigned side) const;
  std::optional<Tiling> choose() const;
  void apply(const Tiling &tiling);

private:
  std::optional<int64_t> getDim(unsigned side, unsigned loop) const {
    return maps[side].getResultPosition(
        getAffineDimExpr(loop, maps[side].getContext()));
  }
  /// Into how many blocks `op` divides `dim` of its operand and of its result.
  std::optional<std::pair<int64_t, int64_t>> getBlocks(Operation *op,
                                                       int64_t dim) const;
  void price(Tiling &tiling) const;

  Value take(Value tensor, Cut cut, int64_t piece, int64_t count);
  Value join(ValueRange pieces, Cut cut);
  /// A copy of `collective` for `operand`, which is one of `count` pieces.
  Value communicate(Operation *collective, Value operand, int64_t dim,
                    int64_t count);
  Value multiply(Value lhs, Value rhs, Value init);

  GenericOp product;
  const Mesh &mesh;
  const Cluster &cluster;
  CallDescriber &calls;
  SmallVector<AffineMap> maps;
  Shape sizes;
  ImplicitLocOpBuilder b;
};
} // namespace

static Value getSource(Operation *collective) {
  return collective->getOperands().back();
}

Operation *ProductTiler::getNeighbour(unsigned side) const {
  Operation *op = side < 2 ? product->getOperand(side).getDefiningOp()
                  : product->hasOneUse() ? *product->user_begin()
                                         : nullptr;
  if (!op || op->getBlock() != product->getBlock() ||
      !isa<CollectiveOpInterface>(op) ||
      isa<CollectivePermuteOp, RaggedAllToAllOp>(op) ||
      calls.getGroup(op).empty())
    return nullptr;
  if (isa<AllToAllOp>(op) && op->getNumOperands() != 2)
    return nullptr;
  if (side == 2)
    return getSource(op) == product->getResult(0) ? op : nullptr;
  // Its pieces will be made here, so no other user may come earlier.
  bool isFirstUser = llvm::all_of(op->getUses(), [&](OpOperand &use) {
    return &use == &product->getOpOperand(side) ||
           product->isBeforeInBlock(
               op->getBlock()->findAncestorOpInBlock(*use.getOwner()));
  });
  return isFirstUser ? op : nullptr;
}

std::optional<std::pair<int64_t, int64_t>>
ProductTiler::getBlocks(Operation *op, int64_t dim) const {
  int64_t in = getShape(getSource(op))[dim],
          out = getShape(op->getResult(0))[dim];
  if (auto exchange = dyn_cast<ExchangeOpInterface>(op)) {
    Route route = Exchange::get(exchange, mesh).sources.front().routes[dim];
    bool isPlain = route.fromStart == 0 && route.toStart == 0 &&
                   route.fromStep == 1 && route.toStep == 1 &&
                   route.advance == 0 &&
                   route.count == in * route.from.getSize() &&
                   route.count == out * route.to.getSize();
    // Pieces do not carry the elements of `dest` that nothing reaches.
    if (!isPlain || !isUndefined(exchange.getDest()) ||
        !(route.from.empty() || route.to.empty() || route.from == route.to))
      return std::nullopt;
  }
  return std::pair(in / std::min(in, out), out / std::min(in, out));
}

void ProductTiler::price(Tiling &tiling) const {
  Type type = getElementTypeOrSelf(product->getOperand(0));
  auto getCopySeconds = [&](Value tensor) {
    return cluster.getComputeSeconds(0, type,
                                     2.0 * getNumBytes(tensor.getType()));
  };
  double transfer = 0, overhead = 0, count = tiling.count;
  Value result = product->getResult(0);
  for (auto [side, neighbour] : llvm::enumerate(tiling.neighbours)) {
    if (!neighbour.op) {
      // A piece of every block is no matrix, and has to be packed.
      if (side < 2 && tiling.blocks > 1 && getDim(side, tiling.loop))
        overhead += getCopySeconds(product->getOperand(side));
      continue;
    }
    Call call = calls.describe(neighbour.op).front().call;
    double whole = cluster.getSeconds(call);
    call.bytes /= tiling.count;
    transfer += whole;
    overhead += count * cluster.getSeconds(call) - whole;
    if (side == 2)
      result = neighbour.op->getResult(0);
    else if (!neighbour.op->hasOneUse())
      overhead += getCopySeconds(neighbour.op->getResult(0));
  }

  // Each piece reads again whatever the loop does not index.
  double flops = 2.0 * llvm::product_of(sizes), bytes = 0, piecewise = 0;
  for (auto [side, operand] : llvm::enumerate(product->getOperands())) {
    bytes += getNumBytes(operand.getType());
    piecewise += getNumBytes(operand.getType()) *
                 (getDim(side, tiling.loop) ? 1 : (side == 2 ? 2 : 1) * count);
  }
  double compute = cluster.getComputeSeconds(flops, type, bytes);
  overhead += cluster.getComputeSeconds(flops, type, piecewise) - compute +
              getCopySeconds(result);
  tiling.gain = std::min(transfer, compute) * (1 - 1 / count) - overhead;
}

std::optional<Tiling> ProductTiler::choose() const {
  std::optional<Tiling> best;
  for (unsigned loop : llvm::seq<unsigned>(sizes.size())) {
    // The blocks on the near and far side of each neighbour that can be cut.
    std::array<std::optional<std::pair<int64_t, int64_t>>, 3> blocks;
    for (unsigned side : {0, 1, 2})
      if (Operation *op = getNeighbour(side); op && getDim(side, loop))
        if ((blocks[side] = getBlocks(op, *getDim(side, loop))) && side < 2)
          std::swap(blocks[side]->first, blocks[side]->second);
    for (const auto &leader : blocks) {
      if (!leader)
        continue;
      Tiling tiling{loop, leader->first};
      for (auto [side, own] : llvm::enumerate(blocks))
        if (own && (own->first == tiling.blocks || own->first == own->second))
          tiling.neighbours[side] = {getNeighbour(side),
                                     own->first == own->second ? tiling.blocks
                                                               : own->second};
      int64_t block = sizes[loop] / tiling.blocks;
      for (tiling.count = 2; tiling.count <= kMostPieces; ++tiling.count) {
        if (block % tiling.count != 0)
          continue;
        price(tiling);
        if (tiling.gain > (best ? best->gain : 0))
          best = tiling;
      }
    }
  }
  return best;
}

/// `shape`, with `cut.dim` as a dimension of blocks and one within them.
static Shape getBlockShape(ArrayRef<int64_t> shape, Cut cut) {
  Shape blocked(shape);
  blocked[cut.dim] /= cut.blocks;
  if (cut.blocks > 1)
    blocked.insert(blocked.begin() + cut.dim, cut.blocks);
  return blocked;
}

Value ProductTiler::take(Value tensor, Cut cut, int64_t piece, int64_t count) {
  Shape blocked = getBlockShape(getShape(tensor), cut), starts(blocked.size());
  Shape shape(getShape(tensor));
  shape[cut.dim] /= count;
  if (TypedAttr splat = getSplatValue(tensor))
    return buildSplat(b, shape, splat);
  Value whole = buildReshape(b, tensor, blocked);
  int64_t inner = cut.dim + (cut.blocks > 1);
  starts[inner] = piece * (blocked[inner] /= count);
  return buildReshape(b, buildExtractSlice(b, whole, blocked, starts), shape);
}

Value ProductTiler::join(ValueRange pieces, Cut cut) {
  Shape shape(getShape(pieces.front()));
  auto blocked = llvm::map_to_vector(pieces, [&](Value piece) {
    return buildReshape(b, piece, getBlockShape(shape, cut));
  });
  shape[cut.dim] *= pieces.size();
  return buildReshape(
      b, tensor::ConcatOp::create(b, cut.dim + (cut.blocks > 1), blocked),
      shape);
}

Value ProductTiler::communicate(Operation *collective, Value operand,
                                int64_t dim, int64_t count) {
  Shape shape(getShape(collective->getResult(0)));
  shape[dim] /= count;
  Type type = getElementTypeOrSelf(operand);
  auto exchange = dyn_cast<AllToAllOp>(collective);
  Value dest = exchange ? buildEmpty(b, shape, type) : nullptr;
  Operation *copy = b.clone(*collective);
  copy->removeAttr(kIdAttr);
  copy->getOpOperands().back().set(operand);
  copy->getResult(0).setType(RankedTensorType::get(shape, type));
  if (exchange) {
    Exchange smaller = Exchange::get(exchange, mesh);
    smaller.sources.front().routes[dim].count /= count;
    copy->setOperand(0, dest);
    cast<AllToAllOp>(copy).setRoutesAttr(smaller.getRoutesAttr(mesh));
  }
  return copy->getResult(0);
}

Value ProductTiler::multiply(Value lhs, Value rhs, Value init) {
  Type type = getElementTypeOrSelf(init);
  if (type == getElementTypeOrSelf(product->getResult(0))) {
    Operation *copy = b.clone(*product);
    copy->removeAttr(kIdAttr);
    copy->setOperands({lhs, rhs, init});
    copy->getResult(0).setType(init.getType());
    return copy->getResult(0);
  }
  return buildGeneric(
             b, sizes.size(), {{lhs, maps[0]}, {rhs, maps[1]}},
             {{init, maps[2]}},
             [&](ImplicitLocOpBuilder &b, ValueRange x) -> SmallVector<Value> {
               Value left = arith::ExtFOp::create(b, type, x[0]);
               Value term = arith::MulFOp::create(
                   b, left, arith::ExtFOp::create(b, type, x[1]));
               return {arith::AddFOp::create(b, x[2], term)};
             })
      .getResult(0);
}

void ProductTiler::apply(const Tiling &tiling) {
  auto [loop, blocks, count, neighbours, gain] = tiling;
  std::optional<int64_t> resultDim = getDim(2, loop);
  Type type = getElementTypeOrSelf(product->getResult(0));
  // Narrow floats round once, and not after each piece.
  Value sum = product->getOperand(2);
  if (!resultDim && (type.isF16() || type.isBF16()))
    sum = buildFloatCast(b, sum, b.getF32Type());

  std::array<SmallVector<Value>, 3> pieces;
  for (int64_t i = 0; i < count; ++i) {
    for (unsigned side : {0, 1}) {
      Value operand = product->getOperand(side);
      auto [op, farBlocks] = neighbours[side];
      if (std::optional<int64_t> dim = getDim(side, loop))
        operand = op ? communicate(
                           op, take(getSource(op), {*dim, farBlocks}, i, count),
                           *dim, count)
                     : take(operand, {*dim, blocks}, i, count);
      pieces[side].push_back(operand);
    }
    if (!resultDim) {
      sum = multiply(pieces[0][i], pieces[1][i], sum);
      continue;
    }
    Value piece = multiply(pieces[0][i], pieces[1][i],
                           take(sum, {*resultDim, blocks}, i, count));
    pieces[2].push_back(neighbours[2].op ? communicate(neighbours[2].op, piece,
                                                       *resultDim, count)
                                         : piece);
  }

  Operation *last =
      neighbours[2].op ? neighbours[2].op : product.getOperation();
  last->getResult(0).replaceAllUsesWith(
      resultDim ? join(pieces[2],
                       {*resultDim,
                        neighbours[2].op ? neighbours[2].farBlocks : blocks})
                : buildFloatCast(b, sum, type));
  if (neighbours[2].op)
    last->erase();
  product->dropAllReferences();
  for (unsigned side : {0, 1}) {
    Operation *op = neighbours[side].op;
    if (op && !op->use_empty())
      op->getResult(0).replaceAllUsesWith(
          join(pieces[side], {*getDim(side, loop), blocks}));
    if (op)
      op->erase();
  }
  product.erase();
}

bool spmd::formCollectiveMatmuls(func::FuncOp function, const Mesh &mesh,
                                 const Cluster &cluster,
                                 function_ref<bool(Operation *)> isExposed) {
  SmallVector<GenericOp> products;
  DenseSet<Operation *> exposed;
  walkProgram(function.front(), [&](Operation *op) {
    if (isa<CollectiveOpInterface>(op) && isExposed(op))
      exposed.insert(op);
    auto generic = dyn_cast<GenericOp>(op);
    if (generic && isContraction(generic) &&
        llvm::product_of(getLoopSizes(generic)) != 0 &&
        llvm::all_of(generic.getIndexingMapsArray(), [](AffineMap map) {
          return map.isProjectedPermutation();
        }))
      products.push_back(generic);
  });
  CallDescriber calls(mesh);
  bool hasCut = false;
  for (GenericOp product : products) {
    ProductTiler tiler(product, mesh, cluster, calls);
    std::optional<Tiling> tiling = tiler.choose();
    if (!tiling ||
        llvm::none_of(tiling->neighbours, [&](const Neighbour &neighbour) {
          return exposed.contains(neighbour.op);
        }))
      continue;
    for (const Neighbour &neighbour : tiling->neighbours)
      exposed.erase(neighbour.op);
    tiler.apply(*tiling);
    hasCut = true;
  }
  if (hasCut)
    Fusion(function.front()).record();
  return hasCut;
}
