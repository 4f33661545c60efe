// How `ptxprobe ctl` finds a run, and what they say to each other.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>

#include "session/run.h"
#include "session/spec_text.h"
#include "support/handles.h"

namespace ptxprobe::session {

struct ControlRequest {
  enum class Verb : uint32_t { Load, Off, On, Sample, Snapshot, Status };
  Verb verb = Verb::Status;
  SpecText spec;                                             ///< For Load.
  std::string probe;                                         ///< For Sample.
  uint32_t rate = 1;                                         ///< For Sample.
  report::ReportFormat format = report::ReportFormat::Text;  ///< For Status.
};

struct ControlReply {
  bool succeeded = true;
  std::string text;  ///< To print as it is.

  auto members() { return std::tie(succeeded, text); }
};

/// The run's end. Its name is random, so that no other user can take it first, and only this user
/// can look it up.
class ControlSocket {
 public:
  /// `agent_socket` is the name that the run's programs have in their environment.
  explicit ControlSocket(const std::string& agent_socket);

  /// Readable when serve() has something to do.
  int fd() const { return listener_.get(); }

  /// Answers one caller, if one waits. Another user is refused, and a silent caller is
  /// dropped after two seconds. Throws only if no caller can be accepted any more.
  void serve(const std::function<ControlReply(ControlRequest)>& answer);

  /// Callers then fail instead of waiting.
  void close() { listener_ = Descriptor(); }

 private:
  Descriptor listener_;
  Descriptor name_file_;  ///< An empty file that shows the socket's name in /proc/PID/fd.
};

/// The name of the control socket of the ptxprobe that `pid` is, or was started by. Waits a
/// little for one that is starting. Throws std::runtime_error if there is none that this user may
/// see.
std::string find_control_socket(pid_t pid);

/// Waits for the answer for as long as the run lives. Throws std::runtime_error.
ControlReply ask(const std::string& control_socket, const ControlRequest& request);

}  // namespace ptxprobe::session
