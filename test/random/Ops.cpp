//===- Ops.cpp - Choose ops, and nest them in loops and branches ----------===//

#include "Ops.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::generator;

static constexpr int kMaxDepth = 2;
static constexpr int64_t kMaxTrips = 3;

/// How large a value that leaves a region may be.
static double getRegionBound(const Tensor &tensor) {
  return getLimit(tensor.dtype) / 16;
}

/// Ends a region with a value like `model`, from those that it made.
static Tensor writeYielded(Writer &w, const Tensor &model) {
  return w.limit(w.conform(w.pick(), model), getRegionBound(model));
}

static Tensors writeLoop(Writer &w) {
  if (w.getDepth() == kMaxDepth)
    return {};
  TensorSpec scalar{DType::I32};
  Tensor end = w.random.chance(70)
                   ? w.splat(scalar, w.random.between(0, kMaxTrips))
                   : w.limit(w.obtain(scalar), kMaxTrips);
  Tensors inits{w.splat(scalar, 0)}, carried{{scalar, kMaxTrips}};
  for (int64_t count = w.random.between(1, 3); count > 0; --count) {
    Tensor init = w.pick();
    if (w.random.chance(30))
      init = w.obtain(init);
    inits.push_back(w.limit(init, getRegionBound(init)));
    carried.push_back(
        init.with(init.shape, (kMaxTrips + 1) * getRegionBound(init)));
    if (init.dtype == DType::Bool)
      carried.back().bound = 1;
  }
  std::string test = w.writeRegion(carried, [&](const Tensors &x) {
    return Tensors{w.compare("LT", x[0], end)};
  });
  std::string body = w.writeRegion(carried, [&](const Tensors &x) {
    for (const Tensor &argument : x)
      w.offer(argument);
    writeOps(w, w.random.between(0, 2));
    Tensors next{w.binary("add", x[0], w.splat(scalar, 1), kMaxTrips)};
    for (const Tensor &old : llvm::drop_begin(x)) {
      // Another carried value, unchanged, makes the loop swap buffers.
      const Tensor &other = x[w.random.between(1, x.size() - 1)];
      if (other.getSpec() == old.getSpec() && w.random.chance(25))
        next.push_back(other);
      else if (w.random.chance(50))
        next.push_back(writeYielded(w, old));
      else
        next.push_back(w.binary("add", old, writeYielded(w, old), old.bound));
    }
    return next;
  });
  Tensors results = w.write("while", inits, carried, {}, {test, body});
  results.erase(results.begin());
  return results;
}

static Tensors writeBranch(Writer &w) {
  if (w.getDepth() == kMaxDepth)
    return {};
  Tensors results(w.random.between(1, 2));
  for (Tensor &result : results) {
    result = w.pick();
    result.bound = getRegionBound(result);
  }
  bool isIf = w.random.chance(50);
  Tensor selector = w.obtain({isIf ? DType::Bool : DType::I32});
  SmallVector<std::string> branches(isIf ? 2 : w.random.between(1, 3));
  for (std::string &branch : branches)
    branch = w.writeRegion({}, [&](const Tensors &) {
      writeOps(w, w.random.between(0, 1));
      return llvm::map_to_vector<2>(results, [&](const Tensor &result) {
        return writeYielded(w, result);
      });
    });
  return w.write(isIf ? "if" : "case", selector, results, {}, branches);
}

/// Products with activations between them, which later ops read again.
static Tensors writeLayers(Writer &w) {
  Tensors kept;
  for (auto write :
       {writeDot, writeElementwise, writeDot, writeElementwise, writeDot})
    for (const Tensor &result : write(w)) {
      w.offer(result);
      kept.push_back(result);
    }
  Tensors results;
  for (const Tensor &activation : llvm::reverse(kept)) {
    Tensor other =
        w.conform(results.empty() ? activation : results.back(), activation);
    results = {w.select(w.compare("LT", activation, other), activation, other)};
  }
  for (const Tensor &result : results)
    w.offer(result);
  return writeDot(w);
}

void generator::writeOps(Writer &w, int64_t count) {
  while (count > 0) {
    Tensors results = w.random.oneOf(
        {writeElementwise,   writeElementwise,  writeElementwise,
         writeElementwise,   writeBroadcast,    writeTranspose,
         writeReshape,       writeReshape,      writeSlice,
         writePad,           writeReverse,      writeConcat,
         writeDot,           writeDot,          writeDot,
         writeConvolution,   writeReduce,       writeReduce,
         writeArgmax,        writeReduceWindow, writeSelectAndScatter,
         writeScan,          writeSort,         writeTopK,
         writeGather,        writeScatter,      writeDynamicSlice,
         writeDynamicUpdate, writeLoop,         writeBranch,
         writeAttention,     writeAttention,    writeLayers,
         writeRaggedDot,     writeExperts,      writeFlattened,
         writeKnownGather,   writeSortEnd,      writeStencil,
         writeNarrow})(w);
    for (const Tensor &result : results)
      w.offer(result);
    count -= !results.empty();
  }
}
