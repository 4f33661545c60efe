#include "results/host/host_totals.h"

#include <algorithm>
#include <array>

namespace ptxprobe {
namespace {

template <class Kind, size_t Count>
std::string_view pick(Kind kind, const std::array<std::string_view, Count>& names) {
  const auto index = static_cast<size_t>(kind);
  return index < Count ? names[index] : "unknown";
}

}  // namespace

std::string_view name_of(abi::HostKind kind) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"launch", "copy", "fill", "allocate", "free", "wait",
                                       "create_stream", "create_context", "phase", "graph_launch"});
  return pick(kind, kNames);
}

std::string_view name_of(abi::MemoryKind kind) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"unknown", "host", "pinned", "device", "managed"});
  return pick(kind, kNames);
}

void CallTotals::merge(const CallTotals& other) {
  count += other.count;
  host_time += other.host_time;
  if (other.timed == 0) return;
  gpu_min = timed == 0 ? other.gpu_min : std::min(gpu_min, other.gpu_min);
  gpu_max = std::max(gpu_max, other.gpu_max);
  timed += other.timed;
  gpu_time += other.gpu_time;
}

void CallTotals::add(const abi::HostEvent& event) {
  const uint64_t time = event.gpu_time();
  merge({1, event.host_time(), event.is_timed() ? 1U : 0U, time, time, time});
}

double TransferTotals::rate() const {
  if (calls.gpu_time == 0) return 0;
  return static_cast<double>(timed_bytes) * 1e9 / static_cast<double>(calls.gpu_time);
}

std::optional<HostTotals::KernelTime> HostTotals::kernel_time() const {
  std::optional<KernelTime> time;
  if (disturbed_time.total != 0) time = disturbed_time;
  for (const KernelTotals& kernel : kernels) {
    if (kernel.calls.timed == 0) continue;
    if (!time) time.emplace();
    time->probed += kernel.probed_gpu_time;
    time->total += kernel.calls.gpu_time;
  }
  return time;
}

}  // namespace ptxprobe
