add_library(injector_assemble STATIC
  assembler_options.cpp
  loaded_code.cpp
  own_twins.cpp
  ptxas.cpp
  ptxas_log.cpp
  register_limits.cpp
  running_arithmetic.cpp
  stack_growth.cpp
  subprocess.cpp
  twin_assembly.cpp)
target_link_libraries(injector_assemble PUBLIC ptxparse runtime_abi PRIVATE injector deps::fmt)
