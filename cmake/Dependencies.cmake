# Third-party code. Everything is linked statically or is header-only, so that the installed
# programs need only the C library and the NVIDIA driver.

find_package(CUDAToolkit 12.4 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(FATAL_ERROR "The CUDA toolkit (12.4 or later) was not found. Install it from "
                      "https://developer.nvidia.com/cuda-downloads, then put nvcc on PATH "
                      "or pass -DCUDAToolkit_ROOT=DIR.")
endif()
add_library(deps::cuda_headers INTERFACE IMPORTED)
target_include_directories(deps::cuda_headers INTERFACE ${CUDAToolkit_INCLUDE_DIRS})

# CUPTI is opened at run time. scripts/setup.sh installs it if the toolkit has none that will do.
find_path(CUPTI_INCLUDE_DIR cupti_range_profiler.h NO_DEFAULT_PATH
          PATHS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include
                ${PROJECT_BINARY_DIR}/cupti/include)
if(NOT CUPTI_INCLUDE_DIR)
  message(FATAL_ERROR "The headers of CUPTI (12.6 or later) were not found. Run scripts/setup.sh, "
                      "or pass -DCUPTI_INCLUDE_DIR=DIR.")
endif()
add_library(deps::cupti_headers INTERFACE IMPORTED)
target_include_directories(deps::cupti_headers INTERFACE ${CUPTI_INCLUDE_DIR})

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

function(ptxprobe_static_dependency name archive)
  find_library(${name}_ARCHIVE ${archive} REQUIRED)
  add_library(deps::${name} STATIC IMPORTED)
  set_target_properties(deps::${name} PROPERTIES IMPORTED_LOCATION ${${name}_ARCHIVE})
endfunction()
ptxprobe_static_dependency(yaml libyaml-cpp.a)
ptxprobe_static_dependency(pcre2 libpcre2-8.a)
ptxprobe_static_dependency(zstd libzstd.a)
ptxprobe_static_dependency(lz4 liblz4.a)
if(PTXPROBE_TOOLCHAIN)
  # conda-forge has no static SQLite, so its shared library is installed beside the agent.
  file(REAL_PATH ${PTXPROBE_TOOLCHAIN}/lib/libsqlite3.so sqlite_file)
  add_library(deps::sqlite SHARED IMPORTED)
  set_target_properties(deps::sqlite PROPERTIES IMPORTED_LOCATION ${sqlite_file})
  install(FILES ${sqlite_file} DESTINATION lib/ptxprobe RENAME libsqlite3.so.0 COMPONENT product)
  set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/ptxprobe $ORIGIN/../libexec/ptxprobe)
else()
  ptxprobe_static_dependency(sqlite libsqlite3.a)
endif()

# Distributions ship fmt as a shared library only. Its header-only mode is slow to compile, so its
# out-of-line half is compiled once, here.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/fmt_static.cpp CONTENT [[
#include <fmt/format-inl.h>
namespace fmt::detail {
template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template locale_ref::locale_ref(const std::locale&);
template auto locale_ref::get<std::locale>() const -> std::locale;
template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl(locale_ref) -> char;
template void buffer<char>::append(const char*, const char*);
template void vformat_to(buffer<char>&, string_view, basic_format_args<format_context>, locale_ref);
}
]])
add_library(fmt_static STATIC ${PROJECT_BINARY_DIR}/fmt_static.cpp)
target_include_directories(fmt_static SYSTEM PUBLIC
                           $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
add_library(deps::fmt ALIAS fmt_static)
