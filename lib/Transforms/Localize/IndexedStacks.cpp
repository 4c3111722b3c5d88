//===- IndexedStacks.cpp - Loops that index their weights -----------------===//
//
// A loop may read `weights[i]`, as under `fori_loop`, in place of scanning over
// them. Its gradient then saves each `i` as a residual, and adds to the whole
// gradient a tensor that is zero but for one row. These steps give it the form
// of a scan, in which each iteration plainly touches its own row.
//
//===----------------------------------------------------------------------===//

#include "../Stacks.h"
#include "Spmd/Rules/Progressions.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"
#include "Steps.h"

using namespace mlir;
using namespace mlir::spmd;

/// Computes what `read` would find, from the number of its row.
static void recount(GatherOp read, Progression byRow) {
  ImplicitLocOpBuilder b(read.getLoc(), read);
  Type type = getElementTypeOrSelf(read.getType());
  read.replaceAllUsesWith(buildElementwise(
      b, getShape(read), type, {read.getIndices().front()},
      [&](ImplicitLocOpBuilder &at, ValueRange x) -> Value {
        Value row = convertScalarToDtype(at, at.getLoc(), x[0], type, false);
        return arith::AddIOp::create(
            at, buildNumber(at, type, byRow.start),
            arith::MulIOp::create(at, row, buildNumber(at, type, byRow.step)));
      }));
  read.erase();
}

bool spmd::recountSavedIndices(func::FuncOp function) {
  bool changed = false;
  for (scf::ForOp loop : function.getOps<scf::ForOp>()) {
    for (Stack &stack : findStacks(loop)) {
      std::optional<Progression> saved =
          matchInEachIteration(loop, stack.write.getUpdates().front());
      if (!saved || getElementTypeOrSelf(stack.write.getType(0)).isInteger(1))
        continue;
      // Each row is written once, so these step by 1 or by -1.
      std::optional<Progression> rows =
          matchInEachIteration(loop, stack.write.getIndices().front());
      if (!rows)
        continue;
      int64_t step = saved->step * rows->step;
      for (GatherOp read : stack.reads)
        recount(read, {saved->start - rows->start * step, step});
      changed = true;
    }
  }
  if (changed)
    removeUnreadStacks(function);
  return changed;
}

/// The scatter of one row into zeros, if `sum` only adds that to `carried`.
static ScatterOp matchAddedRow(Value sum, Value carried) {
  auto add = sum.getDefiningOp<linalg::GenericOp>();
  if (!add || add.getInputs().size() != 2 || add->getNumResults() != 1 ||
      !sum.hasOneUse() || !carried.hasOneUse() ||
      !llvm::is_contained(add.getInputs(), carried) ||
      !llvm::all_of(add.getIndexingMapsArray(),
                    std::mem_fn(&AffineMap::isIdentity)))
    return nullptr;
  Block &body = *add.getBody();
  Value next = body.back().getOperand(0);
  auto write =
      add.getInputs()[add.getInputs()[0] == carried].getDefiningOp<ScatterOp>();
  return write && write->hasOneUse() && write->getBlock() == add->getBlock() &&
                 isOverwrite(write) && isZeroSplat(write->getOperand(0)) &&
                 matchCombiner(next, body.getArgument(0)) == Combiner::Sum &&
                 matchCombiner(next, body.getArgument(1))
             ? write
             : nullptr;
}

bool spmd::writeAddedRows(func::FuncOp function) {
  bool changed = false;
  walkProgram(function.front(), [&](Operation *op) {
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop)
      return;
    for (auto [init, carried, next] :
         llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(),
                   llvm::to_vector(loop.getYieldedValues()))) {
      ScatterOp write =
          isZeroSplat(init) ? matchAddedRow(next, carried) : nullptr;
      std::optional<Shape> rows = write ? findRows(loop, write) : std::nullopt;
      // A row that is reached only once is still zero then.
      if (!rows ||
          DenseSet<int64_t>(llvm::from_range, *rows).size() != rows->size())
        continue;
      write->setOperand(0, carried);
      next.replaceAllUsesWith(write->getResult(0));
      next.getDefiningOp()->erase();
      changed = true;
    }
  });
  return changed;
}
