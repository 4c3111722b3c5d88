//===- FormerNames.cpp - Moved headers under their old names --------------===//

#include "Spmd/Advisor/Comparison.h"
#include "Spmd/Dialect/Program.h"
#include "Spmd/Dialect/Structured.h"
#include "Spmd/Lowering/Lowering.h"
#include "Spmd/Lowering/Schedule.h"
#include "Spmd/Prepare/Prepare.h"
#include "Spmd/Propagation/Graph.h"

using namespace mlir::spmd;

static_assert(std::is_function_v<decltype(buildSplat)> &&
              std::is_function_v<decltype(compare)> &&
              std::is_function_v<decltype(findEntry)> &&
              std::is_function_v<decltype(lowerModule)> &&
              std::is_function_v<decltype(prepare)> && std::is_class_v<Graph> &&
              std::is_class_v<Schedule>);
