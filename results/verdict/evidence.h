// Adds up what a profile has measured on each device. Times are in nanoseconds.
#pragma once

#include <map>
#include <mutex>
#include <queue>
#include <string>

#include "results/diff/launch_times.h"
#include "runtime/abi/measurements.h"
#include "runtime/collector/record.h"

namespace ptxprobe {

using NamedNumbers = std::map<std::string, double>;

struct Readings {
  uint64_t count = 0;
  double sum = 0;
  double least = 0;
  double most = 0;
  double last = 0;

  void add(double value);
  double mean() const { return sum / static_cast<double>(count); }
};

struct KernelEvidence {
  LaunchTimes times;
  std::map<abi::Stack, NamedNumbers, abi::StackLess> stalls;  ///< Samples, by line and reason.
  NamedNumbers counters;                                      ///< The latest of each.
  NamedNumbers needs;                                         ///< As abi::MeasurementKind::Launch.
};

/// The calls of one kind from one stack.
struct CallKey {
  uint32_t stack = 0;  ///< Its number.
  abi::HostKind kind = abi::HostKind::Launch;
  std::string kernel;
  bool is_pageable = false;  ///< A copy between a device and such memory.

  auto operator<=>(const CallKey&) const = default;
};

struct CallEvidence {
  abi::Stack stack;
  uint64_t calls = 0;
  uint64_t bytes = 0;
  uint64_t undisturbed =
      0;  ///< Those that were neither probed nor counted. The next two are theirs.
  uint64_t gpu_time = 0;
  uint64_t host_time = 0;
  /// Of a GPU that had nothing to do until these calls came. The longest gap is left out,
  /// since it is often a library that sets itself up.
  uint64_t idle_time = 0;
  uint64_t longest_gap = 0;
  /// For calls that wait: the GPU's idle time after them that it could have worked through.
  uint64_t lost_overlap = 0;

  /// What one of those two would be for all calls.
  double for_all(uint64_t CallEvidence::* time) const;
};

struct DeviceEvidence {
  std::map<std::string, KernelEvidence> kernels;
  std::map<CallKey, CallEvidence> calls;
  std::map<std::string, Readings> sensors;
  /// By address and the number of the stack that allocated it.
  std::map<std::pair<std::string, uint32_t>, std::pair<abi::Stack, NamedNumbers>> allocations;
  double passes = 0;  ///< That the counters need; 0 if none was read.

  /// Without `has_collectives`, less the kernels in which ranks wait for each other.
  double busy_time(bool has_collectives = true) const;
  double idle_time() const;
};

using Measured = std::map<collector::Origin, DeviceEvidence>;

/// Thread-safe.
class Evidence {
 public:
  void add(const collector::Origin& origin, const abi::Measurement& measurement);
  void add(const collector::Origin& origin, const abi::HostEvent& event);
  /// So far.
  Measured totals() const;

 private:
  /// Finds where a device ran out of work.
  class Gaps {
   public:
    void add(CallKey key, const abi::HostEvent& event, DeviceEvidence& device);
    /// Leaves at most `kept` events, which wait for others that began earlier.
    void settle(size_t kept, DeviceEvidence& device);

   private:
    struct Step {
      uint64_t time = 0;  ///< When its work began, or else its call ended.
      CallKey key;
      uint64_t work_end = 0;  ///< 0 if it has no work.
      uint64_t call_end = 0;
      uint64_t waited = 0;  ///< 0 if it does not wait.
      uint64_t held = 0;
      bool is_disturbed = false;

      bool operator>(const Step& other) const { return time > other.time; }
    };

    void take(const Step& step, DeviceEvidence& device);

    std::priority_queue<Step, std::vector<Step>, std::greater<>> steps_;
    Step last_work_;
    CallKey last_wait_;
    uint64_t held_ = 0;
    uint64_t lead_ = 0;    ///< How much further the host would be if it had not been held.
    uint64_t waited_ = 0;  ///< Since that work began.
  };

  mutable std::mutex mutex_;
  Measured devices_;
  std::map<collector::Origin, Gaps> gaps_;
};

}  // namespace ptxprobe
