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
    return Frame{file->second.file, point.line, file->second.is_user, point.column};
  };

  // `inlined_at` names only the direct caller. The latest `.loc` there continues the chain.
  struct Chain {
    size_t innermost = 0;
    Frame outermost;  ///< Of the user's frames, if there are any.
  };
  const auto extend = [&](std::optional<Chain> chain, const std::optional<Frame>& inner) {
    if (!inner) return chain;
    links_.push_back({*inner, chain ? std::optional(chain->innermost) : std::nullopt});
    const bool keeps_outer = chain && (chain->outermost.is_user || !inner->is_user);
    return std::optional(Chain{links_.size() - 1, keeps_outer ? chain->outermost : *inner});
  };
  std::map<SourcePoint, std::optional<Chain>> chain_at;
  std::optional<Frame> last_user;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const auto* loc = std::get_if<Loc>(&function.body[i]);
    if (loc == nullptr) continue;
    std::optional<Chain> chain;
    if (loc->inlined_at) {
      const auto caller = chain_at.find(*loc->inlined_at);
      chain = caller != chain_at.end() ? caller->second : extend({}, frame_at(*loc->inlined_at));
    }
    chain_at[loc->point] = chain = extend(chain, frame_at(loc->point));
    if (!chain) continue;
    if (chain->outermost.is_user) last_user = chain->outermost;
    entries_.push_back({i, last_user.value_or(chain->outermost), chain->innermost,
                        last_user && !chain->outermost.is_user});
  }
}

std::optional<SourceLocation> SourceMap::at(size_t statement) const {
  constexpr size_t kMostFrames = 64;
  if (entries_.empty()) return std::nullopt;
  const auto after = std::ranges::upper_bound(entries_, statement, {}, &Entry::statement);
  const Entry& entry = after == entries_.begin() ? *after : *std::prev(after);
  const Frame& inner = links_[entry.innermost].frame;
  SourceLocation location{files_[entry.user.file], entry.user.line, files_[inner.file], inner.line};
  const auto add = [&](const Frame& frame) {
    location.frames.push_back({files_[frame.file], frame.line, frame.is_user});
  };
  std::optional<size_t> link = entry.innermost;
  for (; link && location.frames.size() < kMostFrames; link = links_[*link].caller)
    add(links_[*link].frame);
  if (entry.is_guess || link) add(entry.user);
  location.column = entry.user.column;
  location.is_guess = entry.is_guess;
  return location;
}

const SourceFrame& SourceLocation::user_frame() const {
  const auto found = std::ranges::find_if(frames, &SourceFrame::is_user);
  return found != frames.end() ? *found : frames.back();
}

}  // namespace ptxparse
