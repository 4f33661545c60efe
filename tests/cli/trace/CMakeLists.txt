add_executable(trace-devices devices.cpp)
target_link_libraries(trace-devices PRIVATE deps::cuda_headers CUDA::cuda_driver)
# A run path would lead to the toolkit's stub of the driver.
set_target_properties(trace-devices PROPERTIES SKIP_BUILD_RPATH ON)

ptxprobe_test(trace_test SOURCES merge_test.cpp record_test.cpp released_test.cpp
              terminal_test.cpp
              LIBRARIES test_live_run cli_report)
add_dependencies(trace_test ptxprobe ptxprobe_agent live-scenario run-launcher standin_cuda
                 trace-devices)
target_compile_definitions(trace_test PRIVATE
  PTXPROBE="$<TARGET_FILE:ptxprobe>"
  DEVICES="$<TARGET_FILE:trace-devices>"
  LAUNCHER="$<TARGET_FILE:run-launcher>"
  LIVE_SCENARIO="$<TARGET_FILE:live-scenario>"
  STANDIN_DIR="$<TARGET_FILE_DIR:standin_cuda>")

ptxprobe_test(stored_trace_test SOURCES stored_test.cpp threads_test.cpp LIBRARIES cli_trace)
