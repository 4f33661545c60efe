# A driver with just enough in it to be looked up, and two libraries that define the same symbol.
add_library(agent_tiny_driver SHARED tiny_driver.cpp)
target_link_options(agent_tiny_driver PRIVATE LINKER:-Bsymbolic)
set_target_properties(agent_tiny_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
foreach(place first second)
  add_library(agent_${place}_library SHARED chained_library.cpp)
  target_compile_definitions(agent_${place}_library PRIVATE PLACE="${place}")
endforeach()

add_executable(agent_lookup_program lookup_program.cpp)
target_link_options(agent_lookup_program PRIVATE LINKER:--no-as-needed)
target_link_libraries(agent_lookup_program PRIVATE agent_first_library agent_second_library
                      ${CMAKE_DL_LIBS})

ptxprobe_test(agent_test
  SOURCES backlog_test.cpp closed_libraries_test.cpp image_size_test.cpp launch_arguments_test.cpp
          memory_map_test.cpp preload_test.cpp register_budget_test.cpp session_test.cpp
  LIBRARIES agent_core ${CMAKE_DL_LIBS})
target_compile_definitions(agent_test PRIVATE
  TINY_DRIVER="$<TARGET_FILE:agent_tiny_driver>"
  LOOKUP_PROGRAM="$<TARGET_FILE:agent_lookup_program>"
  NM="${CMAKE_NM}" READELF="${CMAKE_READELF}")
add_dependencies(agent_test ptxprobe_agent agent_tiny_driver agent_lookup_program)

# Linked ahead of the stand-in driver, the agent hooks this program as if it were preloaded.
set(agent ${PROJECT_SOURCE_DIR}/runtime/agent)
ptxprobe_test(agent_launch_test
  SOURCES capture_test.cpp flush_test.cpp graph_test.cpp green_context_test.cpp images_test.cpp
          launch_test.cpp loading_test.cpp
          scripted_ptxprobe.cpp ${agent}/deep_binding.cpp ${agent}/driver.cpp
          ${agent}/environment.cpp ${agent}/hook_table.cpp
  LIBRARIES ptxprobe_agent standin_cuda runtime_abi Threads::Threads ${CMAKE_DL_LIBS})
