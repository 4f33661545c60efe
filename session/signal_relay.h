// Keeps ptxprobe alive through signals that are meant for the program, and sees that the program
// gets each exactly once.
#pragma once

#include <sys/types.h>

#include <optional>

#include "support/handles.h"

namespace ptxprobe::session {

/// A signal sent to the whole process group has reached the program already, and one sent to
/// ptxprobe alone has not, but they look alike on arrival. This is an idle member of the group with
/// its signals blocked: only the first kind is left pending in it.
class GroupSignalDetector {
 public:
  GroupSignalDetector();
  ~GroupSignalDetector();
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  GroupSignalDetector& operator=(const GroupSignalDetector&) = delete;

  /// False too if the detector could not be started.
  bool has_seen(int signal) const;

 private:
  Descriptor input_;  ///< It ends when this closes, however ptxprobe ends.
  pid_t pid_ = -1;
};

/// Blocks the signals for good, and with them those that a failed write raises. Threads inherit
/// that, so it must be made before any is started.
class SignalRelay {
 public:
  SignalRelay();

  /// Readable when a signal has come, or a child has ended.
  int fd() const { return fd_.get(); }

  /// Passes what has come on to `program`. Returns whether Ctrl-C was among it.
  bool relay_to(pid_t program);

  /// For when there is no program any more: whether a request to stop has come.
  bool take_stop_request();

 private:
  Descriptor fd_;
  std::optional<GroupSignalDetector> detector_;
};

}  // namespace ptxprobe::session
