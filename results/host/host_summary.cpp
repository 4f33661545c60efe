#include "results/host/host_summary.h"

#include <fmt/format.h>

#include <algorithm>

namespace ptxprobe {
namespace {

using abi::HostKind;

/// Pairs of a phase and a kernel. Beyond it, a phase's new kernels only count in its totals.
constexpr size_t kMostPhaseKernels = size_t{1} << 18;
/// Pairs of a stack and a kernel. Beyond it, new ones count with no stack.
constexpr size_t kMostStackEntries = size_t{1} << 18;

std::string transfer_name(const abi::HostEvent& event) {
  if (event.kind == HostKind::Fill) return fmt::format("fill {}", name_of(event.memory));
  return fmt::format("copy {} to {}", name_of(event.source_memory), name_of(event.memory));
}

bool is_launch(HostKind kind) { return kind == HostKind::Launch || kind == HostKind::GraphLaunch; }
bool is_transfer(HostKind kind) { return kind == HostKind::Copy || kind == HostKind::Fill; }

void add_launch(KernelTotals& kernel, const abi::HostEvent& event) {
  kernel.calls.add(event);
  if (!event.was_probed) return;
  ++kernel.probed;
  kernel.probed_gpu_time += event.gpu_time();
}

void sort_slowest_first(std::vector<KernelTotals>& kernels) {
  std::ranges::sort(kernels, [](const KernelTotals& a, const KernelTotals& b) {
    return std::tie(b.calls.gpu_time, b.calls.count, a.kernel) <
           std::tie(a.calls.gpu_time, a.calls.count, b.kernel);
  });
}

void keep_largest(std::vector<NeverFreed>& largest, const NeverFreed& next) {
  const auto place =
      std::ranges::upper_bound(largest, next.bytes, std::greater(), &NeverFreed::bytes);
  if (static_cast<size_t>(place - largest.begin()) == HostTotals::kLargestNeverFreed) return;
  largest.insert(place, next);
  if (largest.size() > HostTotals::kLargestNeverFreed) largest.pop_back();
}

/// Calls `visit` with "a", "a/b" and "a/b/c" for the last of them, while it returns true.
template <class Visit>
bool each_level(std::string_view path, const Visit& visit) {
  for (size_t end = path.find('/', 1); end != std::string_view::npos;
       end = path.find('/', end + 1)) {
    if (!visit(path.substr(0, end))) return false;
  }
  return visit(path);
}

}  // namespace

void HostSummary::Span::include(const abi::HostEvent& event) {
  begin = std::min(begin, event.is_timed() ? std::min(event.begin, event.gpu_begin) : event.begin);
  end = std::max({end, event.end, event.gpu_end});
}

std::optional<Allocation> HostSummary::add(const collector::Origin& origin,
                                           const abi::HostEvent& event) {
  const std::lock_guard lock(mutex_);
  std::optional<Allocation> allocation = allocations_.apply(origin, event);
  ++plain_.events;
  Process& process = processes_[{origin.host, origin.pid}];
  process.span.include(event);
  if (event.kind != HostKind::Phase) {
    Device& device = process.devices[event.device];
    device.span.include(event);
    if (is_launch(event.kind)) {
      device.kernels.add(event.gpu_begin, event.gpu_end);
      device.busy_or_launching.add(event.begin, event.end);
    }
    device.busy.add(event.gpu_begin, event.gpu_end);
    device.busy_or_launching.add(event.gpu_begin, event.gpu_end);
  }
  if (event.was_counted || (event.was_probed && !times_probed_launches_)) {
    plain_.disturbed_time.total += event.gpu_time();
    if (event.was_probed) plain_.disturbed_time.probed += event.gpu_time();
    abi::HostEvent untimed = event;
    untimed.gpu_begin = untimed.gpu_end = 0;
    add_call(process, origin, untimed, allocation);
  } else {
    add_call(process, origin, event, allocation);
  }
  return allocation;
}

void HostSummary::add_call(Process& process, const collector::Origin& origin,
                           const abi::HostEvent& event,
                           const std::optional<Allocation>& allocation) {
  KernelTotals* kernel = is_launch(event.kind) ? &kernel_of(event) : nullptr;
  switch (event.kind) {
    case HostKind::Launch:
    case HostKind::GraphLaunch: add_launch(*kernel, event); break;
    case HostKind::Copy:
    case HostKind::Fill: add_transfer(event); break;
    case HostKind::Allocate:
    case HostKind::Free: add_memory(process, origin, event, allocation); break;
    case HostKind::Wait: plain_.waits.add(event); break;
    case HostKind::CreateStream: plain_.stream_creation.add(event); break;
    case HostKind::CreateContext: plain_.context_creation.add(event); break;
    case HostKind::Phase: break;
  }
  if (kernel != nullptr || is_transfer(event.kind)) add_to_stack(event, kernel);
  if (!event.phase.empty()) add_to_phases(event, kernel);
}

void HostSummary::add(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  const std::lock_guard lock(mutex_);
  Device& device = processes_[{origin.host, origin.pid}].devices[clock.device];
  device.clock_error = clock.error;
  device.clock_offset = clock.offset;
}

KernelTotals& HostSummary::kernel_of(const abi::HostEvent& event) {
  std::string_view name = event.kind == HostKind::Launch ? event.name : kGraphReplays;
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  if (kernels_.size() >= kMostKernels) name = kOtherKernels;
  return kernels_.try_emplace(std::string(name), KernelTotals{std::string(name)}).first->second;
}

void HostSummary::add_to_stack(const abi::HostEvent& event, const KernelTotals* kernel) {
  const std::string name = kernel != nullptr ? kernel->kernel : transfer_name(event);
  const uint32_t number = event.stack ? event.stack->number : 0;
  const bool has_room = stacks_.size() < kMostStackEntries || stacks_.contains({number, name});
  const auto [entry, is_new] = stacks_.try_emplace({has_room ? number : 0, name});
  if (is_new) entry->second = {has_room ? event.stack : nullptr, name, kernel == nullptr};
  entry->second.calls.add(event);
}

void HostSummary::add_transfer(const abi::HostEvent& event) {
  const bool is_fill = event.kind == HostKind::Fill;
  const TransferTotals fresh{event.source_memory, event.memory, is_fill};
  TransferTotals& totals =
      transfers_.try_emplace({is_fill, fresh.from, fresh.to}, fresh).first->second;
  totals.calls.add(event);
  totals.bytes += event.bytes;
  if (event.is_timed()) totals.timed_bytes += event.bytes;
}

void HostSummary::add_memory(Process& process, const collector::Origin& origin,
                             const abi::HostEvent& event,
                             const std::optional<Allocation>& allocation) {
  const abi::MemoryKind kind = allocation ? allocation->memory : event.memory;
  MemoryTotals& totals = memory_.try_emplace(kind, MemoryTotals{kind}).first->second;
  uint64_t& in_use = process.bytes_in_use[kind];
  if (event.kind == HostKind::Free) {
    if (allocation) in_use -= allocation->bytes;
    if (event.name == abi::kFreedWithContext) return;
    totals.frees.add(event);
    if (allocation) process.unfreed.erase(allocation->number);
  } else if (allocation) {
    totals.allocations.add(event);
    totals.bytes += event.bytes;
    totals.peak_bytes = std::max(totals.peak_bytes, in_use += event.bytes);
    process.unfreed[allocation->number] = {{origin.pid, event.device, origin.host},
                                           allocation->number,
                                           event.address,
                                           event.bytes,
                                           kind,
                                           event.phase};
  }
}

void HostSummary::add_to_phases(const abi::HostEvent& event, const KernelTotals* kernel) {
  Phase* phase = nullptr;
  const bool is_kept = each_level(event.phase, [&](std::string_view path) {
    auto found = phases_.find(path);
    if (found == phases_.end()) {
      if (phases_.size() >= kMostPhases) return false;
      found = phases_.emplace(path, Phase{{std::string(path)}}).first;
    }
    phase = &found->second;
    add_to_phase(*phase, event, kernel);
    return true;
  });
  if (is_kept) phase->is_real = true;
  if (event.kind != HostKind::Phase) return;
  if (is_kept) {
    ++phase->totals.ranges;
    phase->totals.time += event.host_time();
  } else {
    ++plain_.ranges_left_out;
  }
}

void HostSummary::add_to_phase(Phase& phase, const abi::HostEvent& event,
                               const KernelTotals* kernel) {
  phase.span.include(event);
  phase.totals.gpu_time += event.gpu_time();
  if (is_transfer(event.kind)) ++phase.totals.transfers;
  if (event.kind == HostKind::Allocate) ++phase.totals.allocations;
  if (kernel == nullptr) return;
  ++phase.totals.launches;
  if (!phase.kernels.contains(kernel)) {
    if (phase_kernels_ == kMostPhaseKernels) return;
    ++phase_kernels_;
  }
  add_launch(phase.kernels[kernel], event);
}

HostTotals HostSummary::totals() const {
  const std::lock_guard lock(mutex_);
  HostTotals totals = plain_;
  totals.kernels.reserve(kernels_.size());
  for (const auto& [name, kernel] : kernels_) totals.kernels.push_back(kernel);
  sort_slowest_first(totals.kernels);
  totals.stacks.reserve(stacks_.size());
  for (const auto& [key, stack] : stacks_) totals.stacks.push_back(stack);
  totals.transfers.reserve(transfers_.size());
  for (const auto& [key, transfer] : transfers_) totals.transfers.push_back(transfer);
  totals.memory.reserve(memory_.size());
  for (const auto& [kind, memory] : memory_) totals.memory.push_back(memory);
  total_processes(totals);
  total_phases(totals);
  return totals;
}

void HostSummary::total_processes(HostTotals& totals) const {
  for (const auto& [key, process] : processes_) {
    totals.span += process.span.length();
    for (const auto& [ordinal, device] : process.devices) {
      // Estimates need not be in the order of their sets.
      const uint64_t span = device.span.length();
      const uint64_t kernels = std::min(device.kernels.total(), span);
      const uint64_t busy = std::clamp(device.busy.total(), kernels, span);
      const uint64_t accounted = std::clamp(device.busy_or_launching.total(), busy, span);
      const bool is_exact = device.kernels.is_exact() && device.busy.is_exact() &&
                            device.busy_or_launching.is_exact();
      totals.devices.push_back({{key.second, ordinal, key.first},
                                span,
                                kernels,
                                busy - kernels,
                                accounted - busy,
                                span - accounted,
                                is_exact,
                                device.clock_error,
                                device.clock_offset});
    }
    for (const auto& [number, unfreed] : process.unfreed) {
      MemoryTotals& memory =
          *std::ranges::find(totals.memory, unfreed.memory, &MemoryTotals::memory);
      ++memory.never_freed;
      memory.never_freed_bytes += unfreed.bytes;
      keep_largest(totals.never_freed, unfreed);
    }
  }
}

void HostSummary::total_phases(HostTotals& totals) const {
  using Place = std::vector<std::pair<uint64_t, std::string_view>>;  // Each level's start and path.
  std::map<Place, const Phase*> ordered;
  for (const auto& [path, phase] : phases_) {
    if (!phase.is_real) continue;
    Place place;
    each_level(path, [&](std::string_view level) {
      place.emplace_back(phases_.find(level)->second.span.begin, level);
      return true;
    });
    ordered.emplace(std::move(place), &phase);
  }
  for (const auto& [place, phase] : ordered) {
    PhaseTotals& row = totals.phases.emplace_back(phase->totals);
    if (totals.span != 0) {
      row.share = static_cast<double>(row.time) / static_cast<double>(totals.span);
    }
    std::vector<KernelTotals> kernels;
    for (const auto& [named, share] : phase->kernels) {
      kernels.emplace_back(share).kernel = named->kernel;
    }
    sort_slowest_first(kernels);
    kernels.resize(std::min(kernels.size(), HostTotals::kSlowestKernels));
    row.slowest.assign(kernels.begin(), kernels.end());
  }
}

}  // namespace ptxprobe
