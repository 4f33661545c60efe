ptxprobe_test(collector_test SOURCES collector/*.cpp LIBRARIES runtime_collector)

add_subdirectory(agent)
