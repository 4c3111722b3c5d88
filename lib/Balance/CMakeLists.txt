add_spmd_library(SpmdBalance
  Balance.cpp
  Followers.cpp
  Placement.cpp
  Remapper.cpp
  Reorder.cpp

  LINK SpmdPropagation
)
