//===- Effort.cpp - How widely to search ----------------------------------===//

#include "Effort.h"

#include "Spmd/Utils/Program.h"

using namespace mlir;
using namespace mlir::spmd;

Effort::Effort(func::FuncOp function) {
  constexpr size_t kMediumProgram = 2000, kLargeProgram = 12000;
  size_t ops = 0;
  walkProgram(function.front(), [&](Operation *) { ++ops; });
  auto bySize = [&](auto small, auto medium, auto large) {
    return ops > kLargeProgram ? large : ops > kMediumProgram ? medium : small;
  };
  // Eight are all the meshes of up to 512 devices.
  meshes = bySize(8, 3, 1);
  meshAxes = bySize(3, 3, 2);
  variants = bySize(12, 3, 2);
  rounds = bySize(6, 4, 2);
  layouts = bySize(18, 4, 2);
  isSmall = bySize(true, false, false);
  isLarge = bySize(false, false, true);
  // The estimate misses some sharing of memory, and all gathered copies. Where
  // there is time for few plans, the first should fit with ease.
  margin = bySize(1.0, 0.9, 0.85);
  keepingMargin = bySize(2.0, 0.9, 0.55);
}
