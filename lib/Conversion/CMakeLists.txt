add_spmd_library(SpmdConversion
  Loops.cpp
  MpiCollectives.cpp
  ToMpi.cpp

  LINK SpmdPartition
)
