#include "support/status_line.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

constexpr std::string_view kEraseRest = "\x1b[K";
constexpr std::chrono::milliseconds kRedrawEvery(250);

bool is_in_background(int fd) {
  const pid_t foreground = tcgetpgrp(fd);
  return foreground > 0 && foreground != getpgrp();
}

size_t columns_of(int fd) {
  winsize size{};
  return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : 80;
}

void put(int fd, std::string_view text) { std::ignore = write(fd, text.data(), text.size()); }

}  // namespace

StatusLine::StatusLine(int fd, Clock::duration patience, Clock::duration first_log)
    : fd_(fd), patience_(patience), first_log_(first_log), is_usable_(takes_escapes(fd)) {}

StatusLine::Task::Task(StatusLine& line, std::string text) : line_(line) {
  const std::lock_guard lock(line.mutex_);
  entry_ = line.entries_.insert(line.entries_.end(), {std::move(text), Clock::now()});
  if ((line.is_usable_ || line.first_log_ != Clock::duration()) && !line.thread_.joinable()) {
    line.thread_ = std::jthread([&line](const std::stop_token& stop) { line.run(stop); });
  }
  line.wake_.notify_one();
}

StatusLine::Task::~Task() {
  const std::lock_guard lock(line_.mutex_);
  line_.entries_.erase(entry_);
  if (std::exchange(line_.is_drawn_, false)) put(line_.fd_, kEraseRest);
}

void StatusLine::Task::change(std::string text) {
  const std::lock_guard lock(line_.mutex_);
  entry_->text = std::move(text);
}

void StatusLine::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested() && wake_.wait(lock, stop, [&] { return !entries_.empty(); })) {
    is_usable_ ? draw() : log();
    wake_.wait_for(lock, stop, kRedrawEvery, [] { return false; });
  }
}

void StatusLine::log() {
  for (Entry& entry : entries_) {
    const Clock::duration age = Clock::now() - entry.start;
    if (age < std::max(first_log_, 2 * entry.logged_age)) continue;
    entry.logged_age = age;
    put(fd_, fmt::format("ptxprobe: still {} ({} s)\n", printable(entry.text),
                         std::chrono::floor<std::chrono::seconds>(age).count()));
  }
}

void StatusLine::draw() {
  const Clock::duration age = Clock::now() - entries_.front().start;
  if (age < patience_ || is_in_background(fd_)) return;
  const std::string end =
      fmt::format("{} ({} s)", entries_.size() > 1 ? fmt::format(" +{}", entries_.size() - 1) : "",
                  std::chrono::floor<std::chrono::seconds>(age).count());
  // A line that wrapped could not be erased. The cursor is left at its start, so that whatever the
  // program prints meanwhile goes over it.
  const size_t room = columns_of(fd_) - 1;
  const std::string start = truncated("ptxprobe: " + printable(entries_.front().text),
                                      room - std::min(room, end.size()), "");
  put(fd_, fmt::format("{}{}\r", truncated(start + end, room, ""), kEraseRest));
  is_drawn_ = true;
}

}  // namespace ptxprobe
