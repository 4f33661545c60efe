// A place in the probed program.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/abi/site_table.h"

namespace ptxprobe {

struct Location {
  std::string file;  ///< Empty without line information.
  uint64_t line = 0;
  uint64_t ptx_line = 0;  ///< 0 if it is not known.
  std::string kernel;     ///< Empty if it is not known.

  static Location of(const std::string& kernel, const abi::Site& site) {
    return {site.file, site.line, site.ptx_line, kernel};
  }

  bool is_known() const { return !file.empty() || ptx_line != 0; }

  /// Equal for all locations on one source line, or failing that on one line of a kernel's PTX.
  Location whole_line() const {
    return file.empty() ? Location{.ptx_line = ptx_line, .kernel = kernel} : Location{file, line};
  }

  /// "src/k.cu:12" or "PTX line 33".
  std::string text() const {
    return file.empty() ? "PTX line " + std::to_string(ptx_line)
                        : file + ':' + std::to_string(line);
  }

  auto operator<=>(const Location&) const = default;
};

}  // namespace ptxprobe
