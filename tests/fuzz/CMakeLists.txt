ptxprobe_test(fuzz_regression_test
  SOURCES huge_input_test.cpp regression_test.cpp LIBRARIES report)

# ptxprobe_fuzz_target(NAME LIBRARY...): NAME_target.cpp, for the regression test and, in a build
# that has libFuzzer, as the program fuzz-NAME.
function(ptxprobe_fuzz_target name)
  add_library(fuzz_${name} STATIC ${name}_target.cpp)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_libraries(fuzz_regression_test PRIVATE fuzz_${name})
  # Without libFuzzer the entry is still compiled, so that it is checked like any other file.
  add_library(fuzz_${name}_entry OBJECT entry.cpp)
  target_compile_definitions(fuzz_${name}_entry PRIVATE PTXPROBE_FUZZ_TARGET=${name})
  if(PTXPROBE_FUZZERS)
    add_executable(fuzz-${name})
    target_link_libraries(fuzz-${name} PRIVATE fuzz_${name}_entry fuzz_${name})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  endif()
endfunction()

ptxprobe_fuzz_target(ptx ptxparse)
ptxprobe_fuzz_target(image session)
ptxprobe_fuzz_target(listing lifter deps::fmt)
ptxprobe_fuzz_target(spec probes)
ptxprobe_fuzz_target(trace recording report)
