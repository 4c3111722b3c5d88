add_spmd_library(SpmdReport
  Breakdown.cpp
  Folding.cpp
  Purposes.cpp
  Summary.cpp
  Advisor/Advice.cpp
  Advisor/Comparison.cpp
  Advisor/PlannedGraph.cpp
  Advisor/Roles.cpp
  Advisor/Schemes.cpp
  Advisor/Trial.cpp
  Advisor/Why.cpp
  Render/Charts.cpp
  Render/Html.cpp
  Render/Json.cpp
  Render/Layouts.cpp
  Render/Overview.cpp
  Render/Stages.cpp
  Render/Svg.cpp
  Render/Tables.cpp
  Render/Text.cpp
  Render/Tiles.cpp
  Render/Timeline.cpp

  LINK SpmdPlanner
)
