# Installs ptxparse and the injector, for cmake/package/ptxprobeLibraries.cmake.in to import.
install(TARGETS support ptxparse probes injector runtime_abi emit_ptx flight_emit_ptx bundle_ptx
                checks_ptx fmt_static
        ARCHIVE DESTINATION lib/ptxprobe COMPONENT libraries)
foreach(archive ${pcre2_ARCHIVE} ${yaml_ARCHIVE})
  cmake_path(GET archive FILENAME name)
  file(REAL_PATH ${archive} archive)
  install(FILES ${archive} DESTINATION lib/ptxprobe RENAME ${name} COMPONENT libraries)
endforeach()

function(ptxprobe_install_headers folder)
  list(TRANSFORM ARGN REPLACE ".+" "${folder}/\\0.h")
  install(FILES ${ARGN} DESTINATION include/ptxprobe/${folder} COMPONENT libraries)
endfunction()
ptxprobe_install_headers(ptxparse ast builder cfg compact_vector diagnostic facts image limits
                         liveness loops names parser printer source_map symbols)
ptxprobe_install_headers(probes catalogue checks diagnostic expr kernel_pattern placeholders spec term user_code)
ptxprobe_install_headers(injector injector refusal)
ptxprobe_install_headers(runtime/abi call_stack checks footprint launch_facts layout messages outcome
                         row_shards site_table)
