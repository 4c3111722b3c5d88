//===- Calls.cpp - Collectives as calls of the runtime --------------------===//

#include "Spmd/Cost/Resharder.h"
#include "Spmd/Schedule/Schedule.h"

using namespace mlir;
using namespace mlir::spmd;

CallDescriber::CallDescriber(const Mesh &mesh, bool listsPieces)
    : mesh(mesh), scope(listsPieces ? Traffic::AllGroups
                                    : Traffic::getScopeForPrice(mesh)) {}

const Traffic &CallDescriber::getTraffic(ExchangeOpInterface op) {
  std::unique_ptr<Traffic> &known =
      traffic[{op.getRoutes(),
               FunctionType::get(op.getContext(), op->getOperandTypes(), {})}];
  if (!known)
    known = std::make_unique<Traffic>(Exchange::get(op, mesh), mesh, scope);
  return *known;
}

Axes CallDescriber::getGroup(Operation *op) {
  // Listing the pieces of an exchange is slow, and layers repeat theirs.
  if (auto exchange = dyn_cast<ExchangeOpInterface>(op);
      exchange && !RegularExchange::of(op, mesh))
    return getTraffic(exchange).group.sorted();
  return cast<CollectiveOpInterface>(op).getGroup(mesh);
}

bool CallDescriber::canJoin(Operation *first, Operation *next) {
  // Two permutes together would give a device two peers.
  return first->getName() == next->getName() &&
         !isa<CollectivePermuteOp, RaggedAllToAllOp, TransferOp>(next) &&
         cast<CollectiveOpInterface>(first).getCombiner() ==
             cast<CollectiveOpInterface>(next).getCombiner() &&
         getGroup(first) == getGroup(next);
}

SmallVector<CallDescriber::Described, 1>
CallDescriber::describe(ArrayRef<Operation *> collectives) {
  Call call{cast<CollectiveOpInterface>(collectives[0]).getKind(),
            getGroup(collectives[0]), 0};
  if (call.group.empty())
    return {};
  if (auto transfer = dyn_cast<TransferOp>(collectives[0])) {
    call.bytes = getNumBytes(transfer.getType());
    return {
        {call, {0, call.group.withCoordinate(0, call.group.getSize() - 1)}}};
  }
  if (auto ragged = dyn_cast<RaggedAllToAllOp>(collectives[0])) {
    RankedTensorType type = ragged.getType();
    call.bytes = ragged.getExpectedRows() *
                 getNumBytes(type.clone(type.getShape().drop_front()));
    return {{call}};
  }
  SmallVector<Described, 1> calls;
  for (Operation *op : collectives) {
    Type result = op->getResult(0).getType();
    auto exchange = dyn_cast<ExchangeOpInterface>(op);
    if (!exchange) {
      call.bytes += std::max(getNumBytes(op->getOperand(0).getType()),
                             getNumBytes(result));
      continue;
    }
    if (std::optional<Call> regular = getRegularAllToAll(op, mesh)) {
      call.bytes += regular->bytes;
      continue;
    }
    int64_t width = getByteWidth(getElementTypeOrSelf(result));
    ArrayRef<Traffic::Round> rounds = getTraffic(exchange).rounds;
    call.bytes += rounds.front().largest * width * call.group.getSize();
    for (const Traffic::Round &round : rounds)
      calls.push_back(
          {{call.kind, call.group, round.largest * width}, round.farthest});
  }
  if (call.kind == CollectiveKind::Permute)
    return calls;
  return {{call}};
}
