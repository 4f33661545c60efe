add_library(cli_twins STATIC program_assemblers.cpp twin_service.cpp)
target_link_libraries(cli_twins PUBLIC cli_cache cli_manifest injector_assemble probes runtime_abi
                      PRIVATE injector deps::fmt)

add_library(cli_manifest STATIC find_manifests.cpp manifest.cpp)
target_link_libraries(cli_manifest PUBLIC probes ptxparse
                      PRIVATE deps::fmt nlohmann_json::nlohmann_json)

add_library(cli_twin_check STATIC twin_check.cpp)
target_link_libraries(cli_twin_check PUBLIC probes PRIVATE cli_trace)

foreach(part cache report trace metrics run)
  add_subdirectory(${part})
endforeach()

add_executable(ptxprobe
  command_line.cpp
  ctl.cpp
  doctor.cpp
  files.cpp
  json_line.cpp
  kernel_inventory.cpp
  list_catalogue.cpp
  list_kernels.cpp
  main.cpp
  messages.cpp
  option_parser.cpp
  module_rewriter.cpp
  report_command.cpp
  rewrite.cpp
  run_options.cpp
  specs.cpp
  test_kernel.cpp
  tool_options.cpp)
set_source_files_properties(run_options.cpp PROPERTIES
  COMPILE_DEFINITIONS PTXPROBE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(option_parser.cpp PROPERTIES
  COMPILE_OPTIONS -O1)  # CLI11 is slow to optimise, and runs once.
target_link_libraries(ptxprobe PRIVATE
  cli_manifest cli_run cli_trace cli_twin_check cli_twins injector injector_assemble
  CLI11::CLI11 deps::cuda_headers deps::fmt nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_link_options(ptxprobe PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)
install(TARGETS ptxprobe RUNTIME DESTINATION bin)

# The program finds the built-in specs relative to itself, in the build tree as when installed.
file(GLOB builtin_specs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/probes/builtin/*.yaml)
foreach(spec ${builtin_specs})
  cmake_path(GET spec FILENAME name)
  configure_file(${spec} ${PROJECT_BINARY_DIR}/share/ptxprobe/probes/${name} COPYONLY)
endforeach()
install(FILES ${builtin_specs} DESTINATION share/ptxprobe/probes)
