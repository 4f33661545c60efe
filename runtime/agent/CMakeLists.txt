# The parts that need no driver, which tests link too.
add_library(agent_core STATIC
  backlog.cpp closed_libraries.cpp jit_options.cpp launch_arguments.cpp register_budget.cpp
  session.cpp facts/memory_map.cpp facts/phase_facts.cpp
  host/host_log.cpp host/live_allocations.cpp host/phase_path.cpp host/phases.cpp)
target_link_libraries(agent_core PUBLIC runtime_abi deps::cuda_headers Threads::Threads)

add_library(ptxprobe_agent SHARED
  agent.cpp context.cpp contexts.cpp device_memory.cpp driver.cpp hook_table.cpp
  graph_executable.cpp graph_nodes.cpp graph_replay.cpp graphs.cpp hooks_events.cpp hooks_graphs.cpp
  hooks_captures.cpp hooks_contexts.cpp hooks_launches.cpp hooks_lookup.cpp hooks_modules.cpp
  idle_waits.cpp image.cpp kernel.cpp modules.cpp overhead_budget.cpp planned_launch.cpp
  facts/hooks_memory.cpp facts/memory_facts.cpp
  host/gpu_clock.cpp host/gpu_timer.cpp host/hooks_phases.cpp host/hooks_resources.cpp
  host/hooks_transfers.cpp host/host_trace.cpp host/traced_call.cpp host/traced_launch.cpp
  deep_binding.cpp environment.cpp hooks_exec.cpp python/interpreter.cpp
  stack_limit.cpp twin.cpp footprints.cpp)
ptxprobe_embed(ptxprobe_agent ptxprobe_frameworks_py ${CMAKE_CURRENT_SOURCE_DIR}/python/frameworks.py)
target_precompile_headers(agent_core REUSE_FROM standard_headers)
target_precompile_headers(ptxprobe_agent REUSE_FROM standard_headers)
target_link_libraries(ptxprobe_agent PRIVATE agent_core flush_fatbin ${CMAKE_DL_LIBS})

# The program may bring another C++ library, or none.
target_link_options(ptxprobe_agent PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-Bsymbolic
  LINKER:--gc-sections LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete)
set_target_properties(ptxprobe_agent PROPERTIES
  OUTPUT_NAME ptxprobe-agent
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptxprobe
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# The hooks on dlsym and dlopen must end in a tail call in every kind of build.
set_source_files_properties(hooks_lookup.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS
  "-O2;-foptimize-sibling-calls;-fno-sanitize=all;-fno-profile-arcs")

install(TARGETS ptxprobe_agent LIBRARY DESTINATION lib/ptxprobe)

# The name under which it is preloaded. session/preload.cpp says why.
set(preloaded_name ${PROJECT_BINARY_DIR}/lib/ptxprobe/libptxprobe-agent.so-before-libasan.so)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ptxprobe)
file(CREATE_LINK libptxprobe-agent.so ${preloaded_name} SYMBOLIC)
install(FILES ${preloaded_name} DESTINATION lib/ptxprobe)

configure_file(../include/ptxprobe/phase.h ${PROJECT_BINARY_DIR}/include/ptxprobe/phase.h COPYONLY)
install(FILES ../include/ptxprobe/phase.h DESTINATION include/ptxprobe)
