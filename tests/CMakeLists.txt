find_package(GTest REQUIRED)
include(GoogleTest)

# Tests that use outside PTX read it from this folder, and skip where it is absent.
set(PTXPROBE_TEST_INPUTS ${PROJECT_SOURCE_DIR}/../shared CACHE PATH
    "Folder that holds the optional ptx-corpus/")

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)

# Test bodies compile three times as fast without optimisation.
ptxprobe_precompile(test_headers ${PROJECT_SOURCE_DIR}/cmake/test_headers.h)
target_compile_options(test_headers PRIVATE -O0)
target_link_libraries(test_headers PUBLIC GTest::gmock)

# ptxprobe_test_sources(TARGET PATTERN...)
function(ptxprobe_test_sources target)
  ptxprobe_sources(${target} test_headers ${ARGN})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PUBLIC GTest::gmock deps::fmt)
endfunction()

# Where tests find their inputs, and the programs that they run.
add_library(test_paths INTERFACE)
target_compile_definitions(test_paths INTERFACE
  PTXPROBE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  PTXPROBE_BINARY_DIR="${PROJECT_BINARY_DIR}"
  PTXPROBE_TEST_INPUTS="${PTXPROBE_TEST_INPUTS}"
  PTXPROBE_CUDA_BIN_DIR="${CUDAToolkit_BIN_DIR}"
  PTXPROBE_CUDA_LIB_DIR="${CUDAToolkit_LIBRARY_DIR}"
  PTXPROBE="$<TARGET_FILE:ptxprobe>"
  AGENT="$<TARGET_FILE:ptxprobe_agent>"
  DEVICES="$<TARGET_FILE:trace-devices>"
  LAUNCHER="$<TARGET_FILE:run-launcher>"
  LIVE_SCENARIO="$<TARGET_FILE:live-scenario>"
  SPMV="$<TARGET_FILE:sample-spmv-driver>"
  STANDIN_DIR="$<TARGET_FILE_DIR:standin_cuda>")

# ptxprobe_test(NAME SOURCES PATTERN... LIBRARIES ... RUNS ...): a GoogleTest program whose cases
# CTest lists. RUNS names the other targets that they need.
function(ptxprobe_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBRARIES;RUNS" ${ARGN})
  add_executable(${name})
  ptxprobe_test_sources(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} test_paths test_support GTest::gtest_main)
  add_dependencies(${name} test_support ${ARG_RUNS})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 900
    ENVIRONMENT_MODIFICATION PATH=path_list_append:${PROJECT_BINARY_DIR}/libexec/ptxprobe)
endfunction()

foreach(part support ptxparse probes runtime injector recording report session cli standin oracle lifter
             gpu fuzz benchmarks python)
  add_subdirectory(${part})
endforeach()

add_test(NAME scripts.setup COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts/setup_test.sh)
