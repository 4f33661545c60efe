# A driver with just enough in it to be looked up, and two libraries that define the same symbol.
add_library(agent_tiny_driver SHARED tiny_driver.cpp)
target_link_libraries(agent_tiny_driver PRIVATE deps::cuda_headers)
target_link_options(agent_tiny_driver PRIVATE LINKER:-Bsymbolic)
set_target_properties(agent_tiny_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
foreach(place first second)
  add_library(agent_${place}_library SHARED chained_library.cpp)
  target_compile_definitions(agent_${place}_library PRIVATE PLACE="${place}")
endforeach()

add_executable(agent_lookup_program lookup_program.cpp)
target_link_options(agent_lookup_program PRIVATE LINKER:--no-as-needed)
target_link_libraries(agent_lookup_program PRIVATE agent_first_library agent_second_library
                      deps::cuda_headers ${CMAKE_DL_LIBS})

# The agent exports only its hooks, so the parts that need no driver are compiled again here.
set(agent ${PROJECT_SOURCE_DIR}/runtime/agent)
ptxprobe_test(agent_test
  SOURCES *_test.cpp ${agent}/client.cpp ${agent}/launch/image.cpp
          ${agent}/profile/launch_history.cpp
  LIBRARIES runtime_abi deps::cuda_headers Threads::Threads ${CMAKE_DL_LIBS}
  RUNS ptxprobe_agent agent_tiny_driver agent_lookup_program)
target_compile_definitions(agent_test PRIVATE
  TINY_DRIVER="$<TARGET_FILE:agent_tiny_driver>"
  LOOKUP_PROGRAM="$<TARGET_FILE:agent_lookup_program>"
  IS_SANITIZED=$<BOOL:${PTXPROBE_SANITIZE}>
  NM="${CMAKE_NM}" READELF="${CMAKE_READELF}")

# Linked ahead of the stand-in driver, the agent hooks this program as if it were preloaded.
ptxprobe_test(agent_launch_test
  SOURCES hooks/*.cpp
  LIBRARIES ptxprobe_agent standin_cuda runtime_abi Threads::Threads ${CMAKE_DL_LIBS})
