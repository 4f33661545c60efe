#include "runtime/agent/launch/context.h"

#include <algorithm>
#include <thread>

#include "runtime/agent/launch/twin.h"

extern "C" const char ptxprobe_flush_fatbin[];

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;

// A flush that timed out earlier starts as soon as the kernel that blocked it ends.
constexpr auto kStalledTimeout = 500us;
// A kernel that spins may keep giving events, and must not keep the program from ending.
constexpr auto kMaxProgressTime = 20s;
// Checks are counted, not timed, so that stopping the process does no harm.
constexpr int kMaxRingFailures = 20;
constexpr auto kSpinTime = 200us;
constexpr uint32_t kFlushItemsPerWarp = 4;

Device describe_device(const Driver& driver) {
  Device device{driver.context_device.get<CUdevice>()};
  const auto get = [&](CUdevice_attribute attribute) {
    return static_cast<uint32_t>(driver.device_attribute.get<int>(attribute, device.ordinal));
  };
  device.sm = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device.multiprocessors = {get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                            get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)};
  device.warp_slots = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32;
  return device;
}

/// What a writer does at a full ring, and how many bytes gather before they are shipped.
std::pair<abi::Overflow, uint32_t> shipping_policy(const abi::AgentSettings& settings,
                                                   uint32_t mirror_bytes) {
  // Twins from `ptxprobe rewrite` lack the flight recorder's code, so make them ship every record.
  if (settings.flight_recorder) return {abi::Overflow::Block, abi::kRecordAlignment};
  // Blocking writers ship late, leaving short bursts to the flush. Dropping ones ship early.
  const uint32_t quarter = settings.ring_bytes / 4;
  return {settings.overflow, settings.overflow == abi::Overflow::Block
                                 ? settings.ring_bytes - std::min(quarter, mirror_bytes)
                                 : std::min(quarter, mirror_bytes / 2)};
}

}  // namespace

Context::Context(const Driver& driver, Client& client, CUcontext handle,
                 std::atomic<uint64_t>& tickets, IdleWaits& idle_waits)
    : driver_(driver),
      client_(client),
      idle_waits_(idle_waits),
      identity_(driver, handle),
      tickets_(tickets) {
  const ContextScope scope(driver, handle);
  device_ = describe_device(driver);
  if (CUcontext primary = primary_of_green(driver, CU_STREAM_LEGACY))
    primary_.emplace(driver, primary);
}

bool Context::require_idle() {
  const Activity activity = idle_waits_.await(owner());
  if (activity == Activity::Busy) throw CannotProbe(abi::Outcome::Busy, "");
  return activity == Activity::Idle;
}

void Context::prepare() {
  const std::lock_guard lock(setup_mutex_);
  if (stream_ == nullptr) {
    int least = 0;
    int greatest = 0;
    driver_.priority_range(&least, &greatest);
    stream_ = allocations_.create_stream(greatest);
  }
  if (!status_.host) status_ = allocations_.pin(client_.allocate(sizeof(abi::FlushStatus)));
  if (flush_kernel_ == nullptr) {
    require_idle();
    std::string log;
    CUmodule module = allocations_.load(ptxprobe_flush_fatbin, log);
    if (module == nullptr) throw std::runtime_error("the flush kernel did not load: " + log);
    driver_.module_function.must(&merge_kernel_, module, "ptxprobe_merge");
    driver_.module_function.must(&flush_kernel_, module, "ptxprobe_flush");
  }
}

CUdeviceptr Context::channel() {
  const std::lock_guard lock(setup_mutex_);
  if (channel_ != 0) return channel_;
  const uint32_t ring_bytes = client_.settings().ring_bytes;
  const abi::MirrorLayout layout{device_.multiprocessors.count * device_.warp_slots,
                                 std::min(ring_bytes, abi::kMaxMirrorBytes)};
  auto allocations = std::make_unique<DeviceResources>(driver_, garbage_);
  // The largest comes first, so that running out of memory leaves nothing allocated.
  const CUdeviceptr data = allocations->allocate(size_t{layout.ring_count} * ring_bytes);
  const CUdeviceptr rings = allocations->allocate(layout.ring_count * sizeof(abi::Ring));
  const CUdeviceptr address = allocations->allocate(sizeof(abi::Channel));
  const Pinned mirrors = allocations->pin(client_.allocate(layout.size()));
  const auto [overflow, chunk_bytes] = shipping_policy(client_.settings(), layout.mirror_bytes);
  const abi::Channel channel{.rings = rings,
                             .data = data,
                             .heartbeat = mirrors.device,
                             .published = mirrors.device + layout.published(),
                             .drained = mirrors.device + layout.drained(),
                             .mirrors = mirrors.device + layout.mirrors(),
                             .ring_count = layout.ring_count,
                             .slots_per_sm = device_.warp_slots,
                             .ring_bytes = ring_bytes,
                             .mirror_bytes = layout.mirror_bytes,
                             .chunk_bytes = chunk_bytes,
                             .overflow = overflow};
  driver_.fill.must(rings, 0, layout.ring_count * sizeof(abi::Ring), stream_);
  driver_.upload.must(address, &channel, sizeof channel, stream_);
  driver_.synchronize_stream.must(stream_);
  client_.ask(
      abi::AddRings{static_cast<uint32_t>(device_.ordinal), mirrors.host->offset(), layout});
  rings_ = {std::move(allocations), mirrors, layout};
  return channel_ = address;
}

