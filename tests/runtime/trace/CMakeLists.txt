ptxprobe_test(trace_format_test SOURCES format_test.cpp records_test.cpp LIBRARIES runtime_trace)
