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

void CallTotals::add(const abi::HostEvent& event) {
  ++count;
  host_time += event.host_time();
  if (!event.is_timed()) return;
  gpu_min = timed++ == 0 ? event.gpu_time() : std::min(gpu_min, event.gpu_time());
  gpu_max = std::max(gpu_max, event.gpu_time());
  gpu_time += event.gpu_time();
}

double TransferTotals::rate() const {
  if (calls.gpu_time == 0) return 0;
  return static_cast<double>(timed_bytes) * 1e9 / static_cast<double>(calls.gpu_time);
}

std::optional<HostTotals::KernelTime> HostTotals::kernel_time() const {
  std::optional<KernelTime> time;
  for (const KernelTotals& kernel : kernels) {
    if (kernel.calls.timed == 0) continue;
    if (!time) time.emplace();
    time->probed += kernel.probed_gpu_time;
    time->total += kernel.calls.gpu_time;
  }
  return time;
}

}  // namespace ptxprobe
