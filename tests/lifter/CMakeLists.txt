# The cases are compiled in, so that the program also runs where there is a GPU and no source tree.
file(GLOB case_files CONFIGURE_DEPENDS cases/*.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${case_files})
set(entries "")
foreach(file ${case_files})
  cmake_path(GET file STEM family)
  file(READ ${file} text)
  string(APPEND entries "{\"${family}\", R\"cases(${text})cases\"},\n")
endforeach()
file(CONFIGURE OUTPUT case_files.h @ONLY CONTENT [[
#include <string_view>
#include <utility>
constexpr std::pair<std::string_view, std::string_view> kCaseFiles[] = {@entries@};
]])

ptxprobe_test(lifter_test SOURCES *.cpp LIBRARIES lifter support standin_cuda oracle_support
              RUNS oracle_kernels oracle_runner ptxprobe ptxprobe_agent)
target_include_directories(lifter_test SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
