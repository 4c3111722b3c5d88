//===- LoopNest.cpp - Tensors whose dimensions are loops ------------------===//

#include "LoopNest.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

Loops spmd::intersect(ArrayRef<int64_t> loops, ArrayRef<int64_t> others) {
  return llvm::filter_to_vector(
      loops, [&](int64_t loop) { return llvm::is_contained(others, loop); });
}

Loops spmd::subtract(ArrayRef<int64_t> loops, ArrayRef<int64_t> others) {
  return llvm::filter_to_vector(
      loops, [&](int64_t loop) { return !llvm::is_contained(others, loop); });
}

Loops spmd::join(ArrayRef<Loops> lists) {
  Loops all;
  for (const Loops &list : lists)
    all.append(subtract(list, all));
  return all;
}

Shape Indexed::findDims(ArrayRef<int64_t> some) const {
  return llvm::map_to_vector(some, [&](int64_t loop) -> int64_t {
    return llvm::find(loops, loop) - loops.begin();
  });
}

Shape LoopNest::getShape(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector(loops, [&](int64_t loop) { return sizes[loop]; });
}

Loops LoopNest::getLoops(AffineExpr expr) const {
  return llvm::filter_to_vector(
      llvm::seq<int64_t>(sizes.size()),
      [&](int64_t loop) { return sizes[loop] != 1 && usesLoop(expr, loop); });
}

Loops LoopNest::getLoops(AffineMap map) const {
  return join(llvm::map_to_vector(
      map.getResults(), [&](AffineExpr expr) { return getLoops(expr); }));
}

Indexed LoopNest::read(Value tensor, AffineMap map) {
  Shape counts, starts, steps;
  Loops loops;
  for (AffineExpr expr : map.getResults()) {
    std::optional<LinearIndex> index = LinearIndex::get(expr, sizes.size());
    Loops own = getLoops(expr);
    if (!index || own.size() > 1 || !intersect(own, loops).empty())
      return gather(tensor, map);
    counts.push_back(own.empty() ? 1 : sizes[own[0]]);
    starts.push_back(index->offset);
    steps.push_back(own.empty() ? 1 : index->coefficients[own[0]]);
    loops.append(own);
  }
  return {b.reshape(b.slice(tensor, counts, starts, steps), getShape(loops)),
          loops};
}

Indexed LoopNest::evaluate(AffineExpr expr) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return b.index(constant.getValue());
  if (auto loop = dyn_cast<AffineDimExpr>(expr))
    return iota(loop.getPosition());
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Indexed lhs = evaluate(binary.getLHS()), rhs = evaluate(binary.getRHS());
  return map({lhs, rhs}, [&](ValueRange x) {
    if (expr.getKind() == AffineExprKind::Add)
      return b.apply("add", x);
    if (expr.getKind() == AffineExprKind::Mul)
      return b.apply("multiply", x);
    Value top = x[0];
    if (expr.getKind() == AffineExprKind::CeilDiv)
      top = b.apply("add", b.apply("add", x), -1);
    // StableHLO's remainder has the sign of the dividend.
    Value rest = b.apply("remainder", {top, x[1]});
    rest = b.apply("remainder", {b.apply("add", {rest, x[1]}), x[1]});
    if (expr.getKind() == AffineExprKind::Mod)
      return rest;
    return b.apply("divide", {b.apply("subtract", {top, rest}), x[1]});
  });
}

Indexed LoopNest::gather(Value tensor, AffineMap map) {
  AffineExpr position = b.getAffineConstantExpr(0);
  for (auto [expr, size] : llvm::zip(map.getResults(), spmd::getShape(tensor)))
    position = position * size + expr;
  Indexed indices = evaluate(position);
  Value flat = b.reshape(tensor, llvm::product_of(spmd::getShape(tensor)));
  Attribute numbers =
      b.spell("gather<collapsed_slice_dims = [0], start_index_map = [0], "
              "index_vector_dim = " +
              Twine(indices.loops.size()) + ">");
  return {b.emit("gather", {flat, indices.tensor}, getShape(indices.loops),
                 tensor.getType(),
                 {{"dimension_numbers", numbers},
                  {"slice_sizes", b.getDenseI64ArrayAttr(1)}}),
          indices.loops};
}

