# The package that find_package(ptxprobe) loads, in the build tree as when installed.
include(CMakePackageConfigHelpers)

set(package_dir lib/cmake/ptxprobe)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/${package_dir}/ptxprobeConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
foreach(name ptxprobeConfig ptxprobeInstrument)
  configure_file(cmake/package/${name}.cmake ${package_dir}/${name}.cmake COPYONLY)
endforeach()
configure_file(cmake/package/ptxprobeLibraries.cmake.in ${package_dir}/ptxprobeLibraries.cmake @ONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${package_dir}/ DESTINATION ${package_dir})

# The tests call ptxprobe_instrument() as users do.
add_executable(ptxprobe::ptxprobe ALIAS ptxprobe)
set_target_properties(ptxprobe PROPERTIES
                      PTXPROBE_BUILTIN_DIR ${PROJECT_BINARY_DIR}/share/ptxprobe/probes)
include(cmake/package/ptxprobeInstrument.cmake)
