#include "runtime/agent/checks/hang_watch.h"

#include <algorithm>

#include "runtime/agent/launch/context.h"

namespace ptxprobe::agent {

HangWatch::HangWatch(Context& context, CUdeviceptr states, DeviceResources& allocations)
    : context_(context),
      states_(states),
      copy_(allocations.pin(context.client().allocate(kBytes))) {
  context.driver().create_stream.must(&stream_, CU_STREAM_NON_BLOCKING, 0);
}

std::vector<abi::LongLaunch> HangWatch::find_long_launches() {
  std::map<uint32_t, Watched> now;
  for (size_t slot = 0; slot < kSlots; ++slot) {
    const abi::WarpState& warp = copy_.host->at<abi::WarpState>()[slot];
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
    const Watched& before = launches_[launch];
    const bool is_still = std::ranges::equal(before.warps, watched.warps, stands_still);
    watched.last_progress = is_still ? before.last_progress : copied_at_.value();
    if (!is_still) continue;
    const std::chrono::duration<double> time = copied_at_.value() - watched.last_progress;
    abi::LongLaunch& added = found.emplace_back(abi::LongLaunch{launch, time.count()});
    for (const auto& [slot, warp] : watched.warps)
      added.warps.emplace_back(warp).seen = warp.seen != before.warps.at(slot).seen ? 1 : 0;
  }
  launches_ = std::move(now);
  return found;
}

void HangWatch::look() {
  const bool is_running = context_.backlog()->is_running();
  if ((!is_running && !copied_at_) || !context_.is_alive()) return;
  const Driver& driver = context_.driver();
  const RelaxedScope scope(driver, context_.handle());
  const CUresult state = driver.query_stream(stream_);
  if (state == CUDA_ERROR_NOT_READY) return;
  abi::LongLaunches message{static_cast<uint32_t>(context_.device().ordinal), context_.device().sm};
  if (copied_at_ && is_running && state == CUDA_SUCCESS) message.launches = find_long_launches();
  copied_at_.reset();
  const bool has_any = !message.launches.empty();
  if (std::exchange(has_told_of_any_, has_any) || has_any)
    context_.client().send(std::move(message));
  if (is_running && driver.download.ok(copy_.host->at(), states_, kBytes, stream_))
    copied_at_ = Clock::now();
}

}  // namespace ptxprobe::agent
