// Notices when files may have been saved anew, in whatever way.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/handles.h"

namespace ptxprobe::session {

/// It watches names in folders and not files, as many editors save by renaming a new file over the
/// old one. Every folder and symbolic link on the way to a file counts too.
class FileWatcher {
 public:
  using Clock = std::chrono::steady_clock;

  /// Throws std::system_error.
  FileWatcher();

  /// Replaces the files by the absolute `paths`; empty ones are left out. They count as changed.
  void watch(std::vector<std::string> paths);

  /// Readable when take_change() has something to note.
  int fd() const { return inotify_.get(); }
  /// When to call take_change() though nothing is readable.
  std::optional<Clock::time_point> due() const { return writing_.empty() ? due_ : std::nullopt; }

  /// Whether a file may have changed, and all have been closed and left alone for a moment since.
  bool take_change();

 private:
  /// A watch descriptor, and a name in its folder.
  using Entry = std::pair<int, std::string>;

  void read_events();
  void place_watches();
  void watch_path(const std::filesystem::path& file);

  Descriptor inotify_;
  std::vector<std::string> paths_;
  std::set<Entry> entries_;
  std::set<Entry> writing_;  ///< Written to, and not closed yet.
  std::optional<Clock::time_point> due_;
};

}  // namespace ptxprobe::session
