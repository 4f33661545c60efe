#include "report/text/source_lines.h"

#include <filesystem>
#include <fstream>

#include "support/text.h"

namespace ptxprobe::report {
namespace {

constexpr uintmax_t kMaxFileBytes = uintmax_t{64} << 20;
constexpr size_t kMaxLineBytes = 80;

std::string shortened(const std::string& line) {
  constexpr const char* kBlanks = " \t\r";
  const size_t start = line.find_first_not_of(kBlanks);
  if (start == std::string::npos) return {};
  return truncated(line.substr(start, line.find_last_not_of(kBlanks) + 1 - start), kMaxLineBytes);
}

std::vector<std::string> read_lines(const std::string& file) {
  std::error_code error;  // Set for anything but a regular file, so a pipe is never waited on.
  if (std::filesystem::file_size(file, error) > kMaxFileBytes || error) return {};
  std::vector<std::string> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) lines.push_back(shortened(line));
  return lines;
}

}  // namespace

std::string SourceLines::text(const Location& location) {
  const uint64_t line = location.line;
  const auto [entry, is_new] = files_.try_emplace(location.file);
  if (is_new) entry->second = read_lines(location.file);
  return line >= 1 && line <= entry->second.size() ? entry->second[line - 1] : "";
}

}  // namespace ptxprobe::report
