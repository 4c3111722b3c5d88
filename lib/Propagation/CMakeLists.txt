add_spmd_library(SpmdPropagation
  FixedPoint.cpp
  Pending.cpp
  Propagation.cpp

  LINK SpmdPlan
)
