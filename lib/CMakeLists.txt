add_subdirectory(Solver)
