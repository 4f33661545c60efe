// The environment variables that configure the agent. A program may clear or replace them, for
// itself or for a child, so they are saved when the agent is loaded.
#pragma once

#include <cstddef>

namespace ptxprobe::agent {

/// The value of one of the variables of runtime/abi/messages.h, now or else at the start. Null if
/// it had none.
const char* setting(const char* variable) noexcept;

/// A child's environment, with whatever it lacks of the agent and its settings. It takes no lock
/// and allocates nothing, because it is made between `vfork` and `exec`.
class ChildEnvironment {
 public:
  /// `given` may be null, which is empty.
  explicit ChildEnvironment(char* const* given) noexcept;

  /// Whether the agent is in `given` already, or is not wanted there.
  bool is_complete() const { return is_complete_; }

  /// The size of the buffer that complete() needs.
  size_t bytes() const;
  char* const* complete(void* room) const;

 private:
  char* const* given_;
  size_t count_ = 0;
  const char* preloaded_ = "";  ///< The value of LD_PRELOAD.
  bool has_agent_ = false;
  bool has_socket_ = false;
  bool is_complete_ = true;
};

}  // namespace ptxprobe::agent
