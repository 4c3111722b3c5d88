# The presets are the cluster files that the Python package fits new ones from.
set(presets "")
foreach(name h100 h200 b200 a100 tpu-v5p host)
  set(path ${PROJECT_SOURCE_DIR}/python/shardopt/clusters/${name}.json)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  string(APPEND presets "{\"${name}\", R\"(${text})\"},\n")
endforeach()
file(CONFIGURE OUTPUT Presets.inc CONTENT "${presets}" @ONLY)

add_spmd_library(SpmdCost
  Cluster.cpp
  ClusterFile.cpp
  Loads.cpp
  Network.cpp
  Resharder.cpp
  Waypoints.cpp
  Work.cpp

  LINK SpmdRules SpmdSupport
)
set_source_files_properties(ClusterFile.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
