// A place in the probed program.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/abi/site_table.h"

namespace ptxprobe {

struct Location {
  std::string file;  ///< Empty without line information.
  uint64_t line = 0;
  uint64_t ptx_line = 0;       ///< 0 if it is not known.
  std::string kernel;          ///< Empty if it is not known.
  std::optional<uint64_t> pc;  ///< In lifted code, the machine instruction's offset.

  static Location of(const std::string& kernel, const abi::Site& site) {
    const abi::Frame* own = site.stack ? site.stack->user_frame() : nullptr;
    return {own != nullptr ? own->file : site.file, own != nullptr ? own->line : site.line,
            site.ptx_line, kernel,
            site.is_lifted ? std::optional<uint64_t>(site.pc) : std::nullopt};
  }

  bool is_known() const { return !file.empty() || ptx_line != 0 || pc; }

  /// Equal for all locations on one source line, or failing that on one instruction of a kernel.
  Location whole_line() const {
    return file.empty() ? Location{.ptx_line = ptx_line, .kernel = kernel, .pc = pc}
                        : Location{file, line};
  }

  /// "src/k.cu:12", "PTX line 33" or "SASS:0x1a0".
  std::string text() const {
    if (file.empty() && pc) return fmt::format("SASS:{:#x}", *pc);
    return file.empty() ? "PTX line " + std::to_string(ptx_line)
                        : file + ':' + std::to_string(line);
  }

  auto operator<=>(const Location&) const = default;
};

}  // namespace ptxprobe
