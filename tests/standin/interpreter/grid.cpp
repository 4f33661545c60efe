#include "tests/standin/interpreter/grid.h"

#include <algorithm>
#include <utility>

#include "tests/standin/interpreter/executor.h"

namespace ptxprobe::standin {
namespace {

constexpr uint64_t kSliceSteps = 2000;
/// A launch that polls for this long without changing memory is spinning.
constexpr uint64_t kSpinSteps = 50'000;
/// The same, once it is known to be watching the host, which needs the processor.
constexpr uint64_t kWatchSteps = 10'000;
/// Parked lanes go on alone after this, even if the rest of their warp changes memory as it spins.
constexpr uint64_t kMaxParkedSteps = 2'000'000;
/// Lanes that watch the host are probably not waiting for parked lanes, so those stay this long.
constexpr std::chrono::seconds kHostPatience{5};

uint32_t warps_for(uint64_t threads) { return (threads + kWarpSize - 1) / kWarpSize; }

}  // namespace

uint32_t blocks_per_sm(const Settings& settings, uint64_t threads) {
  return std::max(1U, settings.warp_slots / warps_for(threads));
}

Grid::Grid(LaunchRequest request, const Settings& settings, const AddressSpace& memory,
           std::ostream* log)
    : launch_{std::move(request), settings, memory, log}, last_change_(Clock::now()) {
  launch_.random.seed(uint64_t{settings.seed} << 32 | launch_.ordinal);
  for (uint32_t position = 0; position < blocks_per_sm(settings, volume(launch_.block));
       ++position) {
    for (uint32_t sm = 0; sm < settings.sms; ++sm) admit(sm, position);
  }
}

void Grid::admit(uint32_t sm, uint32_t position) {
  std::vector<Block*> cluster;
  while (next_block_ < volume(launch_.grid) &&
         cluster.size() < std::max(launch_.kernel->cluster_blocks, 1U))
    cluster.push_back(&blocks_.emplace_back(Block{next_block_++, sm, position}));
  for (uint32_t rank = 0; rank < cluster.size(); ++rank) {
    cluster[rank]->rank = rank;
    cluster[rank]->cluster = cluster;
    start(*cluster[rank]);
  }
}

void Grid::start(Block& block) {
  const uint64_t threads = volume(launch_.block);
  const Kernel& kernel = *launch_.kernel;
  block.shared.assign(launch_.dynamic_shared_bytes == 0
                          ? kSharedStart + kernel.static_shared_bytes
                          : kernel.dynamic_shared_start + launch_.dynamic_shared_bytes,
                      kPoisonByte);
  block.warps.resize(warps_for(threads));
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    Warp& warp = block.warps[index];
    warp.index = index;
    warp.sm = block.sm;
    warp.slot = block.position * block.warps.size() + index;
    warp.live = low_bits(UINT32_MAX, threads - index * kWarpSize);
    Executor(launch_, block, warp).start();
  }
}

bool Grid::take_turn(Block& block, Warp& warp) {
  const Settings& settings = launch_.settings;
  if (warp.paused_until != Clock::time_point()) {
    if (Clock::now() < warp.paused_until) return true;
    warp.paused_until = {};
    warp.is_signalling = false;
  }
  if (settings.migrate != 0 && launch_.pick(settings.migrate) == 0) {
    warp.sm = launch_.pick(settings.sms);
    warp.slot = launch_.pick(settings.warp_slots);
  }
  // Short turns find narrow races, and long ones let a warp get far ahead of the others.
  const uint64_t length = uint64_t{1} << launch_.pick(8);
  Executor executor(launch_, block, warp);
  uint64_t done = 0;
  while (done < length && warp.paused_until == Clock::time_point() && executor.step()) ++done;

  warp.steps_while_parked += done;
  if (warp.parked.empty() || launch_.activity.watched_outside) warp.steps_while_parked = 0;
  if (warp.steps_while_parked > kMaxParkedSteps) {
    warp.steps_while_parked = 0;
    warp.release_parked();
  }
  return done != 0;
}

Grid::Progress Grid::run_slice() {
  const uint64_t start = launch_.steps;
  while (launch_.steps - start < kSliceSteps) {
    const uint64_t before = launch_.steps;
    bool can_move = false;
    for (auto block = blocks_.begin(); block != blocks_.end();) {
      for (Warp& warp : block->warps) can_move |= warp.live != 0 && take_turn(*block, warp);
      const auto runs = [](const Block* each) {
        return std::ranges::any_of(each->warps, &Warp::live);
      };
      if (block->rank + 1 != block->cluster.size() || std::ranges::any_of(block->cluster, runs)) {
        ++block;
        continue;
      }
      admit(block->sm, block->position);
      block = blocks_.erase(std::prev(block, block->rank), std::next(block));
    }
    if (blocks_.empty()) return Progress::kFinished;
    if (!can_move) report_deadlock("every warp waits for another");
    if (launch_.steps == before) {
      judge(launch_.steps - start);
      return Progress::kWaiting;
    }
  }
  return judge(launch_.steps - start);
}

Grid::Progress Grid::judge(uint64_t steps) {
  Activity& activity = launch_.activity;
  if (activity.changed_memory) {
    activity = {};
    idle_steps_ = 0;
    last_change_ = Clock::now();
    return Progress::kWorking;
  }
  const auto idle_time = Clock::now() - last_change_;
  if (idle_time > std::chrono::milliseconds(launch_.settings.deadlock_ms)) {
    report_deadlock("the kernel runs on without changing memory");
  }
  idle_steps_ += steps;
  if (!activity.polled || idle_steps_ < (activity.watched_outside ? kWatchSteps : kSpinSteps)) {
    return Progress::kWorking;
  }
  bool is_signalling = false;
  for (const Block& block : blocks_)
    is_signalling |= std::ranges::any_of(block.warps, &Warp::is_signalling);
  if (is_signalling || (activity.watched_outside && idle_time < kHostPatience))
    return Progress::kWaiting;

  bool released = false;
  for (Block& block : blocks_) {
    for (Warp& warp : block.warps) released |= warp.release_parked();
  }
  return released ? Progress::kWorking : Progress::kWaiting;
}

void Grid::report_deadlock(const char* why) {
  std::string message = "deadlock in " + launch_.kernel->name() + ": " + why;
  for (Block& block : blocks_) {
    for (Warp& warp : block.warps) message += Executor(launch_, block, warp).describe();
  }
  throw Fault(FaultKind::kDeadlock, message);
}

}  // namespace ptxprobe::standin
