# The headers and targets that have moved since a release, under their old names.

# forward_header(OLD NEW) writes OLD among the generated headers.
function(forward_header old new)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/Spmd/${old}
    CONTENT "// This header has moved.\n#include \"Spmd/${new}\"\n")
endfunction()

function(forward_library old new)
  add_library(Spmd${old} INTERFACE)
  target_link_libraries(Spmd${old} INTERFACE Spmd${new})
  set_target_properties(Spmd${old} PROPERTIES EXPORT_NAME ${old})
  add_library(ShardOpt::${old} ALIAS Spmd${old})
  install(TARGETS Spmd${old} EXPORT ShardOptTargets COMPONENT Development)
endfunction()

forward_header(Advisor/Advice.h Report/Advice.h)
forward_header(Advisor/Comparison.h Report/Comparison.h)
forward_header(Advisor/Trial.h Report/Trial.h)
forward_header(Advisor/Why.h Report/Why.h)
forward_header(Dialect/Foreign.h Utils/Foreign.h)
forward_header(Dialect/Origin.h Utils/Origin.h)
forward_header(Dialect/Program.h Utils/Program.h)
forward_header(Dialect/Structured.h Utils/Structured.h)
forward_header(Execution/Tally.h Execution/LookupCounts.h)
forward_header(Lowering/Fusion.h Schedule/Fusion.h)
forward_header(Lowering/Lowering.h CodeGen/Lowering.h)
forward_header(Lowering/Schedule.h Schedule/Schedule.h)
forward_header(Prepare/Prepare.h Transforms/Prepare.h)
forward_header(Propagation/Graph.h Plan/Graph.h)
forward_header(Render/Render.h Report/Render.h)
forward_header(Report/Loads.h Cost/Loads.h)
forward_header(Report/MemoryUse.h Schedule/MemoryUse.h)
forward_header(Report/Report.h Schedule/Simulation.h)

forward_library(Advisor Report)
forward_library(Lowering CodeGen)
forward_library(Prepare Transforms)
forward_library(Render Report)
# The builders and matchers were part of the dialect's library.
target_link_libraries(SpmdDialect INTERFACE $<INSTALL_INTERFACE:ShardOpt::Utils>)
