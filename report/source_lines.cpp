#include "report/source_lines.h"

#include <filesystem>
#include <fstream>

namespace ptxprobe::cli {
namespace {

constexpr uintmax_t kMaxFileBytes = uintmax_t{64} << 20;
constexpr size_t kMaxLineBytes = 80;

std::string shortened(const std::string& line) {
  constexpr const char* kBlanks = " \t\r";
  const size_t start = line.find_first_not_of(kBlanks);
  if (start == std::string::npos) return {};
  std::string text = line.substr(start, line.find_last_not_of(kBlanks) + 1 - start);
  if (text.size() <= kMaxLineBytes) return text;
  size_t end = kMaxLineBytes - 3;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return text.substr(0, end) + "...";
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

std::string SourceLines::text(const std::string& file, uint64_t line) {
  const auto [entry, is_new] = files_.try_emplace(file);
  if (is_new) entry->second = read_lines(file);
  return line >= 1 && line <= entry->second.size() ? entry->second[line - 1] : "";
}

}  // namespace ptxprobe::cli
