#include "results/verdict/evidence.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "results/host/host_totals.h"

namespace ptxprobe {
namespace {

using abi::HostKind;
using abi::MemoryKind;

/// Beyond it, a device's new calls count as from no line.
constexpr size_t kMostCallKeys = size_t{1} << 16;

uint64_t excess(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

bool has_pageable_side(const abi::HostEvent& event) {
  const auto is_between = [](MemoryKind one, MemoryKind other) {
    return one == MemoryKind::Host && other == MemoryKind::Device;
  };
  return event.kind == HostKind::Copy && (is_between(event.memory, event.source_memory) ||
                                          is_between(event.source_memory, event.memory));
}

/// Whether the call returns only once the work before it is done.
bool waits_for_gpu(const abi::HostEvent& event) {
  return event.kind == HostKind::Wait ||
         (event.kind == HostKind::Copy && event.source_memory == MemoryKind::Device &&
          (event.memory == MemoryKind::Host ||
           (event.memory == MemoryKind::Pinned && event.name.find("Async") == std::string::npos)));
}

}  // namespace

void Readings::add(double value) {
  least = count == 0 ? value : std::min(least, value);
  most = count == 0 ? value : std::max(most, value);
  ++count;
  sum += value;
  last = value;
}

double CallEvidence::for_all(uint64_t CallEvidence::* time) const {
  return static_cast<double>(this->*time) * static_cast<double>(calls) /
         static_cast<double>(std::max<uint64_t>(undisturbed, 1));
}

double DeviceEvidence::busy_time(bool has_collectives) const {
  double time = 0;
  for (const auto& [name, kernel] : kernels) {
    if (has_collectives || !name.starts_with("nccl")) time += kernel.times.timed_total();
  }
  for (const auto& [key, call] : calls) {
    if (key.kernel.empty()) time += static_cast<double>(call.gpu_time);
  }
  return time;
}

double DeviceEvidence::idle_time() const {
  uint64_t time = 0;
  for (const CallEvidence& call : std::views::values(calls)) time += call.idle_time;
  return static_cast<double>(time);
}

void Evidence::add(const collector::Origin& origin, const abi::Measurement& measurement) {
  const auto& [kind, subject, name, value, time, stack] = measurement;
  if (!std::isfinite(value)) return;
  const std::lock_guard lock(mutex_);
  DeviceEvidence& device = devices_[origin];
  switch (kind) {
    case abi::MeasurementKind::Stall: device.kernels[subject].stalls[stack][name] += value; return;
    case abi::MeasurementKind::Counter: device.kernels[subject].counters[name] = value; return;
    case abi::MeasurementKind::Launch:
      (subject.empty() ? device.passes : device.kernels[subject].needs[name]) = value;
      return;
    case abi::MeasurementKind::Sensor: return device.sensors[name].add(value);
    case abi::MeasurementKind::Paging: {
      auto& allocation = device.allocations[{subject, stack ? stack->number : 0}];
      allocation.first = stack;
      allocation.second[name] += value;
      return;
    }
  }
}

void Evidence::add(const collector::Origin& origin, const abi::HostEvent& event) {
  CallKey key{event.stack ? event.stack->number : 0, event.kind, "", has_pageable_side(event)};
  if (event.kind == HostKind::Launch) key.kernel = event.name;
  if (event.kind == HostKind::GraphLaunch) key.kernel = kGraphReplays;
  if (key.kernel.empty() && event.kind != HostKind::Wait && !event.is_timed()) return;

  const std::lock_guard lock(mutex_);
  DeviceEvidence& device = devices_[origin];
  if (!key.kernel.empty()) device.kernels[key.kernel].times.add(event);
  if (device.calls.size() >= kMostCallKeys && !device.calls.contains(key)) key.stack = 0;
  CallEvidence& call = device.calls[key];
  if (key.stack != 0) call.stack = event.stack;
  ++call.calls;
  if (event.kind == HostKind::Copy) call.bytes += event.bytes;
  if (!event.was_probed && !event.was_counted) {
    ++call.undisturbed;
    call.gpu_time += event.gpu_time();
    call.host_time += event.host_time();
  }
  gaps_[origin].add(std::move(key), event, device);
}

Measured Evidence::totals() const {
  const std::lock_guard lock(mutex_);
  Measured all = devices_;
  for (const auto& [origin, gaps] : gaps_) Gaps(gaps).settle(0, all.at(origin));
  return all;
}

void Evidence::Gaps::add(CallKey key, const abi::HostEvent& event, DeviceEvidence& device) {
  constexpr size_t kMostOutOfOrder = 4096;
  steps_.push({event.is_timed() ? event.gpu_begin : event.end, std::move(key), event.gpu_end,
               event.end, waits_for_gpu(event) ? event.host_time() : 0, event.held,
               event.was_disturbed()});
  settle(kMostOutOfOrder, device);
}

void Evidence::Gaps::settle(size_t kept, DeviceEvidence& device) {
  for (; steps_.size() > kept; steps_.pop()) take(steps_.top(), device);
}

void Evidence::Gaps::take(const Step& step, DeviceEvidence& device) {
  lead_ += excess(step.held, held_);
  held_ = std::max(held_, step.held);
  if (step.work_end != 0) {
    // A gap before work that was already queued is only that of the timing events.
    const bool was_starved = last_work_.work_end != 0 && step.call_end > last_work_.work_end;
    const uint64_t seen = was_starved ? excess(step.time, last_work_.work_end) : 0;
    const uint64_t gap = excess(seen, std::exchange(lead_, excess(lead_, seen)));
    if (!step.is_disturbed && !last_work_.is_disturbed) {
      CallEvidence& call = device.calls.at(step.key);
      const uint64_t usual = std::min(gap, call.longest_gap);
      call.longest_gap = std::max(gap, call.longest_gap);
      call.idle_time += usual;
      if (waited_ != 0) device.calls.at(last_wait_).lost_overlap += std::min(usual, waited_);
    }
    waited_ = 0;
    if (step.work_end > last_work_.work_end) last_work_ = step;
  }
  if (step.waited == 0) return;
  lead_ = 0;
  waited_ += step.waited;
  last_wait_ = step.key;
}

}  // namespace ptxprobe
