// Changes a run while it goes on: `ptxprobe ctl`, --watch and --interval. Also serves its metrics.
#pragma once

#include <optional>
#include <string>
#include <thread>

#include "session/control.h"
#include "session/file_watcher.h"
#include "session/http_server.h"
#include "session/spec_set.h"

namespace ptxprobe::session {

/// Works on a thread of its own, so that compiling a spec holds up no signal and no new process.
/// `specs` must outlive it.
class Controller {
 public:
  /// Callers can connect from now on. Throws std::runtime_error.
  Controller(const RunOptions& options, SpecSet& specs, const std::string& agent_socket);

  /// Call it once results may be written.
  void start();

 private:
  using Clock = FileWatcher::Clock;

  void run(const std::stop_token& stop);
  void await_work() const;
  ControlReply answer(ControlRequest request);
  /// Returns what to tell the user. Throws probes::SpecError, and then changes nothing.
  std::string load(SpecText text);
  std::string metrics_text(report::Dialect dialect);
  void watch_present_spec();
  void reload_changed_files();

  SpecSet& specs_;
  ControlSocket socket_;
  Descriptor stopped_;
  std::optional<FileWatcher> watcher_;
  std::optional<HttpServer> metrics_;
  std::string last_error_;  ///< About the files as they are.
  Clock::duration interval_;
  std::optional<Clock::time_point> next_snapshot_;
  std::jthread thread_;
};

}  // namespace ptxprobe::session
