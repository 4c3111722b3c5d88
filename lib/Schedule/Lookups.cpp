//===- Lookups.cpp - Schedule gathers and scatters ------------------------===//

#include "Scheduler.h"
#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

View Scheduler::allocateRow(LookupOpInterface lookup, View stack,
                            RowOffset row) {
  Value elements = lookup.getRows().front();
  row.strideBytes =
      stack.strides.front() * getByteWidth(getElementTypeOrSelf(elements));
  unsigned number =
      allocate(lookup->getResult(0), getNumBytes(elements.getType()), {})
          .buffer;
  Buffer &buffer = schedule.buffers[number];
  buffer.home = Buffer::Home::Row;
  buffer.position = std::exchange(stack.buffer, number);
  buffer.row = row;
  return stack;
}

void Scheduler::addRowWrite(ScatterOp op, const RowOffset &row) {
  Value table = op->getOperand(0);
  bool isOwned = ownsTable(op);
  View stack = isOwned ? views.at(table) : copy(table);
  views[op->getResult(0)] = stack;
  View target = allocateRow(op, stack, row);
  // Whatever makes the row can write it to its place at once.
  if (isOwned && isa<BlockArgument>(row.scalar))
    sharing.vacantRows[target.buffer] = entered;
  evaluate(op.getUpdates().front(), target);
}

bool Scheduler::addLookup(LookupOpInterface lookup) {
  std::optional<RowOffset> row = rows.find(lookup);
  bool isCounted = !lookup->hasAttr(kKeepsOrderAttr);
  if (!row) {
    if (isCounted)
      addKernelTask(Task::Kind::CountLookups, lookup,
                    OperandRange(lookup.getIndicesMutable()));
    return false;
  }
  if (isCounted)
    addTask(Task::Kind::CountRow, lookup);
  if (auto scatter = dyn_cast<ScatterOp>(*lookup)) {
    if (isOverwrite(scatter))
      addRowWrite(scatter, *row);
    return isOverwrite(scatter);
  }
  Value table = lookup->getOperand(0), result = lookup->getResult(0);
  std::optional<View> stack = findView(table);
  if (!stack)
    return false;
  bool mayChange = !isReadInLoop(table, lookup) || isBorrowed(*stack);
  if (mayChange && !fusion.isInlined(result))
    return false;
  View view = views[result] = allocateRow(lookup, *stack, *row);
  if (mayChange)
    borrowedRows.insert(view.buffer);
  return true;
}
