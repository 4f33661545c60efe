#include "session/file_watcher.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <deque>
#include <system_error>

#include "support/terminal.h"

namespace ptxprobe::session {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kQuiet{50};
constexpr int kMostLinks = 40;
constexpr uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;
constexpr uint32_t kContentEvents = IN_MODIFY | IN_CLOSE_WRITE;

}  // namespace

FileWatcher::FileWatcher() : inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  if (!inotify_) throw_errno("--watch: inotify");
}

void FileWatcher::watch(std::vector<std::string> paths) {
  paths_ = std::move(paths);
  std::erase(paths_, "");
  place_watches();
  due_ = Clock::now() + kQuiet;
}

bool FileWatcher::take_change() {
  read_events();
  const std::optional<Clock::time_point> time = due();
  if (!time || Clock::now() < *time) return false;
  due_.reset();
  place_watches();  // A link may lead elsewhere now.
  return true;
}

void FileWatcher::read_events() {
  char bytes[1 << 14];
  const ssize_t size = read(inotify_.get(), bytes, sizeof bytes);
  for (ssize_t at = 0; at < size;) {
    inotify_event event{};
    std::memcpy(&event, bytes + at, sizeof event);
    at += sizeof event;
    const Entry entry{event.wd, event.len != 0 ? bytes + at : ""};
    at += event.len;
    if ((event.mask & IN_Q_OVERFLOW) == 0 && !entries_.contains(entry)) continue;
    due_ = Clock::now() + kQuiet;
    if ((event.mask & IN_MODIFY) != 0) {
      writing_.insert(entry);
    } else if ((event.mask & IN_CLOSE_WRITE) != 0) {
      writing_.erase(entry);
    } else {
      writing_.clear();  // The names may no longer be those of the files that are open.
    }
  }
}

void FileWatcher::place_watches() {
  const std::set<Entry> before = std::exchange(entries_, {});
  for (const std::string& path : paths_) watch_path(path);
  for (const Entry& old : before) {
    if (std::ranges::count(entries_, old.first, &Entry::first) == 0) {
      inotify_rm_watch(inotify_.get(), old.first);
    }
  }
  std::erase_if(writing_, [&](const Entry& entry) { return !entries_.contains(entry); });
}

void FileWatcher::watch_path(const fs::path& file) {
  std::deque<fs::path> names(file.begin(), file.end());
  fs::path folder;
  for (int links = 0; !names.empty() && links < kMostLinks;) {
    const fs::path name = std::move(names.front());
    names.pop_front();
    if (name.is_absolute() || name.empty()) {
      folder /= name;
      continue;
    }
    const uint32_t events = kNameEvents | (names.empty() ? kContentEvents : 0);
    const int watch =
        inotify_add_watch(inotify_.get(), folder.c_str(), events | IN_MASK_ADD | IN_EXCL_UNLINK);
    if (watch >= 0) {
      entries_.emplace(watch, name);
    } else if (names.empty() && errno != ENOENT) {
      print_notice("warning: cannot watch " + folder.string() + ": " +
                   std::generic_category().message(errno));
    }
    std::error_code no_link;
    const fs::path target = fs::read_symlink(folder / name, no_link);
    if (no_link) {
      folder /= name;
    } else {
      names.insert(names.begin(), target.begin(), target.end());
      ++links;
    }
  }
}

}  // namespace ptxprobe::session
