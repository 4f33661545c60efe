// One line on the terminal that says what is taking long, and goes away again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <string>
#include <thread>

namespace ptxprobe {

/// Thread-safe. It draws nothing unless its descriptor is a terminal that can erase a line, and
/// ptxprobe is in the foreground there.
class StatusLine {
  using Clock = std::chrono::steady_clock;
  struct Entry {
    std::string text;
    Clock::time_point start;
    Clock::duration logged_age{};
  };

 public:
  /// It is shown, with its age, while it is the oldest. It must not outlive its line.
  class Task {
   public:
    Task(StatusLine& line, std::string text);
    ~Task();
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;

    void change(std::string text);

   private:
    StatusLine& line_;
    std::list<Entry>::iterator entry_;
  };

  /// A task that ends within `patience` is never shown. A negative `fd` shows none.
  /// Where it cannot be drawn, a whole line is written after `first_log`, unless that is zero, and
  /// again each time that the task's age has doubled.
  StatusLine(int fd, Clock::duration patience, Clock::duration first_log = {});

  static StatusLine for_assembly() { return {2, std::chrono::seconds(2), std::chrono::seconds(5)}; }

  [[nodiscard]] Task show(std::string text) { return {*this, std::move(text)}; }

 private:
  void run(const std::stop_token& stop);
  /// These need the mutex.
  void draw();
  void log();

  const int fd_;
  const Clock::duration patience_;
  const Clock::duration first_log_;
  const bool is_usable_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::list<Entry> entries_;
  bool is_drawn_ = false;
  std::jthread thread_;  ///< Started by the first task.
};

}  // namespace ptxprobe
