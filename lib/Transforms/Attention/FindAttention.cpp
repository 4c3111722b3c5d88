//===- FindAttention.cpp - Replace softmax attention by its op ------------===//

#include "Spmd/Transforms/FindAttention.h"
#include "Match.h"
#include "Spmd/Transforms/Prepare.h"
#include "Spmd/Utils/Origin.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::spmd;
using namespace mlir::spmd::attention;

static std::string describe(const Attention &attention) {
  SmallVector<int64_t> sizes = attention.getLoopSizes();
  SmallVector<std::string> parts{
      llvm::formatv("{0} queries",
                    sizes[attention.getLoop(Attention::Queries)]),
      llvm::formatv("{0} keys", sizes[attention.getLoop(Attention::Keys)])};
  bool isCausal = attention.minDistance == 0;
  for (auto [applies, part] :
       {std::pair(isCausal, "a causal mask"),
        {attention.maxDistance < Attention::kFar ||
             (!isCausal && attention.hasBand()),
         "a window"},
        {attention.has(Attention::QuerySegments), "segments"},
        {attention.tensors.size() > Attention::FirstMask, "a mask tensor"},
        {attention.has(Attention::Bias), "a bias"},
        {attention.cap != 0, "soft-capping"}})
    if (applies)
      parts.push_back(part);
  return (attention.isGradient() ? "attention and its gradient, with "
                                 : "attention, with ") +
         llvm::join(llvm::drop_end(parts), ", ") + " and " + parts.back();
}

/// Moves whatever `op` needs, and that comes later in its block, before it.
static void hoistInputs(Operation *op) {
  for (Value input : getInputs(op))
    if (Operation *producer = input.getDefiningOp();
        producer && producer->getBlock() == op->getBlock() &&
        op->isBeforeInBlock(producer)) {
      producer->moveBefore(op);
      hoistInputs(producer);
    }
}

void spmd::findAttention(func::FuncOp function) {
  Dataflow dataflow(function);
  SmallVector<Match, 0> matches;
  // The layers of a model give one remark.
  llvm::StringSet<> said;
  auto remark = [&](Location loc, const std::string &text) {
    if (said.insert(splitSource(getSourceLine(loc)).first.str() + text).second)
      emitRemark(loc, text);
  };
  walkProgram(function.front(), [&](Operation *op) {
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic)
      return;
    auto outcome = matchAttention(dataflow, generic);
    if (auto *match = std::get_if<Match>(&outcome))
      matches.push_back(std::move(*match));
    else if (auto *miss = std::get_if<NearMiss>(&outcome))
      remark(op->getLoc(),
             "this looks like attention, but is not fused, because " +
                 miss->reason);
  });
  if (matches.empty())
    return;

  // One attention may feed another, so nothing is replaced until all are built.
  SmallVector<std::pair<Value, Value>> replacements;
  for (const Match &match : matches)
    remark(match.softmax->getLoc(),
           "found " +
               ::describe(Attention(
                   buildAttention(dataflow, match, replacements).back())));
  for (auto [old, replacement] : replacements)
    old.replaceAllUsesWith(replacement);
  for (auto [old, replacement] : replacements)
    hoistInputs(replacement.getDefiningOp());

  for (auto &[loop, stacks] : dataflow.stacks)
    stackEscapingValues(loop, stacks.front().write.getIndices().front(),
                        stacks.front().reads.front().getIndices().front());
  eraseDeadOps(function.front());
  removeUnreadStacks(function);
  simplify(function);
}
