// Adds host events up, in memory that does not grow with their number.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "results/host/allocations.h"
#include "results/host/host_totals.h"
#include "results/host/interval_union.h"

namespace ptxprobe {

/// Thread-safe.
class HostSummary {
 public:
  static constexpr size_t kMostKernels = size_t{1} << 14;
  static constexpr size_t kMostPhases = size_t{1} << 13;

  /// As Allocations::apply.
  std::optional<Allocation> add(const collector::Origin& origin, const abi::HostEvent& event);
  void add(const collector::Origin& origin, const abi::ClockAlignment& clock);

  /// From now on probed launches count as untimed, as those whose counters were read always do.
  void leave_out_probed_times() { times_probed_launches_ = false; }

  /// So far. What is still allocated counts as never freed.
  HostTotals totals() const;
  /// It has seen all the same events.
  const Allocations& allocations() const { return allocations_; }

 private:
  struct Span {
    uint64_t begin = UINT64_MAX;
    uint64_t end = 0;

    void include(const abi::HostEvent& event);
    uint64_t length() const { return end > begin ? end - begin : 0; }
  };
  struct Device {
    Span span;
    IntervalUnion kernels;
    IntervalUnion busy;               ///< Kernels and transfers.
    IntervalUnion busy_or_launching;  ///< Those, and calls that launch.
    std::optional<uint64_t> clock_error;
    std::optional<int64_t> clock_offset;
  };
  struct Process {
    Span span;
    std::map<uint32_t, Device> devices;
    std::map<abi::MemoryKind, uint64_t> bytes_in_use;
    std::map<uint64_t, NeverFreed> unfreed;  ///< By number.
  };
  struct Phase {
    PhaseTotals totals;
    Span span;
    bool is_real = false;  ///< Not just what comes before a slash in a name.
    std::map<const KernelTotals*, KernelTotals> kernels;  ///< These have no names.
  };

  KernelTotals& kernel_of(const abi::HostEvent& event);
  void add_to_stack(const abi::HostEvent& event, const KernelTotals* kernel);
  void add_call(Process& process, const collector::Origin& origin, const abi::HostEvent& event,
                const std::optional<Allocation>& allocation);
  void add_transfer(const abi::HostEvent& event);
  void add_memory(Process& process, const collector::Origin& origin, const abi::HostEvent& event,
                  const std::optional<Allocation>& allocation);
  void add_to_phases(const abi::HostEvent& event, const KernelTotals* kernel);
  void add_to_phase(Phase& phase, const abi::HostEvent& event, const KernelTotals* kernel);
  void total_processes(HostTotals& totals) const;
  void total_phases(HostTotals& totals) const;

  Allocations allocations_;
  std::atomic<bool> times_probed_launches_ = true;
  mutable std::mutex mutex_;
  HostTotals plain_;  ///< Only its members that are not lists.
  std::map<std::pair<std::string, uint32_t>, Process> processes_;  ///< By host and pid.
  std::map<std::string, KernelTotals, std::less<>> kernels_;
  std::map<std::tuple<bool, abi::MemoryKind, abi::MemoryKind>, TransferTotals> transfers_;
  std::map<std::pair<uint32_t, std::string>, StackTotals> stacks_;  ///< By number and name.
  std::map<abi::MemoryKind, MemoryTotals> memory_;
  std::map<std::string, Phase, std::less<>> phases_;
  size_t phase_kernels_ = 0;  ///< In all of phases_.
};

}  // namespace ptxprobe
