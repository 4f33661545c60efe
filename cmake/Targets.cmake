# How the project's libraries and test programs are built.

# ptxprobe_precompile(NAME HEADER): a precompiled header that ptxprobe_sources() can name.
function(ptxprobe_precompile name header)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE ${header})
endfunction()

# ptxprobe_sources(TARGET HEADER PATTERN...): compiles the files that match with the precompiled
# HEADER. A unity build compiles those of each folder as one file.
function(ptxprobe_sources target header)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  target_precompile_headers(${target} REUSE_FROM ${header})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PTXPROBE_UNITY} UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
endfunction()

# ptxprobe_library(NAME PATTERN...): a static library of the product.
function(ptxprobe_library name)
  add_library(${name} STATIC)
  ptxprobe_sources(${name} standard_headers ${ARGN})
  target_link_libraries(${name} PRIVATE deps::fmt)
endfunction()

ptxprobe_precompile(standard_headers ${CMAKE_CURRENT_LIST_DIR}/standard_headers.h)
