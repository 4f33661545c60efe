ptxprobe_test(collector_test
  SOURCES drain_test.cpp drain_threads_test.cpp session_test.cpp totals_test.cpp
  LIBRARIES runtime_collector)
