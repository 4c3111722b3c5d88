add_spmd_library(SpmdUtils
  Builders.cpp
  Foreign.cpp
  Instructions.cpp
  Matchers.cpp
  Origin.cpp
  Program.cpp

  LINK SpmdDialect
)
