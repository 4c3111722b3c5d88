add_subdirectory(Tensors)
