# LLVM 19's NVPTX back end as deps::llvm, linked statically. llvm-config is asked rather than LLVM's
# CMake package, which also requires development files that the back end does not use.
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)

function(ptxprobe_llvm_config variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(words UNIX_COMMAND "${text}")
  set(${variable} ${words} PARENT_SCOPE)
endfunction()

ptxprobe_llvm_config(llvm_version --version)
if(NOT llvm_version MATCHES "^19\\.")
  message(FATAL_ERROR "LLVM 19 is needed, but ${LLVM_CONFIG} is ${llvm_version}. Install "
                      "llvm-19-dev, or pass -DLLVM_CONFIG=PATH.")
endif()
ptxprobe_llvm_config(llvm_include_dir --includedir)
set(llvm_components nvptx instcombine scalaropts demangle symbolize)  # The installed package links them too.
ptxprobe_llvm_config(llvm_archives --link-static --libfiles ${llvm_components})
ptxprobe_static_dependency(zlib libz.a)

add_library(deps::llvm INTERFACE IMPORTED)
target_include_directories(deps::llvm INTERFACE ${llvm_include_dir})
target_link_libraries(deps::llvm INTERFACE ${llvm_archives} deps::zlib deps::zstd Threads::Threads
                                           ${CMAKE_DL_LIBS})
