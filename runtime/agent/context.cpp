#include "runtime/agent/context.h"

#include <algorithm>
#include <thread>

#include "runtime/agent/twin.h"

extern "C" const char ptxprobe_flush_fatbin[];

namespace ptxprobe::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The GPU may be full of a kernel that waits for this very thread.
constexpr auto kStartPatience = 1s;
constexpr auto kBriefPatience = 2ms;
// A stalled flush starts about when the kernel in its way is seen to end.
constexpr auto kStalledPatience = 500us;
// A kernel that spins may well give events, and must not keep the program from ending.
constexpr auto kProgressCountsFor = 20s;
constexpr auto kSpinTime = 200us;
constexpr uint32_t kFlushItemsPerWarp = 4;

Device describe_device(const Driver& driver) {
  Device device;
  driver.context_device.must(&device.ordinal);
  const auto get = [&](CUdevice_attribute attribute) {
    int value = 0;
    driver.device_attribute.must(&value, attribute, device.ordinal);
    return static_cast<uint32_t>(value);
  };
  device.sm = get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
              get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device.multiprocessors = {get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                            get(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR)};
  device.warp_slots = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / 32;
  return device;
}

}  // namespace

Context::Context(const Driver& driver, Session& session, CUcontext handle,
                 std::atomic<uint64_t>& tickets, IdleWaits& idle_waits)
    : driver_(driver),
      session_(session),
      idle_waits_(idle_waits),
      life_(driver, handle),
      tickets_(tickets) {
  const ContextScope scope(driver, handle);
  device_ = describe_device(driver);
  if (CUcontext primary = primary_behind(driver, CU_STREAM_LEGACY))
    primary_.emplace(driver, primary);
}

bool Context::require_idle() {
  const Activity activity = idle_waits_.await(owner());
  if (activity == Activity::Busy) throw Refusal(abi::Outcome::Busy, "");
  return activity == Activity::Idle;
}

void Context::prepare() {
  const std::lock_guard lock(setup_mutex_);
  if (stream_ == nullptr) {
    int least = 0;
    int greatest = 0;
    driver_.priority_range(&least, &greatest);
    driver_.create_stream.must(&stream_, CU_STREAM_NON_BLOCKING, greatest);
  }
  if (!status_.host) status_ = allocations_.pin(session_.allocate(sizeof(abi::FlushStatus)));
  if (flush_kernel_ == nullptr) {
    require_idle();
    std::string log;
    CUmodule module = allocations_.load(ptxprobe_flush_fatbin, log);
    if (module == nullptr) throw std::runtime_error("the flush kernel did not load: " + log);
    driver_.module_function.must(&flush_kernel_, module, "ptxprobe_flush");
  }
}

