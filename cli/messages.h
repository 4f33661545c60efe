// Errors and warnings for the user.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "ptxparse/ast.h"
#include "ptxparse/diagnostic.h"
#include "runtime/abi/outcome.h"
#include "support/terminal.h"

namespace ptxprobe::cli {

/// A fault at a place in a file. what() is complete: "FILE:LINE:COL: error: ..." and a newline.
class SourceError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Why a kernel cannot be probed: "its module has no PTX (DETAIL)".
std::string explain(abi::Outcome outcome, std::string_view detail);

/// What the analysis of `kernel` has found wrong, at the kernel's own place if it has none.
ptxparse::Diagnostic placed(const ptxparse::ParseError& error, const ptxparse::Function& kernel);

}  // namespace ptxprobe::cli