std::shared_ptr<LimitCounters> Context::limit_counters(uint32_t spec) {
  const std::lock_guard lock(setup_mutex_);
  std::erase_if(limits_, [](const auto& entry) { return entry.second.expired(); });
  if (auto known = limits_[spec].lock()) return known;
  constexpr size_t kBytes = abi::kMaxProbes * sizeof(uint64_t);
  auto counters = std::make_shared<LimitCounters>(driver_, garbage_);
  counters->address = counters->allocate(kBytes);
  driver_.fill.must(counters->address, 0, kBytes, stream_);
  limits_[spec] = counters;
  return counters;
}

std::array<CUevent, 2> Context::take_events() {
  const auto spare = spare_events_.lock();
  if (spare->empty()) {
    const ContextScope scope(driver_, handle());
    return {events_.create_event(), events_.create_event()};
  }
  const std::array<CUevent, 2> events = spare->back();
  spare->pop_back();
  return events;
}

void Context::flush(std::chrono::microseconds timeout) {
  if (!is_pending()) return;
  const std::lock_guard lock(flush_mutex_);
  if (!is_pending() || !is_alive()) return;
  const RelaxedScope scope(driver_, handle());
  is_stalled_ = !await_start(is_stalled_ ? kStalledTimeout : timeout);
  if (is_stalled_) return;
  const uint32_t earlier = sequence_;
  finish_flush(start_flush(true), earlier, timeout);
}

void Context::flush_without_waiting() {
  const std::unique_lock lock(flush_mutex_, std::try_to_lock);
  if (!lock || !is_pending() || !is_alive()) return;
  const RelaxedScope scope(driver_, handle());
  if (!driver_.query_stream.ok(stream_)) return;
  is_stalled_ = false;
  const uint32_t earlier = sequence_;
  const Backlog::Snapshot snapshot = start_flush(false);
  if (!is_running()) finish_flush(snapshot, earlier, kStartTimeout);
}

void Context::drain() {
  if (!is_pending() || !is_alive()) return;
  // A kernel that never ends is waited for once, not again at each step of the teardown.
  if (const uint64_t ticket = tickets_; is_running() && ticket != abandoned_ticket_) {
    const auto until = Clock::now() + kMaxProgressTime;
    uint64_t progress = 0;
    const Activity activity = idle_waits_.await(
        owner(), [&] { return Clock::now() < until ? progress = ring_progress() : progress; });
    if (activity == Activity::Idle) backlog_->complete(nullptr, ticket);
    if (activity == Activity::Busy) abandoned_ticket_ = ticket;
  }
  flush();
  // This is the last flush, and another process's kernels may have kept it from starting.
  if (is_stalled_ && !is_running() && idle_waits_.await(owner()) == Activity::Idle) flush();
}

void Context::watch_rings() {
  if (channel_ == 0) return;
  const uint32_t running = running_flush_;
  const uint32_t unshipped = shared(status().unshipped).load();
  const bool has_failed_again = std::exchange(watch_.unshipped, unshipped) != unshipped;
  const bool is_stuck = std::exchange(watch_.running_flush, running) == running && running != 0;
  if (!has_failed_again && !is_stuck) {
    // The next flush may not have run yet.
    if (shared(status().started).load() - unshipped > 1) watch_.failures = 0;
    return;
  }
  const Mapping& mirrors = *rings_.mirrors.host;
  uint64_t progress = 0;
  bool is_empty = true;
  for (uint32_t ring = 0; ring < rings_.layout.ring_count; ++ring) {
    const uint32_t published = shared(mirrors.at<uint32_t>(rings_.layout.published())[ring]).load();
    is_empty &= published == shared(mirrors.at<uint32_t>(rings_.layout.drained())[ring]).load();
    progress += published;
  }
  const bool is_failing = std::exchange(watch_.progress, progress) == progress && is_empty;
  watch_.failures = is_failing ? watch_.failures + 1 : 0;
  if (watch_.failures >= kMaxRingFailures)
    shared(*mirrors.at<uint32_t>()).store(abi::kSilencedHeartbeat);
}

