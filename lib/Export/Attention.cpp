//===- Attention.cpp - Attention as a loop over tiles ---------------------===//
//
// One loop runs over a table of the tiles of queries and keys that the band
// reaches. The forward pass keeps a running maximum and sum for each query, and
// the backward pass computes each tile's scores again from those.
//
//===----------------------------------------------------------------------===//

#include "Cudnn.h"

#include <map>

using namespace mlir;
using namespace mlir::spmd;
using enum Attention::Role;

/// The scores of one tile take no more, unless its sides would then be shorter
/// than the least.
static constexpr int64_t kMaxTileBytes = 128 << 20, kLeastSide = 128;
/// Under a band, a side is cut into this many parts, unless a part would then
/// keep a GPU busy for less than its launch takes.
static constexpr int64_t kPartsUnderBand = 4, kLeastSideUnderBand = 256;

namespace {
/// The queries or the keys, and how they are cut.
struct Side {
  int64_t getNumTiles() const { return llvm::divideCeil(size, tile); }
  int64_t getStart(int64_t device) const {
    if (!positions)
      return 0;
    return positions.getStart() +
           positions.getStride() *
               llvm::mod(axes.getCoordinate(device) + positions.getShift(),
                         axes.getSize());
  }

  Attention::Loop loop;
  PositionsAttr positions;
  Axes axes;
  /// Of the whole sequence, of this device's part, and of a tile.
  int64_t length, size, tile;
  /// For each device, the position of index 0.
  Shape starts;
};

class TiledAttention {
public:
  TiledAttention(Exporter &exporter, const Attention &attention);
  SmallVector<Value> run();

private:
  /// Whether a tile outside the band changes no result.
  bool canSkipTiles() const;
  void chooseTiles();
  /// The tiles that `device` needs, numbered in row-major order.
  Shape listTiles(int64_t device) const;
  /// Sets the members that describe one tile.
  void enter(Value number);
  /// Whether each index of a side from `first` on is no padding, if any is.
  std::optional<Indexed> findReal(LoopNest &over, const Side &side,
                                  Indexed &positions, Value first);

  SmallVector<Value> getStarts(unsigned role) const;
  Shape getTileShape(unsigned role) const;
  Indexed read(unsigned role, Value whole);
  /// A tile of an operand, with zeros for padding, which may hold anything.
  Indexed readOperand(unsigned role);
  Value update(unsigned role, Value whole, const Indexed &tile);
  Indexed keepIf(LoopNest &over, const std::optional<Indexed> &condition,
                 const Indexed &value, double otherwise);
  Indexed multiply(const Indexed &lhs, const Indexed &rhs, unsigned role);
  Indexed dotOverDepth(const Indexed &lhs, const Indexed &rhs);
  Indexed scale(const Indexed &value, double factor);
  /// Sets `allowed` and `capped` on the way.
  Indexed computeScores();
  Indexed exponentiate(const Indexed &scores, const Indexed &maximum);
  SmallVector<Value> stepForward(ValueRange state);
  SmallVector<Value> stepBackward(ValueRange state, Value means);

  Exporter &exporter;
  HloBuilder &b;
  const Attention &attention;
  FloatType type;
  LoopNest whole;
  std::array<Side, 2> sides;
  bool skipsTiles;

  // Of the tile in hand.
  std::optional<LoopNest> nest;
  std::array<Value, 2> firsts;
  std::array<Indexed, 2> positions;
  std::array<std::optional<Indexed>, 2> isReal;
  std::optional<Indexed> allowed;
  Indexed capped;
  /// Whether some devices have fewer tiles, and so run idle steps.
  bool hasIdleSteps = false;
};
} // namespace

TiledAttention::TiledAttention(Exporter &exporter, const Attention &attention)
    : exporter(exporter), b(exporter.b), attention(attention),
      type(attention.getAccumulatorType()), whole(b, attention.getLoopSizes()),
      sides{{{Attention::Queries, attention.queries},
             {Attention::Keys, attention.keys}}} {
  for (Side &side : sides) {
    side.length = side.tile = side.size =
        whole.sizes[attention.getLoop(side.loop)];
    if (side.positions) {
      side.axes = exporter.mesh.resolve(side.positions.getAxes());
      side.length = side.positions.getLength();
    }
    for (int64_t device : llvm::seq(exporter.mesh.getNumDevices()))
      side.starts.push_back(side.getStart(device));
  }
  skipsTiles = canSkipTiles();
  chooseTiles();
}

