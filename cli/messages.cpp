#include "cli/messages.h"

#include <fmt/core.h>
#include <fmt/format.h>

namespace ptxprobe::cli {

std::string explain(abi::Outcome outcome, std::string_view detail) {
  const std::string_view explanation = abi::describe(outcome).explanation;
  return detail.empty() ? std::string(explanation) : fmt::format("{} ({})", explanation, detail);
}

ptxparse::Diagnostic placed(const ptxparse::ParseError& error, const ptxparse::Function& kernel) {
  ptxparse::Diagnostic diagnostic = error.diagnostic();
  if (diagnostic.line == 0) {
    diagnostic.line = kernel.position.line;
    diagnostic.column = kernel.position.column;
  }
  return diagnostic;
}

}  // namespace ptxprobe::cli
