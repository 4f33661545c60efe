#include "runtime/agent/checks/hang_watch.h"

#include <algorithm>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/twin.h"

namespace ptxprobe::agent {
namespace {

constexpr size_t kWarpSlots = size_t{abi::kWatchedMultiprocessors} * abi::kWatchedWarps;
/// A look moves pages to the host and back, so there are few while the program keeps launching.
constexpr std::chrono::seconds kBusyPeriod{1};

}  // namespace

HangWatch::HangWatch(Context& context, DeviceResources& allocations) : context_(context) {
  const Driver& driver = context.driver();
  if (driver.device_attribute.get<int>(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS,
                                       context.device().ordinal) == 0)
    throw CannotProbe(abi::Outcome::DriverError,
                      "`hang` needs concurrent access to managed memory");
  states_ = allocations.allocate_managed(kWarpSlots * sizeof(abi::WarpState));
  driver.fill.must(states_, 0, kWarpSlots * sizeof(abi::WarpState), context.stream());
}

void HangWatch::pause() {
  const std::lock_guard lock(mutex_);
  paused_at_ = launches_;
}

std::vector<abi::LongLaunch> HangWatch::find_long_launches() {
  std::map<uint32_t, Watched> now;
  for (size_t slot = 0; slot < kWarpSlots; ++slot) {
    const abi::WarpState warp = reinterpret_cast<const abi::WarpState*>(states_)[slot];
    if (warp.lanes > 0) now[warp.launch].warps[slot] = warp;
  }
  const auto stands_still = [](const auto& before, const auto& after) {
    const auto state = [](const auto& entry) {
      const auto& [slot, warp] = entry;
      return std::tie(slot, warp.block, warp.warp, warp.lanes, warp.progress);
    };
    return state(before) == state(after) && (after.second.site & abi::kIsWorking) == 0;
  };
  std::vector<abi::LongLaunch> found;
  for (auto& [launch, watched] : now) {
    const Watched& before = watched_[launch];
    const bool is_still = std::ranges::equal(before.warps, watched.warps, stands_still);
    watched.last_progress = is_still ? before.last_progress : last_look_;
    if (!is_still) continue;
    const std::chrono::duration<double> time = last_look_ - watched.last_progress;
    abi::LongLaunch& added = found.emplace_back(abi::LongLaunch{launch, time.count()});
    for (const auto& [slot, warp] : watched.warps)
      added.warps.emplace_back(warp).seen = warp.seen != before.warps.at(slot).seen ? 1 : 0;
  }
  watched_ = std::move(now);
  return found;
}

void HangWatch::look() {
  const std::lock_guard lock(mutex_);
  const uint64_t launches = launches_;
  const bool is_busy = std::exchange(seen_launches_, launches) != launches;
  if (launches == paused_at_ || (is_busy && Clock::now() - last_look_ < kBusyPeriod)) return;
  last_look_ = Clock::now();
  abi::LongLaunches message{static_cast<uint32_t>(context_.device().ordinal)};
  if (const bool is_running = context_.backlog()->is_running(); is_running && context_.is_alive()) {
    const RelaxedScope scope(context_.driver(), context_.handle());
    // A fault leaves the states as they were.
    const CUresult state = context_.driver().query_stream(context_.stream());
    if (state == CUDA_SUCCESS || state == CUDA_ERROR_NOT_READY)
      message.launches = find_long_launches();
  }
  const bool has_any = !message.launches.empty();
  if (std::exchange(has_told_of_any_, has_any) || has_any)
    context_.client().send(std::move(message));
}

}  // namespace ptxprobe::agent
