#include "support/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "support/text.h"
#include "support/write_all.h"

namespace ptxprobe {
namespace {

constexpr std::string_view kBold = "\x1b[1m";
constexpr std::string_view kRed = "\x1b[1;31m";
constexpr std::string_view kYellow = "\x1b[1;33m";
constexpr std::string_view kCyan = "\x1b[36m";
constexpr std::string_view kPlain = "\x1b[0m";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// `line` with the part from `from` up to `to` in `colour`.
std::string painted(std::string_view line, size_t from, size_t to, std::string_view colour) {
  std::string out(line.substr(0, from));
  return out.append(colour).append(line, from, to - from).append(kPlain).append(line, to);
}

std::string coloured_line(std::string_view line) {
  if (line.starts_with("== ")) {
    return painted(line, 0, line.size(), line.starts_with("== Ran unprobed") ? kYellow : kBold);
  }
  constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kLabels = {
      {{"ptxprobe: error:", kRed},
       {"ptxprobe: warning:", kYellow},
       {"ptxprobe: results may be missing:", kRed}}};
  for (const auto& [label, colour] : kLabels) {
    if (line.starts_with(label)) return painted(line, 0, label.size(), colour);
  }
  // A bar follows its count after two spaces.
  const size_t bar = line.find_last_not_of('#') + 1;
  if (bar >= 3 && bar < line.size() && line.substr(bar - 2, 2) == "  " &&
      std::isdigit(static_cast<unsigned char>(line[bar - 3])) != 0) {
    return painted(line, bar, line.size(), kCyan);
  }
  return std::string(line);
}

}  // namespace

bool takes_escapes(int fd) { return isatty(fd) == 1 && variable("TERM") != "dumb"; }

bool takes_colour(int fd) { return takes_escapes(fd) && variable("NO_COLOR").empty(); }

std::string coloured(std::string_view lines) {
  std::string out;
  for (size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
    out += coloured_line(lines.substr(0, end)) + '\n';
  }
  return out.append(lines);
}

void print_notice(std::string_view message) {
  const std::string line = "ptxprobe: " + printable(message) + "\n";
  write_all(STDERR_FILENO, takes_colour(STDERR_FILENO) ? coloured(line) : line);
}

void print_lines(std::string_view lines) {
  std::string text;
  for (size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
    text += printable(lines.substr(0, end)) + '\n';
  }
  write_all(STDERR_FILENO, text);
}

void print_error(std::string_view message) {
  print_lines(fmt::format("ptxprobe: error: {}\n", message));
}

void print_warning(std::string_view message) {
  print_lines(fmt::format("ptxprobe: warning: {}\n", message));
}

}  // namespace ptxprobe
