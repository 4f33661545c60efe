// The probed program as a child process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/handles.h"

namespace ptxprobe::session {

/// The program can't be run.
class StartError : public std::runtime_error {
 public:
  StartError(const std::string& program, int error);

  /// 127 if it was not found and 126 otherwise, as from a shell.
  int status() const { return status_; }

 private:
  int status_;
};

/// The file that a shell would run for `name`. Throws StartError.
std::string find_program(const std::string& name);

/// A child that waits before it runs the program, so that its pid is known while backing out is
/// still possible. It has the signal mask, dispositions and descriptors of the time it was made.
class Program {
 public:
  /// Only while this process has one thread. `environment` holds NAME=value.
  Program(const std::string& path, std::vector<std::string> arguments,
          std::vector<std::string> environment);
  /// A child that was not started ends without having run anything.
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  pid_t pid() const { return pid_; }

  /// Lets it run. Throws StartError.
  void start();

  /// Once it has ended, its status as a shell gives it. Never blocks.
  std::optional<int> status();

 private:
  std::string name_;
  Descriptor gate_;  ///< A byte goes in to start it; errno comes back if exec fails.
  pid_t pid_ = -1;
  std::optional<int> status_;
};

}  // namespace ptxprobe::session
