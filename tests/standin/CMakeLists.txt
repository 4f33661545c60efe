# A stand-in for libcuda.so.1 that interprets PTX. It is a test instrument and is never installed.

add_library(standin_event_log STATIC interpreter/event_log.cpp)

file(GLOB interpreter CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} interpreter/*.cpp)
list(REMOVE_ITEM interpreter interpreter/event_log.cpp)
ptxprobe_library(standin_interpreter ${interpreter})
target_link_libraries(standin_interpreter PUBLIC standin_event_log ptxparse deps::fmt)

add_library(standin_cuda SHARED)
ptxprobe_sources(standin_cuda standard_headers driver/*.cpp)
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

# Stand-ins for the libraries that profiles use, in a folder of their own.
add_library(standin_cupti SHARED)
ptxprobe_sources(standin_cupti standard_headers tools/cupti*.cpp)
target_link_libraries(standin_cupti PRIVATE standin_cuda deps::cupti_headers nlohmann_json::nlohmann_json)
set_target_properties(standin_cupti PROPERTIES OUTPUT_NAME cupti SOVERSION 13)
add_library(standin_nvml SHARED tools/nvml.cpp)
set_target_properties(standin_nvml PROPERTIES OUTPUT_NAME nvidia-ml SOVERSION 1)
set_target_properties(standin_cupti standin_nvml PROPERTIES
  CXX_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/tools)

ptxprobe_test(standin_test
  SOURCES arithmetic_test.cpp driver_test.cpp gpu_fixture.cpp simt_test.cpp
  LIBRARIES standin_cuda)
