//===- Printing.cpp - A schedule as text ----------------------------------===//

#include "Spmd/Schedule/Schedule.h"

using namespace mlir;
using namespace mlir::spmd;

static StringRef getName(const Task &task) {
  switch (task.kind) {
  case Task::Kind::Evaluate:
    return "evaluate";
  case Task::Kind::Kernel:
    return "kernel";
  case Task::Kind::CountLookups:
    return "count lookups";
  case Task::Kind::CountRow:
    return "count row";
  case Task::Kind::LibraryCall:
    return task.product ? "gemm" : "call";
  case Task::Kind::Collective:
    return task.isAsync ? "start" : "collective";
  case Task::Kind::Wait:
    return "wait";
  case Task::Kind::Scalar:
    return "scalar";
  case Task::Kind::Enter:
    return "enter";
  case Task::Kind::Leave:
    return "leave";
  case Task::Kind::Nothing:
    return "";
  }
  llvm_unreachable("unknown kind of task");
}

static void printHome(const Schedule &schedule, unsigned buffer,
                      raw_ostream &os) {
  const Buffer &home = schedule.getHome(buffer);
  switch (home.home) {
  case Buffer::Home::Arena:
    os << "arena+" << home.position;
    return;
  case Buffer::Home::Argument:
    os << "arg" << home.position;
    return;
  case Buffer::Home::Constant:
    os << "constant";
    return;
  case Buffer::Home::Row:
    printHome(schedule, home.position, os);
    os << "[row]";
    return;
  }
}

void Schedule::print(raw_ostream &os) const {
  auto printHomes = [&](StringRef verb, auto &&views) {
    llvm::ListSeparator space(" ");
    for (const View &view : views) {
      StringRef separator = space;
      os << (separator.empty() ? verb : separator);
      printHome(*this, view.buffer, os);
    }
  };
  for (const Task &task : tasks) {
    if (task.kind == Task::Kind::Nothing)
      continue;
    os << "  " << ::getName(task) << " " << task.op->getName();
    if (task.group.ops.size() > 1)
      os << ", fuses " << task.group.ops.size() << " ops";
    printHomes(", reads ", task.sources);
    printHomes(", writes ", task.targets);
    if (task.numRows != 0)
      os << (task.isJoined ? ", in the same pass" : ", by rows");
    if (task.count != 1)
      os << ", " << task.count << " times";
    os << "\n";
  }
}