bool TiledAttention::canSkipTiles() const {
  // Under a finite fill, a query that is allowed no key attends to all alike.
  bool mayAllowNothing =
      llvm::any_of(llvm::seq<unsigned>(Bias, attention.tensors.size()),
                   [&](unsigned role) { return attention.has(role); }) ||
      attention.minDistance > 0 ||
      attention.maxDistance <
          std::max<int64_t>(sides[0].length - sides[1].length, 0) ||
      attention.minDistance > attention.maxDistance;
  return attention.hasBand() &&
         (std::isinf(attention.fill) || !mayAllowNothing);
}

void TiledAttention::chooseTiles() {
  double bytesOfPair =
      getByteWidth(type) *
      llvm::product_of(
          ArrayRef(whole.sizes).drop_back(Attention::NumInnerLoops), 1.0);
  std::array<int64_t, 2> parts{1, 1};
  auto halve = [&](unsigned i) {
    sides[i].tile = llvm::divideCeil(sides[i].size, parts[i] *= 2);
  };
  for (unsigned i : {0, 1})
    while (skipsTiles && parts[i] < kPartsUnderBand &&
           sides[i].tile >= 2 * kLeastSideUnderBand)
      halve(i);
  while (bytesOfPair * sides[0].tile * sides[1].tile > kMaxTileBytes &&
         std::max(sides[0].tile, sides[1].tile) >= 2 * kLeastSide)
    halve(sides[1].tile > sides[0].tile);
  Shape sizes = whole.sizes;
  for (const Side &side : sides)
    sizes[attention.getLoop(side.loop)] = side.tile;
  nest.emplace(b, sizes);
}

Shape TiledAttention::listTiles(int64_t device) const {
  auto getSpan = [&](const Side &side, int64_t tile) {
    int64_t first = side.starts[device] + tile * side.tile;
    return std::pair(first, first + side.tile - 1);
  };
  Shape tiles;
  for (int64_t i : llvm::seq(sides[0].getNumTiles()))
    for (int64_t j : llvm::seq(sides[1].getNumTiles())) {
      auto [firstQuery, lastQuery] = getSpan(sides[0], i);
      auto [firstKey, lastKey] = getSpan(sides[1], j);
      if (!skipsTiles || (lastQuery - firstKey >= attention.minDistance &&
                          firstQuery - lastKey <= attention.maxDistance))
        tiles.push_back(i * sides[1].getNumTiles() + j);
    }
  return tiles;
}

std::optional<Indexed> TiledAttention::findReal(LoopNest &over,
                                                const Side &side,
                                                Indexed &positions,
                                                Value first) {
  positions = over.apply(
      "add", {over.iota(attention.getLoop(side.loop)),
              b.apply("add", {first, exporter.lookUp(side.starts)})});
  if (*llvm::min_element(side.starts) >= 0 &&
      *llvm::max_element(side.starts) + side.size <= side.length)
    return std::nullopt;
  return over.apply("and",
                    {over.compare("GE", positions, b.index(0)),
                     over.compare("LT", positions, b.index(side.length))});
}

static void require(LoopNest &nest, std::optional<Indexed> &all,
                    const std::optional<Indexed> &condition) {
  if (condition)
    all = all ? nest.apply("and", {*all, *condition}) : condition;
}

void TiledAttention::enter(Value number) {
  int64_t columns = sides[1].getNumTiles();
  Value tiles[] = {b.apply("divide", number, columns),
                   b.apply("remainder", number, columns)};
  for (auto [i, side] : llvm::enumerate(sides)) {
    // The last tile starts early enough to fit, and ignores what it repeats.
    // That makes all of a tile past the last one padding.
    Value own = b.apply("multiply", tiles[i], side.tile);
    firsts[i] = b.apply("minimum", own, side.size - side.tile);
    isReal[i] = findReal(*nest, side, positions[i], firsts[i]);
    if (side.size % side.tile != 0 || (i == 0 && hasIdleSteps))
      require(*nest, isReal[i],
              nest->compare("GE", nest->iota(attention.getLoop(side.loop)),
                            b.apply("subtract", {own, firsts[i]})));
  }
}

SmallVector<Value> TiledAttention::getStarts(unsigned role) const {
  SmallVector<Value> starts(attention.tensors[role].map.getNumResults());
  for (auto [side, first] : llvm::zip(sides, firsts))
    if (std::optional<unsigned> dim = attention.findDim(role, side.loop))
      starts[*dim] = first;
  return starts;
}

Shape TiledAttention::getTileShape(unsigned role) const {
  Shape shape(getShape(attention.tensors[role].value));
  for (const Side &side : sides)
    if (std::optional<unsigned> dim = attention.findDim(role, side.loop))
      shape[*dim] = side.tile;
  return shape;
}

Indexed TiledAttention::read(unsigned role, Value tensor) {
  return nest->read(b.dynamicSlice(tensor, getStarts(role), getTileShape(role)),
                    attention.tensors[role].map);
}

