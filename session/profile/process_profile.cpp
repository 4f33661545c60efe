#include "session/profile/process_profile.h"

#include <fmt/format.h>

#include <ranges>

#include "injector/kernel_names.h"
#include "session/host_reader.h"
#include "session/profile/profiling.h"
#include "support/text.h"

namespace ptxprobe::session {
namespace {

// A kernel that matters gets a closer look once it has this much of each.
constexpr uint64_t kFewestTimings = 2;
constexpr double kFewestSamplesToJudge = 200;

constexpr double kMargin = 0.9;  ///< For noise in a kernel's share.
constexpr uint32_t kProbedLaunches = 2;

/// The kernels that move results and read the GPU's clock.
bool is_agents_kernel(const std::string& name) { return name.starts_with("ptxprobe_"); }

}  // namespace

ProcessProfile::Kernel& ProcessProfile::kernel_named(const std::string& mangled) {
  Kernel& kernel = kernels_[mangled];
  if (kernel.short_name.empty()) kernel.short_name = injector::kernel_names(mangled).short_name;
  return kernel;
}

void ProcessProfile::add(const abi::AddDevice& added) {
  if (services_.options.rules)
    services_.profiling.sensors.watch({pid_, added.device}, added.pci_bus_id);
}

void ProcessProfile::add(const abi::AddKernel& added, std::shared_ptr<SentImage> image) {
  Kernel& kernel = kernel_named(added.kernel);
  kernel = {kernel.short_name, added};
  if (!image) return;
  kernel.lines = line_reader_.add([image = std::move(image), added] {
    return injector::TwinService::machine_lines(image->code(), added.kernel, added.device_sm);
  });
}

void ProcessProfile::add(const abi::AddReadings& added) {
  using enum abi::MeasurementKind;
  if (added.kind != Counter && added.kind != Launch && added.kind != Paging)
    throw std::runtime_error("the agent sent an unknown measurement");
  const bool is_of_kernel = added.kind != Paging && !added.subject.empty();
  const std::string& subject =
      is_of_kernel ? kernel_named(added.subject).short_name : added.subject;
  std::vector<abi::Reading> readings = added.readings;
  if (is_of_kernel && added.kind == Launch && !kernel_named(added.subject).first_launch.is_open)
    readings.push_back({"is_closed", 1});
  for (const auto& [name, value] : readings) {
    services_.gatherer.add_measurement(
        {pid_, added.device},
        {added.kind, subject, name, value, host_time_now(), stacks_.find(added.stack)});
  }
}

abi::Stack ProcessProfile::stack_at(Kernel& kernel, uint64_t offset) {
  const abi::AddKernel& launch = kernel.first_launch;
  if (!kernel.lines.valid()) return nullptr;
  const Lines& lines = kernel.lines.get();
  const auto after = lines.upper_bound(offset);
  if (after == lines.begin() || std::prev(after)->second.frames.empty()) return nullptr;
  const auto& [start, chain] = *std::prev(after);
  abi::Stack& stack = kernel.stacks[start];
  if (!stack)
    stack = stacks_.attribute(launch.stack, stacks_.claim(launch.kernel, launch.image))
                .locate(chain, "");
  return stack;
}

void ProcessProfile::add(const abi::AddStalls& added) {
  dropped_samples_ += added.dropped;
  has_overflowed_ |= added.has_overflowed;
  if (added.goes_on) {
    sampling_devices_.insert(added.device);
  } else {
    sampling_devices_.erase(added.device);
  }
  std::map<std::string, std::map<abi::Stack, NamedNumbers, abi::StackLess>> sums;
  for (const abi::InstructionSamples& own : added.instructions) {
    if (is_agents_kernel(own.function)) continue;
    Kernel& kernel = kernel_named(own.function);
    NamedNumbers& reasons = sums[kernel.short_name][stack_at(kernel, own.offset)];
    for (const auto& [reason, samples] : own.reasons) reasons[reason] += samples;
  }
  for (const auto& [kernel, lines] : sums) {
    for (const auto& [stack, reasons] : lines) {
      for (const auto& [reason, samples] : reasons) {
        services_.gatherer.add_measurement(
            {pid_, added.device}, {abi::MeasurementKind::Stall, kernel, reason, samples, 0, stack});
      }
    }
  }
}

abi::KernelPlans ProcessProfile::review(const abi::Review& request) {
  const collector::Origin origin{pid_, request.device};
  Measured own = services_.gatherer.measured();
  std::erase_if(own, [&](const auto& entry) { return entry.first != origin; });
  const DeviceEvidence& device = own[origin];
  const double all = device.busy_time() + device.idle_time();
  const std::vector<KernelProfile> profiles = kernel_profiles(own);
  const auto is_ready = [&](const KernelProfile& profile) {
    return device.kernels.at(profile.kernel).times.heaviest().plain_timings >= kFewestTimings &&
           (!request.has_samples || profile.samples >= kFewestSamplesToJudge);
  };
  // Setting CUPTI up for counters takes 0.3 s each time. So once one kernel needs them, so do those
  // that will matter when the start-up's idle time has come to count for little.
  const bool counts_anyway = std::ranges::any_of(profiles, [&](const KernelProfile& profile) {
    return profile.matters(all) && is_ready(profile) &&
           stages_[{request.device, profile.kernel}] == Stage::Timed;
  });
  abi::KernelPlans reply;
  for (const KernelProfile& profile : profiles) {
    Stage& stage = stages_[{request.device, profile.kernel}];
    // A kernel that was counted is probed at once, while sampling has stopped anyway.
    const bool matters = profile.matters(counts_anyway ? kMargin * device.busy_time() : all);
    if (stage == Stage::Timed && !(matters && is_ready(profile))) continue;
    const auto is_it = [&](const std::string& mangled) {
      return kernel_named(mangled).short_name == profile.kernel;
    };
    if (stage == Stage::Probed || std::ranges::any_of(request.uncounted, is_it)) continue;
    const LaunchTimes::Heaviest heaviest = device.kernels.at(profile.kernel).times.heaviest();
    for (const auto& [mangled, kernel] : kernels_) {
      if (kernel.short_name != profile.kernel) continue;
      if (stage == Stage::Timed) {
        reply.plans.push_back({mangled, heaviest.dimensions});
      } else if (kernel.first_launch.is_open &&
                 services_.profiling.choose_probes(mangled, profile)) {
        reply.plans.push_back({mangled, heaviest.dimensions, kProbedLaunches});
      }
    }
    stage = stage == Stage::Timed ? Stage::Counted : Stage::Probed;
  }
  return reply;
}

void ProcessProfile::finish() {
  services_.profiling.sensors.forget(pid_);
  const auto add_gap = [&](const std::string& what) {
    services_.collector.add_gap(fmt::format("process {}: {}", pid_, what));
  };
  if (dropped_samples_ != 0)
    add_gap(fmt::format("the GPU dropped {}", counted(dropped_samples_, "stall sample")));
  if (has_overflowed_)
    add_gap("CUPTI's buffer of stall samples overflowed, as its thread fell behind");
  if (!sampling_devices_.empty())
    add_gap("its last stall samples are missing, since it did not end with exit() and an idle GPU");
}

}  // namespace ptxprobe::session
