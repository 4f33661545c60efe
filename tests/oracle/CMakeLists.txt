# Tests that judge the real ptxprobe by what the original kernel does on the stand-in.

add_executable(oracle_runner runner.cpp)
target_link_libraries(oracle_runner PRIVATE standin_cuda)
# With no run path, LD_LIBRARY_PATH chooses between the stand-in and a real driver.
set_target_properties(oracle_runner PROPERTIES SKIP_BUILD_RPATH ON)

set(kernels ${CMAKE_CURRENT_BINARY_DIR}/kernels.ptx)
add_custom_command(
  OUTPUT ${kernels}
  COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++17 -ptx -lineinfo
          -arch=compute_75 ${CMAKE_CURRENT_SOURCE_DIR}/kernels.cu -o ${kernels}
  DEPENDS kernels.cu
  VERBATIM)
add_custom_target(oracle_kernels DEPENDS ${kernels})

# Optimised, unlike test bodies: it goes through hundreds of thousands of events.
add_library(oracle_support STATIC compare.cpp random_kernel.cpp random_tables.cpp
            random_trigger.cpp small_kernel.cpp workload.cpp)
target_compile_options(oracle_support PRIVATE -O1)
target_link_libraries(oracle_support PUBLIC standin_event_log test_probed_run deps::fmt GTest::gtest)

ptxprobe_test(oracle_test
  SOURCES bundles_test.cpp fields_test.cpp firing_notes_test.cpp footprint_test.cpp
          kernels_test.cpp many_sites_test.cpp naive_test.cpp points_test.cpp readings_test.cpp
          rings_test.cpp row_shards_test.cpp stripes_test.cpp triggers_test.cpp tuning_test.cpp
          uniform_flow_test.cpp
  LIBRARIES oracle_support Threads::Threads)
add_dependencies(oracle_test oracle_runner oracle_kernels ptxprobe ptxprobe_agent)

# The collector's half of the ring protocol, compiled again under ThreadSanitizer.
include(CheckCXXSourceRuns)
set(CMAKE_REQUIRED_FLAGS -fsanitize=thread)
check_cxx_source_runs("int main() {}" PTXPROBE_HAS_TSAN)
unset(CMAKE_REQUIRED_FLAGS)
set(collector ${PROJECT_SOURCE_DIR}/runtime/collector)
ptxprobe_test(drain_race_test
  SOURCES drain_race_test.cpp ${collector}/captures.cpp ${collector}/decoder.cpp
          ${collector}/bundle_reader.cpp
          ${collector}/drain.cpp ${collector}/mirrors.cpp
          ${PROJECT_SOURCE_DIR}/tests/runtime/collector/drain_threads_test.cpp
          ${collector}/shared_words.cpp ${collector}/stacks.cpp ${collector}/twin_tables.cpp
          ${PROJECT_SOURCE_DIR}/runtime/abi/call_stack.cpp
  LIBRARIES support Threads::Threads)
if(PTXPROBE_HAS_TSAN AND NOT PTXPROBE_SANITIZE)
  set_target_properties(drain_race_test PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  target_compile_options(drain_race_test PRIVATE -fsanitize=thread -g1)
  target_link_options(drain_race_test PRIVATE -fsanitize=thread)
  target_compile_definitions(drain_race_test PRIVATE PTXPROBE_HAS_TSAN)
endif()

# One folder that runs on a machine with a GPU and no source tree: bundle/run_on_gpu.sh.
set(bundle ${CMAKE_CURRENT_BINARY_DIR}/bundle)
add_custom_target(oracle_bundle
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${bundle}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${bundle}/tests/bin ${bundle}/tests/oracle
          ${bundle}/tests/standin
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_BINARY_DIR}/bin ${bundle}/bin
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${PROJECT_BINARY_DIR}/lib ${bundle}/lib
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:oracle_test> $<TARGET_FILE:oracle_runner>
          $<TARGET_FILE:standin_test> ${bundle}/tests/bin
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:standin_cuda> ${bundle}/tests/standin
  COMMAND ${CMAKE_COMMAND} -E copy ${kernels} ${bundle}/tests/oracle
  COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/run_on_gpu.sh ${bundle}
  COMMAND ${CMAKE_STRIP} ${bundle}/tests/bin/oracle_test ${bundle}/tests/bin/standin_test
  VERBATIM)
add_dependencies(oracle_bundle oracle_test standin_test)