Indexed TiledAttention::readOperand(unsigned role) {
  Indexed tile = read(role, exporter.get(attention.tensors[role].value));
  for (auto [side, condition] : llvm::zip(sides, isReal))
    if (role < Bias && attention.findDim(role, side.loop))
      tile = keepIf(*nest, condition, tile, 0);
  return tile;
}

Value TiledAttention::update(unsigned role, Value tensor, const Indexed &tile) {
  return b.dynamicUpdateSlice(
      tensor,
      nest->write(tile, attention.tensors[role].map, getTileShape(role)),
      getStarts(role));
}

Indexed TiledAttention::keepIf(LoopNest &over,
                               const std::optional<Indexed> &condition,
                               const Indexed &value, double otherwise) {
  if (!condition)
    return value;
  return over.apply(
      "select", {*condition, value, b.real(value.tensor.getType(), otherwise)});
}

Indexed TiledAttention::multiply(const Indexed &lhs, const Indexed &rhs,
                                 unsigned role) {
  return nest->dot(nest->convert(lhs, rhs.tensor.getType()), rhs,
                   nest->getLoops(attention.tensors[role].map), type,
                   attention.needsFullPrecision);
}

/// A tensor over all the loops but those of the depths.
Indexed TiledAttention::dotOverDepth(const Indexed &lhs, const Indexed &rhs) {
  Loops pairs = nest->getLoops(
      b.getMultiDimIdentityMap(attention.getLoop(Attention::Depth)));
  Indexed product =
      nest->dot(lhs, rhs, pairs, type, attention.needsFullPrecision);
  Loops loops = join({product.loops, pairs});
  return {nest->spread(product, loops), loops};
}

Indexed TiledAttention::scale(const Indexed &value, double factor) {
  return {b.apply("multiply", {value.tensor, b.real(type, factor)}),
          value.loops};
}

Indexed TiledAttention::computeScores() {
  Indexed scores = scale(dotOverDepth(readOperand(Query), readOperand(Key)),
                         attention.scale);
  if (attention.cap != 0) {
    capped = nest->apply("tanh", scale(scores, 1 / attention.cap));
    scores = scale(capped, attention.cap);
  }
  if (attention.has(Bias))
    scores =
        nest->apply("add", {scores, nest->convert(readOperand(Bias), type)});

  allowed.reset();
  Indexed distance = nest->apply("subtract", positions);
  if (attention.minDistance > -Attention::kFar)
    require(*nest, allowed,
            nest->compare("GE", distance, b.index(attention.minDistance)));
  if (attention.maxDistance < Attention::kFar)
    require(*nest, allowed,
            nest->compare("LE", distance, b.index(attention.maxDistance)));
  if (attention.has(QuerySegments))
    require(*nest, allowed,
            nest->compare("EQ", readOperand(QuerySegments),
                          readOperand(KeySegments)));
  for (unsigned role : llvm::seq<unsigned>(FirstMask, attention.tensors.size()))
    require(*nest, allowed, readOperand(role));
  scores = keepIf(*nest, allowed, scores, attention.fill);
  for (const std::optional<Indexed> &condition : isReal) {
    scores = keepIf(*nest, condition, scores, -INFINITY);
    require(*nest, allowed, condition);
  }
  return scores;
}

/// A score of minus infinity weighs nothing, whatever the maximum is.
Indexed TiledAttention::exponentiate(const Indexed &scores,
                                     const Indexed &maximum) {
  return keepIf(
      *nest, nest->compare("NE", scores, b.real(type, -INFINITY)),
      nest->apply("exponential", nest->apply("subtract", {scores, maximum})),
      0);
}

/// The state is the output before its division, the maximum and the sum.
SmallVector<Value> TiledAttention::stepForward(ValueRange state) {
  Indexed scores = computeScores(), before = read(Maximum, state[1]);
  int64_t keys = attention.getLoop(Attention::Keys);
  Indexed maximum = nest->apply(
      "maximum", {nest->reduce(scores, keys, Combiner::Max), before});
  Indexed powers = exponentiate(scores, maximum),
          decay = exponentiate(before, maximum);
  auto add = [&](unsigned role, Value total, const Indexed &term) {
    Indexed old = nest->apply("multiply", {read(role, total), decay});
    return update(role, total, nest->apply("add", {old, term}));
  };
  return {add(Output, state[0],
              multiply(powers, readOperand(Attention::Values), Output)),
          update(Maximum, state[1], maximum),
          add(Sum, state[2], nest->reduce(powers, keys))};
}

