// Maps statements to source lines, through `.loc` and `.file`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxparse {

/// The views last as long as the SourceMap that gave them.
struct SourceFrame {
  std::string_view file;
  uint32_t line = 0;
  bool is_user = false;  ///< It is not in a library.
};

struct SourceLocation {
  /// The user's own code: the outermost inlined frame that is not in a library; failing that, the
  /// nearest user line before; failing that, the outermost frame.
  std::string_view file;
  uint32_t line = 0;
  /// The innermost frame.
  std::string_view inner_file;
  uint32_t inner_line = 0;
  std::vector<SourceFrame> frames;  ///< The chain of inlined calls, innermost first.
  uint32_t column = 0;              ///< In `line`; 0 if it is not known.
  bool is_guess = false;  ///< The last of them is not of that chain, but the user's line before.

  /// The innermost frame that is not in a library; failing that, the outermost.
  const SourceFrame& user_frame() const;
};

/// Whether a path lies in the CUDA toolkit's headers, the system's, or Triton's own package.
bool is_library_path(std::string_view path);

/// The path that a `.file` string stands for. Compilers write a backslash as `\\`, and each byte
/// outside ASCII as an octal escape such as `\303`. Any other backslash stands for itself.
std::string unescape_path(std::string_view written);

class SourceMap {
 public:
  /// `module` supplies the `.file` table. Neither argument need outlive the map.
  SourceMap(const Module& module, const Function& function);

  /// Absent without line information. Statements before the function's first `.loc` share its
  /// location, and line 0 (compiler-made code) continues the location before it.
  std::optional<SourceLocation> at(size_t statement) const;

 private:
  struct Frame {
    uint32_t file = 0;  ///< An index into files_.
    uint32_t line = 0;
    bool is_user = false;
    uint32_t column = 0;
  };
  /// A frame, and the link of the one that it was inlined at.
  struct Link {
    Frame frame;
    std::optional<size_t> caller;
  };
  struct Entry {
    size_t statement = 0;
    Frame user;
    size_t innermost = 0;  ///< An index into links_.
    bool is_guess = false;
  };

  std::vector<Link> links_;
  std::vector<std::string> files_;
  std::vector<Entry> entries_;
};

}  // namespace ptxparse
