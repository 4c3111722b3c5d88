add_spmd_library(SpmdReport
  Report.cpp
  LINK SpmdLowering
)
