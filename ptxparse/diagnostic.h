// Errors in PTX text.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "ptxparse/ast.h"

namespace ptxparse {

struct Diagnostic {
  uint32_t line = 0;    ///< From 1.
  uint32_t column = 0;  ///< From 1, in bytes.
  std::string message;
  std::string hint;  ///< May be empty.
};

/// what() is "LINE:COL: message".
class ParseError : public std::runtime_error {
 public:
  explicit ParseError(Diagnostic diagnostic);
  const Diagnostic& diagnostic() const { return diagnostic_; }

 private:
  Diagnostic diagnostic_;
};

/// "FILE:LINE:COL: error: message", the line of `text` (cut if long), a caret and the hint.
/// Ends with a newline.
std::string render(const Diagnostic& diagnostic, std::string_view file, std::string_view text);

/// Throws ParseError.
[[noreturn]] void fail(Position position, std::string message, std::string hint = {});

}  // namespace ptxparse
