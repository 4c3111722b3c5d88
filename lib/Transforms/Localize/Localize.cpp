//===- Localize.cpp - Show which elements depend on which -----------------===//

#include "Spmd/Transforms/Localize.h"
#include "Spmd/Transforms/Prepare.h"
#include "Steps.h"

using namespace mlir;

void spmd::localize(func::FuncOp function) {
  // Each leaves work for the later ones: an undone sort leaves known indices,
  // and those leave reshapes, as an unrolled scan does around its stacks.
  for (auto step :
       {recountSavedIndices, writeAddedRows, finishMetricsLate,
        findGroupedProducts, unsortRows, resolveIndices, shortenSorts,
        unflatten, unstackResiduals, joinPaddedSlices})
    if (step(function))
      simplify(function);
}
