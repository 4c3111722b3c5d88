find_package(GTest REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

add_subdirectory(Embedding)
add_subdirectory(Released)
add_subdirectory(Runtime)
add_subdirectory(fuzz)
add_subdirectory(random)
add_subdirectory(unit)
if(TARGET SpmdCudaHeaders)
  add_subdirectory(fake-gpu)
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
