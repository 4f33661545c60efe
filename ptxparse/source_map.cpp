// Follows the `inlined_at` chains of `.loc` directives out to the user's own source line.
#include "ptxparse/source_map.h"

#include <algorithm>
#include <charconv>
#include <iterator>
#include <map>
#include <unordered_map>

namespace ptxparse {
namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace

bool is_library_path(std::string_view path) {
  constexpr std::string_view kFolders[] = {
      "/usr/include/",     "/usr/lib/gcc/",     "/include/c++/",        "/usr/local/cuda/include/",
      "/bin/../include/",  "-linux/include/",   "/include/crt/",        "/include/cccl/",
      "-packages/triton/", "-packages/nvidia/", "/nvidia-cuda-toolkit/"};
  if (std::ranges::any_of(kFolders, [&](auto folder) { return contains(path, folder); })) {
    return true;
  }
  // A versioned toolkit: /usr/local/cuda-12.4/include.
  return (path.starts_with("/usr/local/cuda") || path.starts_with("/opt/cuda")) &&
         contains(path, "/include/");
}

std::string unescape_path(std::string_view written) {
  std::string path;
  while (!written.empty()) {
    const std::string_view digits = written.substr(1, 3);
    uint8_t byte = 0;
    const auto octal = std::from_chars(digits.begin(), digits.end(), byte, 8);
    if (written[0] == '\\' && digits.size() == 3 && octal.ec == std::errc() &&
        octal.ptr == digits.end()) {
      path += static_cast<char>(byte);
      written.remove_prefix(4);
      continue;
    }
    if (written.starts_with("\\\\") || written.starts_with("\\\"")) written.remove_prefix(1);
    path += written[0];
    written.remove_prefix(1);
  }
  return path;
}

SourceMap::SourceMap(const Module& module, const Function& function) {
  std::unordered_map<uint32_t, Frame> files;
  for (const Item& item : module.items) {
    if (const auto* file = std::get_if<FileDirective>(&item)) {
      const auto index = static_cast<uint32_t>(files_.size());
      files[file->index] = {index, 0,
                            !is_library_path(files_.emplace_back(unescape_path(file->path)))};
    }
  }
  const auto frame_at = [&](const SourcePoint& point) -> std::optional<Frame> {
    const auto file = files.find(point.file);
    if (file == files.end() || point.line == 0) return std::nullopt;
    return Frame{file->second.file, point.line, file->second.is_user};
  };

  // `inlined_at` names only the direct caller. The latest `.loc` there continues the chain.
  std::map<SourcePoint, std::optional<Frame>> outermost_at;
  std::optional<Frame> last_user;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const auto* loc = std::get_if<Loc>(&function.body[i]);
    if (loc == nullptr) continue;
    const std::optional<Frame> inner = frame_at(loc->point);
    std::optional<Frame> outer;
    if (loc->inlined_at) {
      const auto caller = outermost_at.find(*loc->inlined_at);
      outer = caller != outermost_at.end() ? caller->second : frame_at(*loc->inlined_at);
    }
    if (!outer || (!outer->is_user && inner && inner->is_user)) outer = inner;
    outermost_at[loc->point] = outer;
    if (!outer) continue;
    if (outer->is_user) last_user = outer;
    entries_.push_back({i, last_user.value_or(*outer), inner.value_or(*outer)});
  }
}

std::optional<SourceLocation> SourceMap::at(size_t statement) const {
  if (entries_.empty()) return std::nullopt;
  const auto after = std::ranges::upper_bound(entries_, statement, {}, &Entry::statement);
  const auto& [start, user, inner] = after == entries_.begin() ? *after : *std::prev(after);
  return SourceLocation{files_[user.file], user.line, files_[inner.file], inner.line};
}

}  // namespace ptxparse
