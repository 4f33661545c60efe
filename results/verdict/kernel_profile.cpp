#include "results/verdict/kernel_profile.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "results/host/host_totals.h"
#include "results/verdict/counters.h"
#include "support/text.h"

namespace ptxprobe {
namespace {

std::optional<double> greatest_of(const NamedNumbers& numbers,
                                  std::initializer_list<const char*> names) {
  std::optional<double> greatest;
  for (const char* name : names) {
    if (numbers.contains(name)) greatest = std::max(greatest.value_or(0), numbers.at(name));
  }
  return greatest;
}

double number_or_zero(const NamedNumbers& numbers, const std::string& name) {
  const auto found = numbers.find(name);
  return found != numbers.end() ? found->second : 0;
}

void add_stalls(KernelProfile& profile, const KernelEvidence& evidence) {
  std::map<Location, double> most;
  for (const auto& [stack, reasons] : evidence.stalls) {
    const Location location = location_in(stack, profile.kernel);
    KernelProfile::Line& line = profile.lines[location];
    double samples = 0;
    for (const auto& [reason, count] : reasons) {
      line.reasons[reason] += count;
      profile.reasons[reason] += count;
      samples += count;
    }
    line.samples += samples;
    profile.samples += samples;
    if (samples > most[location]) std::tie(most[location], line.stack) = std::pair(samples, stack);
  }
}

void add_counters(KernelProfile& profile, const std::map<std::string, Readings>& counters) {
  for (const auto& [metric, readings] : counters) {
    const auto known = std::ranges::find(known_counters(), metric, &KnownCounter::metric);
    if (known == known_counters().end()) {
      profile.counters[metric] = readings.mean();
    } else if (known->is_percentage()) {
      // Hits and accesses may be those of different launches.
      profile.counters[std::string(known->name)] = std::min(readings.mean() / 100, 1.0);
    } else {
      profile.counters[std::string(known->name)] = readings.mean();
    }
  }
}

std::string what_is_lacking(const KernelProfile& profile, size_t most_counters, double passes) {
  if (profile.kernel == kGraphReplays) return "counters, which are not read in graphs";
  if (passes == 0 || (!profile.counters.empty() && profile.counters.size() == most_counters))
    return "";
  const std::string what = profile.counters.empty() ? "counters" : "some counters";
  if (profile.launches == 1)
    return fmt::format("{}: they take {} passes, and there was only one launch", what, passes);
  return fmt::format("{}: they take {} like launches of a kernel that matters", what, passes);
}

}  // namespace

Location location_in(const abi::Stack& stack, const std::string& kernel) {
  const abi::Frame* frame = stack ? stack->user_frame() : nullptr;
  if (frame == nullptr) return {.kernel = kernel};
  return {.file = frame->file, .line = frame->line, .kernel = kernel};
}

double KernelProfile::stall_share(const std::string& reason) const {
  return samples > 0 ? number_or_zero(reasons, reason) / samples : 0;
}

std::optional<double> KernelProfile::memory_use() const {
  return greatest_of(counters, {"dram_use", "l2_use", "l1_use"});
}

std::optional<double> KernelProfile::compute_use() const {
  return greatest_of(counters,
                     {"issue_use", "fma_use", "alu_use", "fp64_use", "xu_use", "tensor_use"});
}

std::optional<double> KernelProfile::possible_occupancy() const {
  const double slots = number_or_zero(needs, "warp_slots");
  if (slots <= 0) return std::nullopt;
  return std::ceil(number_or_zero(needs, "block_threads") / 32) *
         number_or_zero(needs, "blocks_per_sm") / slots;
}

std::string KernelProfile::occupancy_limit() const {
  const double occupancy = possible_occupancy().value_or(1);
  const double blocks = number_or_zero(needs, "blocks_per_sm");
  if (occupancy >= 1) return "";
  if (blocks >= number_or_zero(needs, "most_blocks_per_sm") || occupancy * (blocks + 1) > blocks)
    return "block size";
  return number_or_zero(needs, "registers") > number_or_zero(needs, "registers_for_more")
             ? "registers"
             : "shared memory";
}

std::string KernelProfile::bound() const {
  constexpr double kShortKernel = 12'000;  // An empty one takes 4 to 8 us between events.
  constexpr double kNearPeak = 0.6;
  constexpr double kFewestSamples = 100;
  if (gpu_time && *gpu_time < kShortKernel * static_cast<double>(launches)) return "launch";
  const std::optional<double> memory = memory_use();
  const std::optional<double> compute = compute_use();
  if (memory && *memory >= std::max(kNearPeak, compute.value_or(0))) return "memory";
  if (compute && *compute >= kNearPeak) return "compute";
  if (memory && compute) return "latency";
  if (samples < kFewestSamples) return "";
  const auto share = [&](std::initializer_list<const char*> names) {
    double sum = 0;
    for (const char* reason : names) sum += stall_share(reason);
    return sum;
  };
  if (share({"long_scoreboard", "lg_throttle", "mio_throttle", "tex_throttle", "drain"}) >= 0.5)
    return "memory";
  return share({"selected", "not_selected", "math_pipe_throttle", "dispatch_stall", "gmma"}) >= 0.5
             ? "compute"
             : "latency";
}

bool KernelProfile::matters(double run_time) const {
  constexpr double kLeastShare = 0.03;
  constexpr double kLeastTime = 200'000;
  return gpu_time.value_or(0) >= std::max(kLeastShare * run_time, kLeastTime) &&
         bound() != "launch" && !kernel.starts_with("nccl");
}

std::pair<Location, abi::Stack> KernelProfile::main_place() const {
  const auto top = std::ranges::max_element(lines, {}, [](const auto& entry) {
    // A warp that others keep from issuing may be anywhere, and new ones pile up at the start.
    const auto& [location, line] = entry;
    return location.is_known() ? line.samples - number_or_zero(line.reasons, "not_selected") : 0;
  });
  if (top != lines.end() && top->first.is_known()) return {top->first, top->second.stack};
  return {location_in(caller, kernel), caller};
}

std::vector<KernelProfile> kernel_profiles(const Measured& measured) {
  std::map<std::string, KernelProfile> profiles;
  std::map<std::string, std::map<std::string, Readings>> counters;
  std::map<std::string, uint64_t> caller_times;
  double passes = 0;
  for (const DeviceEvidence& device : std::views::values(measured)) {
    passes = std::max(passes, device.passes);
    for (const auto& [name, evidence] : device.kernels) {
      KernelProfile& profile = profiles.try_emplace(name, KernelProfile{name}).first->second;
      profile.launches += evidence.times.launches();
      if (const double time = evidence.times.timed_total(); time > 0)
        profile.gpu_time = profile.gpu_time.value_or(0) + time;
      add_stalls(profile, evidence);
      if (!evidence.needs.empty()) profile.needs = evidence.needs;
      for (const auto& [metric, value] : evidence.counters) counters[name][metric].add(value);
    }
    for (const auto& [key, call] : device.calls) {
      if (key.kernel.empty() || call.gpu_time < caller_times[key.kernel]) continue;
      caller_times[key.kernel] = call.gpu_time;
      profiles.at(key.kernel).caller = call.stack;
    }
  }
  size_t most_counters = 0;
  for (const auto& own : std::views::values(counters))
    most_counters = std::max(most_counters, own.size());
  std::vector<KernelProfile> all;
  for (auto& [name, profile] : profiles) {
    add_counters(profile, counters[name]);
    profile.lacks = what_is_lacking(profile, most_counters, passes);
    all.push_back(std::move(profile));
  }
  std::ranges::stable_sort(all, std::greater(), [](const KernelProfile& each) {
    return std::tuple(each.gpu_time, each.samples, number_or_zero(each.counters, "duration_ns"));
  });
  return all;
}

}  // namespace ptxprobe
