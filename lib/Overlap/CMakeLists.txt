add_spmd_library(SpmdOverlap
  CollectiveCombiner.cpp
  CollectiveMatmul.cpp
  LatencyHiding.cpp
  MemoryOrder.cpp
  Overlap.cpp
  RingAttention.cpp

  LINK SpmdSchedule
)