void Context::merge(std::span<const abi::MergeJob> jobs, CUstream stream, bool takes_keys) {
  constexpr uint32_t kBlockRuns = abi::kFlushBlockThreads / 32;
  while (!jobs.empty()) {
    const auto some = jobs.first(std::min<size_t>(jobs.size(), abi::kMaxMergeJobs));
    jobs = jobs.subspan(some.size());
    abi::MergeRequest request{.takes_keys = takes_keys ? 1U : 0U};
    std::ranges::copy(some, request.jobs);
    const uint32_t runs = std::ranges::max(some, {}, &abi::MergeJob::runs).runs;
    void* argument = &request;
    driver_.launch.must(merge_kernel_, (runs + kBlockRuns - 1) / kBlockRuns, some.size(), 1,
                        abi::kFlushBlockThreads, 1, 1, 0, stream, &argument, nullptr);
  }
}

Backlog::Snapshot Context::start_flush(bool wait) {
  Backlog::Snapshot snapshot = backlog_->snapshot();
  std::vector<abi::MergeJob> merges;
  for (const auto& twin : snapshot.twins) {
    if (twin->row_shards) twin->row_shards->add_jobs(merges);
  }
  merge(merges, stream_, false);

  abi::FlushRequest request{.status = status_.device, .wait = wait ? 1U : 0U};
  uint32_t items = 1;  // Rings, cells or runs of 32 slots, whichever there are most of.
  const auto launch = [&] {
    constexpr uint32_t kBlockItems = abi::kFlushBlockThreads / 32 * kFlushItemsPerWarp;
    flushes_begun_ = request.sequence = sequence_ + 1;
    void* argument = &request;
    driver_.launch.must(flush_kernel_, (items + kBlockItems - 1) / kBlockItems,
                        std::max(request.job_count, 1U), 1, abi::kFlushBlockThreads, 1, 1, 0,
                        stream_, &argument, nullptr);
    ++sequence_;
    request.job_count = 0;
    items = 1;
  };
  bool has_events = false;
  for (const auto& twin : snapshot.twins) {
    has_events |= twin->emits_events();
    if (twin->fold.totals == 0) continue;
    if (request.job_count == abi::kMaxFoldJobs) launch();
    request.jobs[request.job_count++] = twin->fold;
    items = std::max({items, twin->fold.end, twin->fold.slots / 32});
  }
  if (has_events) {
    if (request.job_count > 1) launch();  // Rings take far more blocks than a job does.
    request.channel = channel_;
    items = std::max(items, rings_.layout.ring_count);
  }
  if (has_events || request.job_count != 0) launch();
  return snapshot;
}

void Context::finish_flush(const Backlog::Snapshot& snapshot, uint32_t earlier_sequence,
                           std::chrono::microseconds timeout) {
  is_stalled_ = !await_start(timeout);
  if (is_stalled_) return;
  running_flush_ = sequence_.load();
  const CUresult result = driver_.synchronize_stream(stream_);
  running_flush_ = 0;
  if (result != CUDA_SUCCESS) throw DriverError("cuStreamSynchronize", result);
  if (sequence_ != earlier_sequence && shared(status().unshipped).load() == sequence_) return;
  const auto backlog = backlog_.lock();
  if (backlog->empty()) return;
  backlog->flushed(snapshot);
  if (backlog->empty()) --shared(client_.header().unflushed);
}

bool Context::await_start(std::chrono::microseconds timeout) {
  const auto start = Clock::now();
  while (shared(status().started).load() != sequence_) {
    const auto waited = Clock::now() - start;
    if (waited > timeout) return false;
    if (waited < kSpinTime) continue;
    // After a fault it never will start.
    const CUresult state = driver_.query_stream(stream_);
    if (state == CUDA_SUCCESS) break;
    if (state != CUDA_ERROR_NOT_READY) throw DriverError("cuStreamQuery", state);
    std::this_thread::sleep_for(50us);
  }
  return true;
}

uint64_t Context::ring_progress() const {
  if (channel_ == 0) return 0;
  auto* published = rings_.mirrors.host->at<uint32_t>(rings_.layout.published());
  uint64_t sum = 0;
  for (uint32_t i = 0; i < rings_.layout.ring_count; ++i) sum += shared(published[i]).load();
  return sum;
}

}  // namespace ptxprobe::agent
