//===- StackMatrices.cpp - Batch independent chains of matmuls ------------===//
//
// Muon multiplies each weight's gradient by itself many times. Split, each of
// those matmuls communicates. Stacked, the matrices have a batch dimension, so
// each can go to one device and come back.
//
//===----------------------------------------------------------------------===//

#include "Dimensions.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Foreign.h"
#include "Spmd/Utils/Structured.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::spmd;

/// A tensor of no more elements is a coefficient, which chains may share.
static constexpr int64_t kMaxCoefficients = 32;

namespace {
/// Ops that compute from one matrix alone, up to their last matmul.
struct Chain {
  /// Whether the two do the same, with the same coefficients.
  bool isLike(const Chain &other) const;

  Value matrix;
  SmallVector<Operation *> ops;
};
} // namespace

bool Chain::isLike(const Chain &other) const {
  DenseMap<Value, Value> pairs{{matrix, other.matrix}};
  using Equivalence = OperationEquivalence;
  return matrix.getType() == other.matrix.getType() &&
         llvm::all_of_zip(ops, other.ops, [&](Operation *a, Operation *b) {
           return Equivalence::isEquivalentTo(
               a, b,
               [&](Value x, Value y) {
                 return success(pairs.lookup_or(x, x) == y);
               },
               [&](Value x, Value y) { pairs[x] = y; },
               Equivalence::Flags(Equivalence::IgnoreLocations |
                                  Equivalence::IgnoreDiscardableAttrs));
         });
}

static SmallVector<Chain> findChains(Block &block) {
  GeneratedValues generated(block);
  DenseMap<Value, Value> origins;
  llvm::MapVector<Value, SmallVector<Operation *>> derived;
  for (Operation &op : block.without_terminator()) {
    llvm::SmallSetVector<Value, 2> matrices;
    for (Value input : getInputs(&op))
      if (isTensor(input) && !generated.contains(input) &&
          (origins.contains(input) || getNumElements(input) > kMaxCoefficients))
        matrices.insert(origins.lookup_or(input, input));
    if (matrices.size() != 1)
      continue;
    derived[matrices.front()].push_back(&op);
    for (Value result : op.getResults())
      origins[result] = matrices.front();
  }
  SmallVector<Chain> chains;
  for (auto &[matrix, ops] : derived) {
    // One matmul gains nothing from a whole matrix.
    int64_t numMatmuls = 0;
    DenseSet<Operation *> needed;
    Chain chain{matrix};
    for (Operation *op : llvm::reverse(ops)) {
      bool multiplies = hasMatmul(op);
      numMatmuls += multiplies ? getTripCount(op).value_or(1) : 0;
      if (!multiplies && !needed.contains(op))
        continue;
      chain.ops.push_back(op);
      for (Value input : getInputs(op))
        needed.insert(input.getDefiningOp());
    }
    std::ranges::reverse(chain.ops);
    if (numMatmuls > 1 && getRank(matrix) == 2 &&
        llvm::none_of(chain.ops, hasForeignEffects) &&
        Batcher(chain.ops, matrix).canBatch())
      chains.push_back(std::move(chain));
  }
  return chains;
}

/// Returns false, and changes nothing, if one of `chains` needs another.
static bool stack(ArrayRef<const Chain *> chains) {
  DenseMap<Operation *, const Chain *> owners;
  for (const Chain *chain : chains)
    for (Operation *op : chain->ops)
      owners[op] = chain;
  // The batch goes where the last chain ends, and what reads an earlier one
  // after it.
  Operation *op = &chains.front()->ops.front()->getBlock()->front();
  llvm::SetVector<Operation *> readers;
  for (size_t left = owners.size(); left > 0; op = op->getNextNode()) {
    const Chain *owner = owners.lookup(op);
    left -= owner != nullptr;
    if (llvm::none_of(getInputs(op), [&](Value input) {
          const Chain *source = owners.lookup(input.getDefiningOp());
          return readers.contains(input.getDefiningOp()) ||
                 (source && source != owner);
        }))
      continue;
    if (owner || hasForeignEffects(op))
      return false;
    readers.insert(op);
  }

  const Chain &first = *chains.front();
  ImplicitLocOpBuilder b(first.ops.back()->getLoc(), op);
  Value all = tensor::ConcatOp::create(
      b, 0, llvm::map_to_vector(chains, [&](const Chain *chain) {
        return buildReshape(b, chain->matrix,
                            stackShape(1, getShape(chain->matrix)));
      }));
  IRMapping mapping;
  mapping.map(first.matrix, all);
  auto copies = llvm::map_to_vector(
      first.ops, [&](Operation *one) { return b.clone(*one, mapping); });
  Batcher batcher(copies, all);
  batcher.run(chains.size());
  for (auto [i, chain] : llvm::enumerate(chains))
    for (auto [old, copy] : llvm::zip(chain->ops, copies))
      for (auto [result, batch] :
           llvm::zip(old->getResults(), copy->getResults()))
        result.replaceUsesWithIf(
            batcher.varies(batch)
                ? buildReshape(b, buildSlice(b, batch, 0, i, 1),
                               getShape(result))
                : batch,
            [&](OpOperand &use) {
              return !owners.contains(
                  op->getBlock()->findAncestorOpInBlock(*use.getOwner()));
            });
  for (Operation *reader : readers)
    reader->moveBefore(op);
  return true;
}

bool spmd::stackMatrices(func::FuncOp function) {
  SmallVector<Chain> chains = findChains(function.front());
  SmallVector<SmallVector<const Chain *>> kinds;
  for (const Chain &chain : chains) {
    auto *kind = llvm::find_if(
        kinds, [&](const auto &alike) { return alike.front()->isLike(chain); });
    (kind == kinds.end() ? kinds.emplace_back() : *kind).push_back(&chain);
  }
  bool changed = false;
  for (ArrayRef<const Chain *> alike : kinds)
    changed |= alike.size() > 1 && stack(alike);
  if (changed)
    simplify(function);
  return changed;
}