Value LoopNest::write(const Indexed &value, AffineMap map,
                      ArrayRef<int64_t> shape) {
  return b.reshape(spread(value, getLoops(map)), shape);
}

Value LoopNest::spread(const Indexed &value, ArrayRef<int64_t> loops) {
  Loops own = intersect(loops, value.loops);
  return b.broadcast(b.transpose(value.tensor, value.findDims(own)),
                     getShape(loops), Indexed({}, Loops(loops)).findDims(own));
}

Loops LoopNest::unite(ArrayRef<Indexed> values) const {
  Loops all = join(llvm::map_to_vector(
      values, [](const Indexed &value) { return value.loops; }));
  for (const Indexed &value : values)
    if (value.loops.size() == all.size())
      return value.loops;
  llvm::sort(all);
  return all;
}

Indexed LoopNest::iota(int64_t loop) {
  if (sizes[loop] == 1)
    return b.index(0);
  return {b.iota(sizes[loop], 0), {loop}};
}

Indexed LoopNest::map(ArrayRef<Indexed> operands,
                      function_ref<Value(ValueRange)> compute) {
  Loops loops = unite(operands);
  Value result =
      compute(llvm::map_to_vector(operands, [&](const Indexed &operand) {
        return operand.loops.empty() ? operand.tensor : spread(operand, loops);
      }));
  return {result, getRank(result) == 0 ? Loops() : loops};
}

Indexed LoopNest::apply(StringRef name, ArrayRef<Indexed> operands) {
  return map(operands, [&](ValueRange x) { return b.apply(name, x); });
}

Indexed LoopNest::compare(StringRef direction, const Indexed &lhs,
                          const Indexed &rhs) {
  return map({lhs, rhs},
             [&](ValueRange x) { return b.compare(direction, x[0], x[1]); });
}

Indexed LoopNest::reduce(const Indexed &value, ArrayRef<int64_t> given,
                         Combiner combiner) {
  Loops loops = llvm::filter_to_vector(
      given, [&](int64_t loop) { return sizes[loop] != 1; });
  Loops all = join({value.loops, loops});
  Indexed whole(spread(value, all), all);
  return {
      b.reduce(whole.tensor, whole.findDims(intersect(all, loops)), combiner),
      subtract(all, loops)};
}

NamedAttribute LoopNest::getPrecision(bool isFull) {
  Attribute level = b.spell(isFull ? "precision HIGHEST" : "precision DEFAULT");
  return {"precision_config", b.getArrayAttr({level, level})};
}

Indexed LoopNest::dot(Indexed lhs, Indexed rhs, ArrayRef<int64_t> kept,
                      Type type, bool needsFullPrecision) {
  // A product cannot sum over a loop that only one side has.
  Loops summed = subtract(join({lhs.loops, rhs.loops}), kept);
  if (intersect(summed, lhs.loops) != intersect(summed, rhs.loops)) {
    Loops left = subtract(summed, rhs.loops),
          right = subtract(summed, lhs.loops);
    lhs = reduce(convert(lhs, type), left);
    rhs = reduce(convert(rhs, type), right);
    summed = intersect(summed, intersect(lhs.loops, rhs.loops));
  }
  if (summed.empty())
    return apply("multiply", {convert(lhs, type), convert(rhs, type)});

  // The result has the batch, and then the other loops of each side.
  Loops shared = intersect(lhs.loops, rhs.loops);
  Loops batch = intersect(kept, shared), free = subtract(kept, shared);
  if (!free.empty() && rhs.has(free.front()))
    std::swap(lhs, rhs);
  Loops loops = join({batch, subtract(join({lhs.loops, rhs.loops}), summed)});
  Attribute numbers = b.spell(llvm::formatv(
      "dot<lhs_batching_dimensions = {}, rhs_batching_dimensions = {}, "
      "lhs_contracting_dimensions = {}, rhs_contracting_dimensions = {}>",
      spellList(lhs.findDims(batch)), spellList(rhs.findDims(batch)),
      spellList(lhs.findDims(summed)), spellList(rhs.findDims(summed))));
  return {b.emit("dot_general", {lhs.tensor, rhs.tensor}, getShape(loops), type,
                 {{"dot_dimension_numbers", numbers},
                  getPrecision(needsFullPrecision)}),
          loops};
}
