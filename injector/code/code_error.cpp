// NVRTC writes an error as
//
//   FILE(2): error: identifier "b" is undefined
//     return a + b;
//                ^
//
// and may follow it with notes of the same form, and with the instantiations that led there.
#include <algorithm>
#include <cctype>
#include <span>
#include <vector>

#include "injector/assemble/ptxas.h"
#include "injector/code/compile.h"

namespace ptxprobe::injector {
namespace {

using ptxparse::Position;

using Lines = std::span<const std::string_view>;

constexpr size_t kNone = std::string_view::npos;
/// Of the quoted source and its caret.
constexpr size_t kIndent = 2;

/// What follows the label if the line starts an error; else empty.
std::string_view error_text(std::string_view line) {
  if (line.starts_with(' ')) return {};
  const size_t label = std::min(line.find("error: "), line.find("error #"));
  const size_t colon = line.find(": ", label);
  return colon == kNone ? std::string_view() : line.substr(colon + 2);
}

/// The lines of the first error, up to the next.
std::vector<std::string_view> first_error(std::string_view log) {
  const std::vector<std::string_view> lines = split_lines(log);
  const auto is_error = [](std::string_view line) { return !error_text(line).empty(); };
  const auto first = std::ranges::find_if(lines, is_error);
  if (first == lines.end()) return {};
  return {first, std::find_if(first + 1, lines.end(), [&](std::string_view line) {
            return is_error(line) || line.find("): warning") != kNone;
          })};
}

uint32_t line_in(std::string_view file, std::string_view heading) {
  if (!heading.starts_with(file) || !heading.substr(file.size()).starts_with('(')) return 0;
  return leading_number(heading.substr(file.size() + 1));
}

uint32_t caret_column(Lines lines) {
  for (const std::string_view line : lines) {
    const size_t first = line.find_first_not_of(" \t");
    if (first != kNone && first >= kIndent && line.substr(first) == "^") return first - kIndent + 1;
  }
  return 1;
}

/// The error's own place; for one in a header or at the end, the first place of the code it names.
Position place_of(Lines error) {
  const std::string in_code = std::string(" of ") + kCodeFile;
  for (size_t i = 0; i < error.size(); ++i) {
    if (const uint32_t line = line_in(kCodeFile, error[i])) {
      return {line, caret_column(error.subspan(i))};
    }
    constexpr std::string_view kAtLine = "at line ";
    const size_t at = error[i].rfind(kAtLine);
    if (at != kNone && error[i].ends_with(in_code)) {
      return {leading_number(error[i].substr(at + kAtLine.size())), 1};
    }
  }
  return {};
}

std::string hint_for(std::string_view message) {
  if (message.find("open source file") != kNone) {
    return "only <cstdint> and the headers of NVRTC's toolkit are there; math functions need none";
  }
  if (message.ends_with("_t\" is undefined")) return "#include <cstdint> has uint32_t and the like";
  return {};
}

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

/// The length of the comment, literal, word or other character that `text` starts with.
size_t token_length(std::string_view text) {
  const auto through = [&](std::string_view end) {
    const size_t at = text.find(end, 2);
    return at == kNone ? text.size() : at + end.size();
  };
  if (text.starts_with("//")) return through("\n");
  if (text.starts_with("/*")) return through("*/");
  size_t length = 1;
  if (text[0] == '"' || text[0] == '\'') {
    while (length < text.size() && text[length] != text[0]) length += text[length] == '\\' ? 2 : 1;
    return std::min(length + 1, text.size());
  }
  const bool is_number = std::isdigit(static_cast<unsigned char>(text[0])) != 0;
  while (is_word_character(text[0]) && length < text.size() &&
         (is_word_character(text[length]) || (is_number && text[length] == '\''))) {
    ++length;
  }
  return length;
}

}  // namespace

uint32_t first_error_line(std::string_view log, std::string_view file) {
  const std::vector<std::string_view> error = first_error(log);
  return error.empty() ? 0 : line_in(file, error.front());
}

probes::CodeError compiler_error(std::string_view log) {
  const std::vector<std::string_view> error = first_error(log);
  if (error.empty())
    return error_at({}, "NVRTC failed: " + std::string(log.substr(0, log.find('\n'))));
  const std::string_view message = error_text(error.front());
  return error_at(place_of(error), std::string(message), hint_for(message));
}

Position find_declaration(std::string_view code, std::string_view name) {
  int depth = 0;
  for (size_t at = 0; at < code.size();) {
    const std::string_view token = code.substr(at, token_length(code.substr(at)));
    const size_t next = code.find_first_not_of(" \t\r\n", at + token.size());
    if (depth == 0 && token == name && next != kNone && code[next] == '(') {
      const std::string_view before = code.substr(0, at);
      return {static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
              static_cast<uint32_t>(at - before.rfind('\n'))};
    }
    if (token == "{") ++depth;
    if (token == "}") --depth;
    at += token.size();
  }
  return {};
}

}  // namespace ptxprobe::injector
