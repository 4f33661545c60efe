add_executable(ptxprobe-first-launch first_launch.cpp)
target_link_libraries(ptxprobe-first-launch PRIVATE injector deps::fmt)
set_target_properties(ptxprobe-first-launch PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks)