/// The state is the gradients so far, before their scaling.
SmallVector<Value> TiledAttention::stepBackward(ValueRange state, Value means) {
  Indexed scores = computeScores(), gradient = readOperand(OutputGradient);
  Indexed powers = exponentiate(
      scores, read(Maximum, exporter.get(attention.tensors[Maximum].value)));
  Indexed weights = keepIf(
      *nest, isReal[0], nest->apply("divide", {powers, readOperand(Sum)}), 0);
  Indexed ofWeights = dotOverDepth(gradient, readOperand(Attention::Values));
  Indexed ofScores =
      keepIf(*nest, allowed,
             nest->apply("multiply",
                         {weights, nest->apply("subtract",
                                               {ofWeights, read(Sum, means)})}),
             0);
  Indexed ofProducts = ofScores;
  if (attention.cap != 0)
    ofProducts = nest->apply(
        "multiply",
        {ofScores,
         nest->apply("subtract", {b.real(type, 1),
                                  nest->apply("multiply", {capped, capped})})});

  SmallVector<Indexed> terms{
      multiply(ofProducts, readOperand(Key), QueryGradient),
      multiply(ofProducts, readOperand(Query), KeyGradient),
      multiply(weights, gradient, ValueGradient)};
  if (attention.has(BiasGradient))
    terms.push_back(nest->reduce(
        ofScores,
        subtract(ofScores.loops,
                 nest->getLoops(attention.tensors[BiasGradient].map))));
  SmallVector<Value> next;
  for (auto [role, total, term] :
       llvm::zip(attention.getResultRoles(), state, terms))
    next.push_back(
        update(role, total, nest->apply("add", {read(role, total), term})));
  return next;
}

SmallVector<Value> TiledAttention::run() {
  // Devices whose queries and keys are equally far apart need the same tiles.
  std::map<int64_t, int64_t> rowOfDistance;
  SmallVector<Shape> lists;
  Shape rows;
  size_t count = 0;
  for (int64_t device : llvm::seq(exporter.mesh.getNumDevices())) {
    auto [row, isNew] = rowOfDistance.try_emplace(
        skipsTiles ? sides[0].starts[device] - sides[1].starts[device] : 0,
        lists.size());
    if (isNew)
      count = std::max(count, lists.emplace_back(listTiles(device)).size());
    rows.push_back(row->second);
  }
  Shape table;
  for (Shape &list : lists) {
    hasIdleSteps |= list.size() < count;
    list.resize(count, sides[0].getNumTiles() * sides[1].getNumTiles());
    table.append(list);
  }

  auto readWhole = [&](unsigned role, Value tensor) {
    return whole.read(tensor, attention.tensors[role].map);
  };
  auto writeWhole = [&](unsigned role, const Indexed &value) {
    auto [original, map] = attention.tensors[role];
    return whole.write(value, map, getShape(original));
  };
  SmallVector<unsigned> roles = attention.getResultRoles();
  // With a finite fill, a key of that score and of no value stands for those in
  // the tiles that are skipped.
  bool hasStandIn = skipsTiles && std::isfinite(attention.fill);
  SmallVector<Value> state = llvm::map_to_vector(roles, [&](unsigned role) {
    double start = role == Maximum ? (hasStandIn ? attention.fill : -INFINITY)
                                   : role == Sum && hasStandIn;
    return writeWhole(role, b.real(type, start));
  });
  Value means;
  if (attention.isGradient()) {
    auto widen = [&](unsigned role) {
      return whole.convert(
          readWhole(role, exporter.get(attention.tensors[role].value)), type);
    };
    means = writeWhole(
        Sum, whole.reduce(whole.apply("multiply",
                                      {widen(Output), widen(OutputGradient)}),
                          attention.getLoop(Attention::ValueDepth)));
  }
  state = b.repeat(count, state, [&](ValueRange x) {
    Value entry = b.apply(
        "add", {b.apply("multiply", exporter.lookUp(rows), count), x[0]});
    enter(b.reshape(
        b.dynamicSlice(b.constant(b.getI64TensorAttr(table)), entry, 1), {}));
    return means ? stepBackward(x.drop_front(), means)
                 : stepForward(x.drop_front());
  });

  SmallVector<Value> results;
  for (auto [role, total] : llvm::zip(roles, state)) {
    Indexed result = readWhole(role, total), unused;
    if (role == Output)
      result = whole.apply("divide", {result, readWhole(Sum, state[2])});
    else if (role == QueryGradient || role == KeyGradient)
      result = scale(result, attention.scale);
    if (!means)
      result = keepIf(whole, findReal(whole, sides[0], unused, b.index(0)),
                      result, 0);
    results.push_back(writeWhole(
        role, whole.convert(result, attention.tensors[role].value.getType())));
  }
  return results;
}

SmallVector<Value> spmd::exportAttention(Exporter &exporter, AttentionOp op) {
  Attention attention(op);
  if (exporter.options.cudnn)
    if (std::optional<SmallVector<Value>> results =
            callCudnn(exporter, attention))
      return *results;
  return TiledAttention(exporter, attention).run();
}
