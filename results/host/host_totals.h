// What host events add up to. Times are in nanoseconds.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/abi/host_events.h"
#include "runtime/collector/record.h"
#include "support/json.h"

namespace ptxprobe {

/// Listed as if they were kernels: graph replays, and kernels beyond HostSummary::kMostKernels.
inline constexpr std::string_view kGraphReplays = "(graph replays)";
inline constexpr std::string_view kOtherKernels = "(other kernels)";

/// As in results: "launch", "graph_launch", "create_stream"; "pinned", "device".
std::string_view name_of(abi::HostKind kind);
std::string_view name_of(abi::MemoryKind kind);

struct CallTotals {
  uint64_t count = 0;
  uint64_t host_time = 0;  ///< Inside the calls.
  uint64_t timed = 0;      ///< Those of `count` that have a GPU time.
  uint64_t gpu_time = 0;   ///< Their sum, overlapping or not.
  uint64_t gpu_min = 0;
  uint64_t gpu_max = 0;

  void add(const abi::HostEvent& event);
  void merge(const CallTotals& other);
  /// For calls that do nothing on the GPU.
  Json json() const { return {{"count", count}, {"host_ns", host_time}}; }
};

struct KernelTotals {
  std::string kernel;
  CallTotals calls;
  uint64_t probed = 0;  ///< Their time includes that of the probes.
  uint64_t probed_gpu_time = 0;
};

/// The launches of one kernel, or the transfers of one kind, from one stack.
struct StackTotals {
  abi::Stack stack;
  std::string name;
  bool is_transfer = false;
  CallTotals calls;
};

/// Copies in one direction, or fills of one kind of memory.
struct TransferTotals {
  abi::MemoryKind from = abi::MemoryKind::None;  ///< None for fills.
  abi::MemoryKind to = abi::MemoryKind::None;
  bool is_fill = false;
  CallTotals calls;
  uint64_t bytes = 0;
  uint64_t timed_bytes = 0;

  /// Bytes per second of GPU time; 0 if none was timed.
  double rate() const;
};

/// Allocations of one kind, over all processes.
struct MemoryTotals {
  abi::MemoryKind memory = abi::MemoryKind::None;
  CallTotals allocations;
  CallTotals frees;
  uint64_t bytes = 0;
  uint64_t peak_bytes = 0;  ///< The most that any one process had at once.
  uint64_t never_freed = 0;
  uint64_t never_freed_bytes = 0;
};

struct NeverFreed {
  collector::Origin origin;
  uint64_t allocation = 0;  ///< As Allocation::number.
  uint64_t address = 0;
  uint64_t bytes = 0;
  abi::MemoryKind memory = abi::MemoryKind::None;
  std::string phase;
};

/// One process's use of one device, from its first call to the end of its last work. The four parts
/// add up to `span`: a moment counts for the first of them that applies.
struct TimeSpent {
  collector::Origin origin;
  uint64_t span = 0;
  uint64_t kernels = 0;
  uint64_t transfers = 0;        ///< Copies and fills.
  uint64_t launch_overhead = 0;  ///< A thread was inside a call that launches.
  uint64_t idle = 0;
  bool is_exact = true;                 ///< As IntervalUnion::is_exact.
  std::optional<uint64_t> clock_error;  ///< As ClockAlignment::error.
  std::optional<int64_t> clock_offset;
};

/// A phase with all that is nested in it.
struct PhaseTotals {
  std::string path;
  uint64_t ranges = 0;
  uint64_t time = 0;  ///< On the host, from push to pop, summed over ranges.
  double share = 0;   ///< Of HostTotals::span. Several threads can take it beyond 1.
  uint64_t launches = 0;
  uint64_t transfers = 0;
  uint64_t allocations = 0;
  uint64_t gpu_time = 0;              ///< Of the work that was issued in it.
  std::vector<KernelTotals> slowest;  ///< By GPU time; at most kSlowestKernels.
};

struct HostTotals {
  static constexpr size_t kSlowestKernels = 3;
  static constexpr size_t kLargestNeverFreed = 10;

  uint64_t events = 0;
  uint64_t span = 0;  ///< From each process's first event to its last, summed over processes.
  std::vector<TimeSpent> devices;     ///< By host, process and device.
  std::vector<KernelTotals> kernels;  ///< Most GPU time first.
  std::vector<StackTotals> stacks;
  std::vector<TransferTotals> transfers;
  std::vector<MemoryTotals> memory;
  std::vector<NeverFreed> never_freed;  ///< The largest first; at most kLargestNeverFreed.
  CallTotals stream_creation;
  CallTotals context_creation;
  CallTotals waits;
  /// In the order of their first events' times; a phase comes before those that are nested in it.
  std::vector<PhaseTotals> phases;
  uint64_t ranges_left_out = 0;  ///< Their paths were beyond the bound. Their parents have them.

  struct KernelTime {
    uint64_t probed = 0;
    uint64_t total = 0;
  };
  KernelTime disturbed_time;  ///< Of the launches that count as untimed since they were measured.
  /// On the GPU. Nothing if no launch was timed.
  std::optional<KernelTime> kernel_time() const;
};

}  // namespace ptxprobe
