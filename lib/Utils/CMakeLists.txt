add_spmd_library(SpmdUtils
  Builders.cpp
  ErrorFile.cpp
  ExpandAttention.cpp
  ExpandStages.cpp
  Foreign.cpp
  Instructions.cpp
  Matchers.cpp
  Origin.cpp
  Program.cpp
  Rows.cpp

  LINK SpmdDialect SpmdSupport
)
