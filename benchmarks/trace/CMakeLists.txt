add_executable(ptxprobe-trace-speed synthetic_gpu.cpp trace_speed.cpp)
target_link_libraries(ptxprobe-trace-speed PRIVATE recording deps::fmt)
ptxprobe_libexec(ptxprobe-trace-speed)
