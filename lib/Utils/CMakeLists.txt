add_spmd_library(SpmdUtils
  Builders.cpp
  Counting.cpp
  ErrorFile.cpp
  ExpandAttention.cpp
  ExpandRagged.cpp
  ExpandStages.cpp
  Foreign.cpp
  Instructions.cpp
  Matchers.cpp
  NarrowTypes.cpp
  Origin.cpp
  Polynomial.cpp
  Program.cpp
  Progress.cpp
  Rows.cpp

  LINK SpmdDialect SpmdSupport
)
