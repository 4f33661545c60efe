add_executable(ptxprobe-large-page large_page.cpp synthetic_run.cpp)
target_link_libraries(ptxprobe-large-page PRIVATE report test_browser deps::fmt)
set_target_properties(ptxprobe-large-page PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
