// A ptxprobe that runs live-scenario in the background, for a test to steer.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "support/handles.h"
#include "tests/support/probed_run.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

/// In each launch of live-scenario.
inline constexpr std::uint64_t kLiveStores = 128;
inline constexpr std::uint64_t kLiveLoads = 256;

/// Each counts its accesses in the probe `n`, and gives events from the probe `e`: the first has
/// one a launch, with the `value` 2, and the second has two, with the `thread` 5 and the `value` 6.
inline constexpr const char* kStoreSpec = R"(probes:
  - {name: n, at: store, aggregate: {n: count()}}
  - {name: e, at: store, when: thread == 0, capture: [value]}
)";
inline constexpr const char* kLoadSpec = R"(probes:
  - {name: e, at: load, when: thread == 5, capture: [thread, value]}
  - {name: n, at: load, aggregate: {n: count()}}
)";

/// Every wait is bounded. What goes wrong throws, with ptxprobe's stderr.
class LiveRun {
 public:
  /// Results are JSON unless `options` say otherwise. `environment` holds NAME=value. Returns once
  /// the program is ready.
  LiveRun(std::string ptxprobe, const std::vector<std::string>& options,
          const std::vector<std::string>& command, const std::vector<std::string>& environment);
  /// Kills what is still running.
  ~LiveRun();
  LiveRun(const LiveRun&) = delete;
  LiveRun& operator=(const LiveRun&) = delete;

  pid_t pid() const { return pid_; }
  pid_t program_pid() const { return program_pid_; }

  /// Has the program take a step, and returns its launches so far.
  std::uint64_t step(const std::string& text);

  /// `ptxprobe ctl PID WORDS...`, which has to succeed. Returns its stdout.
  std::string ctl(const std::vector<std::string>& words) const;
  Json status() const { return Json::parse(ctl({"status", "--format", "json"})); }

  std::string output() const;
  std::string errors() const { return read_file(dir_.file("errors")); }
  /// The JSON lines so far that have all of `members`.
  std::vector<Json> lines(const Json& members) const;
  /// The total of the probe `n` of a spec. Throws unless it has been written exactly once.
  std::uint64_t total(std::uint64_t spec) const;

  /// Waits until `holds`. `what` is for the message if it never does.
  void await(const std::string& what, const std::function<bool()>& holds) const;
  void await_errors(const std::string& text) const;

  /// Ends the program, and returns ptxprobe's status.
  int end();
  /// The same, but throws unless the status is 0 and the results are complete, with none lost.
  Results finish();

 private:
  std::uint64_t read_number();
  [[noreturn]] void fail(const std::string& what) const;

  std::string ptxprobe_;
  TempDir dir_;
  Descriptor line_;  ///< The program's stdin and stdout.
  pid_t pid_ = 0;
  pid_t program_pid_ = 0;
  bool has_ended_ = false;
};

}  // namespace ptxprobe::test
