add_library(SpmdSolver STATIC
  BranchAndBound.cpp
  Elimination.cpp
  Graph.cpp
  LocalSearch.cpp
  Matrix.cpp
  MessagePassing.cpp
  Pricing.cpp
  ProblemFile.cpp
  Search.cpp
  Shrink.cpp
  Solver.cpp
  Tie.cpp
  Watchlist.cpp)
spmd_use_llvm(SpmdSolver)
spmd_precompile(SpmdSolver ${SPMD_LLVM_HEADERS})
spmd_install_library(SpmdSolver)
# Fused multiply-adds round differently, so plans would depend on the machine.
target_compile_options(SpmdSolver PRIVATE -ffp-contract=off)
