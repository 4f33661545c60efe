// Under `--serve-parent`, the probed program is the process that started ptxprobe: a Python
// interpreter, for the length of a `with` block.
#pragma once

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cstdint>
#include <string>

#include "support/files.h"

namespace ptxprobe::session {

class Parent {
 public:
  /// Becomes readable when the block ends, or the parent does.
  static constexpr int kInput = STDIN_FILENO;
  /// A child of the parent may keep that open, so has_died() has to be asked this often.
  static constexpr int kPollMilliseconds = 200;

  pid_t pid() const { return pid_; }
  bool has_died() const { return getppid() != pid_; }
  bool is_done() const {
    pollfd input{kInput, POLLIN};
    return has_died() || poll(&input, 1, 0) > 0;
  }

  /// Tells it what the variables abi::kSocketVariable and abi::kNeedsVariable tell a child.
  static void invite(const std::string& socket, uint32_t needs) {
    write_output("-", fmt::format("{} {}\n", socket, needs));
  }

 private:
  const pid_t pid_ = getppid();
};

}  // namespace ptxprobe::session
