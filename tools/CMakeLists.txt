add_subdirectory(shard-solve)
