//===- Printing.cpp - A schedule as text ----------------------------------===//

#include "Spmd/Schedule/Schedule.h"

using namespace mlir;
using namespace mlir::spmd;

static StringRef getName(const Step &step) {
  switch (step.kind) {
  case Step::Kind::Evaluate:
    return "evaluate";
  case Step::Kind::Kernel:
    return "kernel";
  case Step::Kind::CountLookups:
    return "count lookups";
  case Step::Kind::Product:
    return "product";
  case Step::Kind::Collective:
    return step.isAsync ? "start" : "collective";
  case Step::Kind::Wait:
    return "wait";
  case Step::Kind::Scalar:
    return "scalar";
  case Step::Kind::Enter:
    return "enter";
  case Step::Kind::Leave:
    return "leave";
  case Step::Kind::Nothing:
    return "";
  }
  llvm_unreachable("unknown kind of step");
}

void Schedule::print(raw_ostream &os) const {
  auto printHomes = [&](StringRef verb, auto &&views) {
    llvm::ListSeparator space(" ");
    for (const View &view : views) {
      StringRef separator = space;
      const Buffer &home = getHome(view.buffer);
      os << (separator.empty() ? verb : separator);
      if (home.home == Buffer::Home::Constant)
        os << "constant";
      else
        os << (home.home == Buffer::Home::Arena ? "arena+" : "arg")
           << home.position;
    }
  };
  for (const Step &step : steps) {
    if (step.kind == Step::Kind::Nothing)
      continue;
    os << "  " << ::getName(step) << " " << step.op->getName();
    printHomes(", reads ",
               llvm::concat<const View>(step.sources,
                                        llvm::make_second_range(step.leaves)));
    printHomes(", writes ", step.targets);
    if (step.count != 1)
      os << ", " << step.count << " times";
    os << "\n";
  }
}
