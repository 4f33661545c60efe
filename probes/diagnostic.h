// Errors in a spec, with their location and a hint.
#pragma once

#include <stdexcept>
#include <string>

#include "probes/catalogue.h"

namespace ptxprobe::probes {

struct Diagnostic {
  std::string file;         ///< The source's name, or the option at fault, such as "-D".
  unsigned line = 0;        ///< From 1. 0 if the error has no location.
  unsigned column = 0;      ///< From 1, in characters.
  std::string source_line;  ///< That line, without its ending.
  std::string message;
  std::string hint;  ///< The fix, or empty.
};

/// "FILE:LINE:COL: error: MESSAGE", the line, a caret and the hint, with no final newline.
std::string to_string(const Diagnostic& diagnostic);

/// A bad spec, kernel pattern or override. what() is to_string(diagnostic()).
class SpecError : public std::runtime_error {
 public:
  explicit SpecError(Diagnostic diagnostic);
  const Diagnostic& diagnostic() const { return diagnostic_; }

 private:
  Diagnostic diagnostic_;
};

/// "did you mean 'x'?" if `name` looks like a misspelling of a known one. Otherwise the known
/// names, if they are few, or where to find them.
std::string suggest(std::string_view name, const Names& known);

}  // namespace ptxprobe::probes