CUdeviceptr Context::channel() {
  const std::lock_guard lock(setup_mutex_);
  if (channel_ != 0) return channel_;
  const uint32_t ring_bytes = session_.settings().ring_bytes;
  const abi::MirrorLayout layout{device_.multiprocessors.count * device_.warp_slots,
                                 std::min(ring_bytes, abi::kMaxMirrorBytes)};
  auto allocations = std::make_unique<Allocations>(driver_, garbage_);
  // The largest comes first, so that running out of memory leaves nothing allocated.
  const CUdeviceptr data = allocations->allocate(size_t{layout.ring_count} * ring_bytes);
  const CUdeviceptr rings = allocations->allocate(layout.ring_count * sizeof(abi::Ring));
  const CUdeviceptr address = allocations->allocate(sizeof(abi::Channel));
  const Pinned mirrors = allocations->pin(session_.allocate(layout.size()));
  // A small chunk is all that can be done for twins from `ptxprobe rewrite`.
  const bool is_eager = session_.settings().flight_recorder;
  const abi::Overflow overflow = is_eager ? abi::Overflow::Block : session_.settings().overflow;
  // A burst that fits is left for the flush, unless the room that it takes could cost a record.
  const uint32_t chunk_bytes = is_eager ? abi::kRecordAlignment
                               : overflow == abi::Overflow::Block
                                   ? ring_bytes - std::min(ring_bytes / 4, layout.mirror_bytes)
                                   : std::min(ring_bytes / 4, layout.mirror_bytes / 2);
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
  session_.ask(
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
  counters->address = counters->allocations.allocate(kBytes);
  driver_.fill.must(counters->address, 0, kBytes, stream_);
  limits_[spec] = counters;
  return counters;
}

std::array<CUevent, 2> Context::take_events() {
  const std::lock_guard lock(events_mutex_);
  std::array<CUevent, 2> events{};
  if (spare_events_.empty()) {
    const ContextScope scope(driver_, handle());
    for (CUevent& event : events) driver_.create_event.must(&event, CU_EVENT_DEFAULT);
  } else {
    events = spare_events_.back();
    spare_events_.pop_back();
  }
  return events;
}

void Context::recycle_events(std::array<CUevent, 2> events) {
  const std::lock_guard lock(events_mutex_);
  spare_events_.push_back(events);
}

void Context::begin_launch(const std::shared_ptr<Twin>& twin) {
  const std::lock_guard lock(backlog_mutex_);
  const bool was_empty = backlog_.empty();
  backlog_.begin_launch(twin);
  if (was_empty) ++shared(session_.header().unflushed);
}

void Context::end_launch(const Twin& twin, const StreamKey* stream) {
  const std::lock_guard lock(backlog_mutex_);
  backlog_.end_launch(twin, stream, ++tickets_);
}

void Context::complete(const StreamKey* stream, uint64_t ticket) {
  const std::lock_guard lock(backlog_mutex_);
  backlog_.complete(stream, ticket);
}

void Context::orphan(const StreamKey& stream) {
  const std::lock_guard lock(backlog_mutex_);
  backlog_.orphan(stream);
}

bool Context::is_running(const StreamKey& stream) {
  const std::lock_guard lock(backlog_mutex_);
  return backlog_.is_running(stream);
}

void Context::flush() { flush(kStartPatience); }

void Context::flush_if_room() { flush(kBriefPatience); }

void Context::flush(std::chrono::microseconds patience) {
  if (!is_pending()) return;
  const std::lock_guard lock(flush_mutex_);
  if (!is_pending() || !is_alive()) return;
  const ContextScope scope(driver_, handle());
  const RelaxedCapture relaxed(driver_);
  is_stalled_ = !await_start(is_stalled_ ? kStalledPatience : patience);
  if (is_stalled_) return;
  const uint32_t earlier = sequence_;
  finish_flush(start_flush(true), earlier, patience);
}

void Context::flush_in_passing() {
  const std::unique_lock lock(flush_mutex_, std::try_to_lock);
  if (!lock || !is_pending() || !is_alive()) return;
  const ContextScope scope(driver_, handle());
  const RelaxedCapture relaxed(driver_);
  if (!driver_.query_stream.ok(stream_)) return;
  is_stalled_ = false;
  const uint32_t earlier = sequence_;
  const Backlog::Snapshot snapshot = start_flush(false);
  if (!is_running()) finish_flush(snapshot, earlier, kStartPatience);
}

void Context::drain() {
  if (!is_pending() || !is_alive()) return;
  // A kernel that never ends is waited for once, not again at each step of the teardown.
  if (const uint64_t ticket = tickets_; is_running() && ticket != abandoned_ticket_) {
    const auto until = Clock::now() + kProgressCountsFor;
    uint64_t progress = 0;
    const Activity activity = idle_waits_.await_while(
        owner(), [&] { return Clock::now() < until ? progress = ring_progress() : progress; });
    if (activity == Activity::Idle) complete(nullptr, ticket);
    if (activity == Activity::Busy) abandoned_ticket_ = ticket;
  }
  flush();
  // No later flush will follow, and it may be other programs that have kept this one from starting.
  if (is_stalled_ && !is_running() && idle_waits_.await(owner()) == Activity::Idle) flush();
}

void Context::watch_rings() {
  if (channel_ == 0) return;
  ring_watch_.look(*rings_.mirrors.host, rings_.layout, status(), running_flush_);
}

bool Context::is_pending() {
  const std::lock_guard lock(backlog_mutex_);
  return !backlog_.empty();
}

bool Context::is_running() {
  const std::lock_guard lock(backlog_mutex_);
  return backlog_.is_running();
}

Backlog::Snapshot Context::start_flush(bool wait) {
  std::unique_lock lock(backlog_mutex_);
  Backlog::Snapshot snapshot = backlog_.snapshot();
  lock.unlock();

  abi::FlushRequest request{.status = status_.device, .wait = wait ? 1U : 0U};
  uint32_t items = 1;  // Rings, cells or runs of 32 slots, whichever there are most of.
  const auto launch = [&] {
    constexpr uint32_t kBlockItems = abi::kFlushBlockThreads / 32 * kFlushItemsPerWarp;
    request.sequence = sequence_ + 1;
    void* argument = &request;
    driver_.launch.must(flush_kernel_, (items + kBlockItems - 1) / kBlockItems, 1, 1,
                        abi::kFlushBlockThreads, 1, 1, 0, stream_, &argument, nullptr);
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
    request.channel = channel_;
    items = std::max(items, rings_.layout.ring_count);
  }
  if (has_events || request.job_count != 0) launch();
  return snapshot;
}

void Context::finish_flush(const Backlog::Snapshot& snapshot, uint32_t earlier_sequence,
                           std::chrono::microseconds patience) {
  is_stalled_ = !await_start(patience);
  if (is_stalled_) return;
  running_flush_ = sequence_;
  const CUresult result = driver_.synchronize_stream(stream_);
  running_flush_ = 0;
  if (result != CUDA_SUCCESS) throw DriverError("cuStreamSynchronize", result);
  if (sequence_ != earlier_sequence && shared(status().unshipped).load() == sequence_) return;
  const std::lock_guard lock(backlog_mutex_);
  if (backlog_.empty()) return;
  backlog_.flushed(snapshot);
  if (backlog_.empty()) --shared(session_.header().unflushed);
}

bool Context::await_start(std::chrono::microseconds patience) {
  const auto start = Clock::now();
  while (shared(status().started).load() != sequence_) {
    const auto waited = Clock::now() - start;
    if (waited > patience) return false;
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
