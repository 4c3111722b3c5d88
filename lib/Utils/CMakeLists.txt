add_spmd_library(SpmdUtils
  Builders.cpp
  ErrorFile.cpp
  ExpandAttention.cpp
  Foreign.cpp
  Instructions.cpp
  Matchers.cpp
  Origin.cpp
  Program.cpp

  LINK SpmdDialect SpmdSupport
)
