#include "report/html/source_file.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>

#include "report/html/page_json.h"

namespace ptxprobe::report {
namespace {

namespace fs = std::filesystem;

constexpr size_t kTabWidth = 4;
constexpr std::string_view kExtensions[] = {
    ".cu",  ".cuh", ".c",  ".cc",  ".cpp", ".cxx", ".h",  ".hh", ".hpp", ".hxx", ".inc", ".inl",
    ".ipp", ".tcc", ".cl", ".ptx", ".py",  ".jl",  ".rs", ".f",  ".f90", ".F90", ".cuf", ".mojo"};

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines(1);
  for (const char c : text) {
    if (c == '\n') {
      if (lines.back().ends_with('\r')) lines.back().pop_back();
      lines.emplace_back();
    } else if (c == '\t') {
      lines.back().append(kTabWidth - lines.back().size() % kTabWidth, ' ');
    } else {
      lines.back() += c;
    }
  }
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

}  // namespace

SourceFile read_source_file(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  if (error) return {.problem = "was not found where this page was made"};
  if (!fs::is_regular_file(real, error)) return {.problem = "is not a regular file"};
  if (std::ranges::count(kExtensions, real.extension().native()) == 0) {
    return {.problem = "is not named like a source file"};
  }
  std::ifstream in(real, std::ios::binary);
  std::string text(kMostSourceBytes + 1, '\0');
  in.read(text.data(), static_cast<std::streamsize>(text.size()));
  if (!in.is_open() || in.bad()) return {.problem = "could not be read"};
  text.resize(in.gcount());
  if (text.size() > kMostSourceBytes) return {.problem = "is larger than 1 MiB"};
  if (text.find('\0') != std::string::npos) return {.problem = "is not text"};
  return {.lines = lines_of(text), .bytes = text.size()};
}

Json sources_json(const std::vector<LineCounts>& columns) {
  constexpr size_t kMostBytesOfAllFiles = size_t{8} << 20;
  Json headings = Json::array();
  std::map<std::pair<std::string, std::string>, Json> counts_by_file;
  for (const LineCounts& column : columns) {
    for (const auto& [location, value] : column.values) {
      const Json place = location_json(location);
      if (place.is_null()) continue;
      counts_by_file[{place["code"].get<std::string>(), place["file"].get<std::string>()}]
          .push_back({place["line"], headings.size(), value_text(value)});
    }
    headings.push_back({{"probe", column.probe}, {"unit", column.unit}});
  }
  Json files = Json::array();
  size_t bytes = 0;
  for (const auto& [key, counts] : counts_by_file) {
    const auto& [code, path] = key;
    SourceFile source;
    if (code.empty()) {
      source = bytes < kMostBytesOfAllFiles
                   ? read_source_file(path)
                   : SourceFile{.problem = "was left out: the page holds 8 MiB of source already"};
    }
    bytes += source.bytes;
    files.push_back({{"file", path},
                     {"code", code},
                     {"problem", source.problem},
                     {"lines", source.lines},
                     {"counts", counts}});
  }
  return {{"columns", headings}, {"files", files}};
}

}  // namespace ptxprobe::report
