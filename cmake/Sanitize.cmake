# AddressSanitizer and UndefinedBehaviorSanitizer, for the tests of host code and the fuzzers. An
# agent built this way loads only into programs that are sanitized too.
option(PTXPROBE_SANITIZE "Build under ASan and UBSan, as scripts/sanitize.sh does" OFF)
option(PTXPROBE_FUZZERS "With PTXPROBE_SANITIZE and Clang, build the fuzzers too" OFF)
if(NOT PTXPROBE_SANITIZE)
  return()
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitizers} -fno-omit-frame-pointer)
add_link_options(${sanitizers})
# An index past the end of a view or a vector often stays inside the allocation, where ASan is blind.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
# Clang links the sanitizers' runtime into programs only, so this overrides a library's `-z defs`.
string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -Wl,-z,undefs")

if(PTXPROBE_FUZZERS)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=fuzzer-no-link)
else()
  # Optimising would take longer than the tests do.
  set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
endif()
