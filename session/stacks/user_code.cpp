#include "session/stacks/user_code.h"

#include <algorithm>
#include <filesystem>

#include "lifter/closed_libraries.h"
#include "ptxparse/source_map.h"

namespace ptxprobe::session {
namespace {

bool has_any(std::string_view path, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return path.find(part) != path.npos; });
}

bool is_installed(std::string_view path) {
  return has_any(path, {"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3."});
}

}  // namespace

bool is_user_source(std::string_view path) {
  return !path.empty() && !is_installed(path) && !ptxparse::is_library_path(path);
}

bool is_user_python(const abi::Frame& frame) {
  // Libraries generate code under such names, but they are also those of `python -c` and a prompt.
  if (frame.file.starts_with('<')) {
    return frame.file.starts_with("<stdin") || frame.file.starts_with("<python-input") ||
           frame.file.starts_with("<ipython-input") ||
           (frame.file == "<string>" && frame.function == "<module>");
  }
  const std::filesystem::path path = frame.file;
  const bool is_packages_command = path.parent_path().filename() == "bin" && !path.has_extension();
  return frame.line != 0 && !is_packages_command && is_user_source(frame.file);
}

bool is_user_object(std::string_view path) {
  const bool is_systems = path.starts_with("/lib") || path.starts_with("/usr/lib");
  return !path.empty() && !is_systems && !is_installed(path) &&
         !has_any(path, {"/libcuda.so", "/libcudart.so"}) &&
         !lifter::is_closed_library(path.substr(path.rfind('/') + 1));
}

}  // namespace ptxprobe::session
