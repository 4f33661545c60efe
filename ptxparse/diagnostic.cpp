// Showing errors in PTX text.
#include "ptxparse/diagnostic.h"

#include <algorithm>
#include <utility>

namespace ptxparse {
namespace {

constexpr size_t kContext = 60;  // Characters shown on each side of the caret.

std::string place(const Diagnostic& diagnostic) {
  return std::to_string(diagnostic.line) + ":" + std::to_string(diagnostic.column);
}

std::string_view line_of(std::string_view text, uint32_t number) {
  for (uint32_t line = 1; line < number; ++line) {
    const size_t end = text.find('\n');
    if (end == std::string_view::npos) return {};
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\n'));
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text;
}

}  // namespace

ParseError::ParseError(Diagnostic diagnostic)
    : std::runtime_error((diagnostic.line != 0 ? place(diagnostic) + ": " : "") +
                         diagnostic.message),
      diagnostic_(std::move(diagnostic)) {}

std::string render(const Diagnostic& diagnostic, std::string_view file, std::string_view text) {
  std::string out(file);
  if (diagnostic.line != 0) out += ":" + place(diagnostic);
  out += ": error: " + diagnostic.message + "\n";
  if (diagnostic.line != 0) {
    const std::string_view line = line_of(text, diagnostic.line);
    const size_t caret = std::min<size_t>(std::max(diagnostic.column, 1U) - 1, line.size());
    const size_t first = caret > kContext ? caret - kContext : 0;
    const std::string_view lead = first > 0 ? "..." : "";
    out += lead;
    // Replacing unprintable bytes keeps the caret aligned, and binary input off the terminal.
    for (const char c : line.substr(first, caret - first + kContext)) {
      out += c >= ' ' && c <= '~' ? c : (c == '\t' ? ' ' : '?');
    }
    if (caret + kContext < line.size()) out += "...";
    out += "\n" + std::string(lead.size() + caret - first, ' ') + "^\n";
  }
  if (!diagnostic.hint.empty()) out += "hint: " + diagnostic.hint + "\n";
  return out;
}

void fail(Position position, std::string message, std::string hint) {
  throw ParseError({position.line, position.column, std::move(message), std::move(hint)});
}

}  // namespace ptxparse
