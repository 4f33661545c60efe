# A stand-in for libcuda.so.1 that interprets PTX. It is a test instrument and is never installed.

add_library(standin_event_log STATIC interpreter/event_log.cpp)

add_library(standin_interpreter STATIC
  interpreter/address_space.cpp
  interpreter/alu_float.cpp
  interpreter/alu_integer.cpp
  interpreter/executor.cpp
  interpreter/executor_control.cpp
  interpreter/executor_memory.cpp
  interpreter/executor_sync.cpp
  interpreter/grid.cpp
  interpreter/instruction_decoder.cpp
  interpreter/kernel_decoder.cpp
  interpreter/loaded_module.cpp
  interpreter/name_table.cpp
  interpreter/reconvergence.cpp
  interpreter/settings.cpp
  interpreter/value.cpp
  interpreter/warp.cpp)
target_compile_options(standin_interpreter PRIVATE -O2 -fno-semantic-interposition)
target_link_libraries(standin_interpreter PUBLIC standin_event_log ptxparse deps::fmt)

add_library(standin_cuda SHARED
  driver/api_context.cpp
  driver/api_graph.cpp
  driver/api_green.cpp
  driver/api_lookup.cpp
  driver/api_memory.cpp
  driver/api_module.cpp
  driver/api_stream.cpp
  driver/api_unified.cpp
  driver/launch.cpp
  driver/machine.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/driver/exports.map)
set_target_properties(standin_cuda PROPERTIES
  OUTPUT_NAME cuda
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  LINK_DEPENDS ${exports})
target_link_libraries(standin_cuda PUBLIC deps::cuda_headers
                      PRIVATE standin_interpreter Threads::Threads)
# -Bsymbolic: its own calls and cuGetProcAddress must not resolve to a preloaded agent's hooks.
# nodelete: its thread outlives a dlclose.
target_link_options(standin_cuda PRIVATE
  LINKER:--version-script=${exports} LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:-z,defs)

ptxprobe_test(standin_test
  SOURCES arithmetic_test.cpp driver_test.cpp gpu_fixture.cpp simt_test.cpp
  LIBRARIES standin_cuda)
