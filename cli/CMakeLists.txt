add_executable(ptxprobe)
ptxprobe_sources(ptxprobe standard_headers *.cpp)
target_compile_definitions(ptxprobe PRIVATE PTXPROBE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(option_parser.cpp PROPERTIES COMPILE_OPTIONS -O0
                            SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(ptxprobe PRIVATE
  session CLI11::CLI11 deps::cuda_headers deps::fmt  ${CMAKE_DL_LIBS})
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
configure_file(../probes/rules.yaml ${PROJECT_BINARY_DIR}/share/ptxprobe/rules.yaml COPYONLY)
install(FILES ../probes/rules.yaml DESTINATION share/ptxprobe)
