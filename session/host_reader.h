// ptxprobe's end of one process's log of host events (runtime/abi/host_log.h).
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>

#include "runtime/abi/host_log.h"
#include "session/run_spec.h"
#include "session/stacks/process_stacks.h"
#include "support/handles.h"

namespace ptxprobe::session {

/// On the axis of host events.
uint64_t host_time_now();

/// Hands the events to the gatherer, on a thread of its own.
class HostReader {
 public:
  /// `stacks` must outlive it. Throws if `memory` has no such part.
  HostReader(Services services, uint32_t pid, const ProcessStacks& stacks, const Descriptor& memory,
             abi::AddHostLog log);

  /// Returns once all that was written before the socket's latest message has reached the gatherer.
  /// Thread-safe.
  void catch_up();

  /// Call it once, when the process has ended. Events that were still open are passed on as they
  /// are, and each problem becomes a warning or a gap.
  void finish();

 private:
  void read_entries();
  void copy_out(uint64_t position, void* to, uint64_t bytes) const;
  /// Returns false, and leaves it, while its stack is still on its way through the socket.
  bool take(abi::HostEntry entry);
  void take(const abi::HostEnding& ending);
  void take(abi::ClockEntry entry);
  void deliver(abi::HostEvent event);
  const std::string& short_name(const std::string& kernel);
  void report_problems();

  Services services_;
  uint32_t pid_;
  const ProcessStacks& stacks_;
  Mapping memory_;
  abi::HostLogHeader& header_;

  std::mutex mutex_;
  uint64_t read_ = 0;
  bool has_ended_ = false;  ///< No more stacks will come.
  std::string failure_;
  std::map<uint64_t, abi::HostEvent> open_;  ///< They await their endings. By id.
  std::unordered_map<std::string, std::string> short_names_;
  std::map<uint32_t, uint64_t> clock_errors_;  ///< The worst of each device's contexts.
  uint64_t untimed_ = 0;
  uint64_t unpopped_ = 0;
  std::string first_unpopped_;

  std::jthread thread_;
};

}  // namespace ptxprobe::session
