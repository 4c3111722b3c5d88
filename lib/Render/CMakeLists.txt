add_spmd_library(SpmdRender
  Charts.cpp
  Html.cpp
  Json.cpp
  Svg.cpp
  Tables.cpp
  Text.cpp
  Tiles.cpp
  Timeline.cpp
  LINK SpmdAdvisor
)
