//===- Slack.cpp - Which reshards overlap can hide ------------------------===//

#include "Slack.h"
#include "Spmd/Transforms/Layers.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

/// Nothing overlaps with a loop, so a block needs most of its work outside
/// them.
static bool hasOwnWork(Block &block) {
  double own = 0, nested = 0;
  for (Operation &op : block)
    (isControlFlow(&op) ? nested : own) +=
        hasMatmul(&op) ? getTotalWork(&op) : 0;
  return own > nested && !isTickLoop(block.getParentOp());
}

llvm::BitVector spmd::findSlack(const Graph &graph) {
  auto getBlock = [&](unsigned tensor) {
    Value value = graph.tensors[tensor].value;
    return value ? value.getParentBlock() : nullptr;
  };
  llvm::BitVector isEarly(graph.tensors.size()), isLate(graph.tensors.size());
  for (auto [number, tensor] : llvm::enumerate(graph.tensors)) {
    const Graph::Node &maker = graph.nodes[tensor.producer];
    isEarly[number] = maker.isCarried
                          ? tensor.type.getRank() == 0
                          : maker.rule->flops == 0 &&
                                llvm::all_of(maker.inputs, [&](unsigned input) {
                                  return !maker.op || input == Graph::kNone ||
                                         isEarly[input] ||
                                         getBlock(input) != getBlock(number);
                                });
  }
  for (unsigned number :
       llvm::reverse(llvm::seq<unsigned>(graph.tensors.size()))) {
    isLate[number] =
        llvm::all_of(graph.tensors[number].uses, [&](Graph::Use use) {
          const Graph::Node &user = graph.nodes[use.node];
          if (!user.op || isa<ScatterOp>(user.op) ||
              user.op->hasAttr(kAccumulatesAttr))
            return !user.isCarried;
          return user.rule->flops == 0 &&
                 llvm::all_of(user.outputs, [&](unsigned output) {
                   return output == Graph::kNone || isLate[output];
                 });
        });
  }

  DenseMap<Block *, bool> canHide{{nullptr, false}};
  llvm::BitVector slack = isEarly |= isLate;
  for (unsigned number : isEarly.set_bits()) {
    auto [known, isNew] = canHide.try_emplace(getBlock(number));
    slack[number] = known->second =
        isNew ? hasOwnWork(*known->first) : known->second;
  }
  return slack;
}
