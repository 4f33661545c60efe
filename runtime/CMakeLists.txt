ptxprobe_library(runtime_abi abi/*.cpp)
target_link_libraries(runtime_abi PUBLIC support)

ptxprobe_library(runtime_collector collector/*.cpp collector/checks/*.cpp)
target_link_libraries(runtime_collector PUBLIC runtime_abi Threads::Threads)

add_subdirectory(device)
add_subdirectory(agent)
