#include "runtime/agent/host/host_trace.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {
namespace {

using abi::MemoryKind;

constexpr std::chrono::milliseconds kHarvestPeriod{10};
/// Used for up to one kHarvestPeriod once the program begins to wait.
constexpr std::chrono::microseconds kFastPeriod{100};
/// Reading a time takes about a microsecond, so fewer are not worth waking a thread.
constexpr uint64_t kManyPending = 4;

MemoryKind ask_driver(const Driver& driver, uint64_t address) {
  std::array attributes = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  unsigned type = 0;
  unsigned is_managed = 0;
  std::array<void*, 2> values = {&type, &is_managed};
  if (!driver.pointer_attributes.ok(attributes.size(), attributes.data(), values.data(), address)) {
    return MemoryKind::None;
  }
  if (is_managed != 0) return MemoryKind::Managed;
  if (type == 0) return MemoryKind::Host;  // The driver has never heard of it.
  return type == CU_MEMORYTYPE_HOST ? MemoryKind::Pinned : MemoryKind::Device;
}

}  // namespace

HostTrace::HostTrace(Agent& root, HostLog& events) : agent(root), log(events) {
  const char* value = std::getenv("CUDA_LAUNCH_BLOCKING");
  launches_block = value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

abi::HostEvent HostTrace::event(abi::HostKind kind, const char* name) const {
  const std::shared_ptr<const PhasePath> path = Phases::current();
  const uint64_t now = abi::log_time();
  return {.kind = kind,
          .thread = thread_id(),
          .begin = now,
          .end = now,
          .name = name,
          .phase = path ? path->text : "",
          .launch = agent.process.launches};
}

MemoryKind HostTrace::memory_at(uint64_t address, MemoryKind hint) {
  const MemoryKind known = allocations.memory_at(address);
  if (known != MemoryKind::None) return known;
  return hint != MemoryKind::None ? hint : ask_driver(agent.driver, address);
}

uint64_t HostTrace::stream_number(CUcontext context, Stream stream) {
  const StreamKey key = stream.key();
  const auto streams = streams_.lock();
  uint64_t& number = (*streams)[{key.handle, key.thread, context}];
  if (number == 0) number = ++last_stream_;
  return number;
}

std::shared_ptr<GpuTimer> HostTrace::timer_of(CUcontext context) {
  std::shared_ptr<GpuTimer> known = find_timer(context);
  if (known && known->context()->is_alive()) return known;
  if (known) context_destroyed(context);  // No hook saw it, and the handle has been reused.
  std::shared_ptr<Context> fresh = agent.contexts.add(context, agent.client());
  auto timer = std::make_shared<GpuTimer>(std::move(fresh), log);
  return timers_->try_emplace(context, std::move(timer)).first->second;
}

void HostTrace::begin_timing() {
  if (has_timed_.load(std::memory_order_relaxed) || has_timed_.exchange(true)) return;
  Agent::finish_at_exit();
  run_in_background([this, alive = agent.shared_from_this()] {
    std::unique_lock lock(harvester_mutex_);
    for (Clock::time_point fast_until; !is_stopped_;) {
      harvest();
      const bool is_fast = Clock::now() < fast_until && has_many_pending();
      if (wait_expected_.wait_for(lock, is_fast ? kFastPeriod : kHarvestPeriod) ==
          std::cv_status::no_timeout) {
        fast_until = Clock::now() + kHarvestPeriod;
      }
    }
  });
}

void HostTrace::stop_harvesting() {
  const std::lock_guard lock(harvester_mutex_);
  is_stopped_ = true;
  wait_expected_.notify_one();
}

void HostTrace::finish() {
  stop_harvesting();
  if (!is_finished_.exchange(true)) for_each_timer(&GpuTimer::finish);
}

bool HostTrace::has_many_pending() {
  return std::ranges::any_of(
      *timers_.lock(), [](const auto& entry) { return entry.second->pending() >= kManyPending; });
}

void HostTrace::stream_destroyed(Stream stream) {
  const auto streams = streams_.lock();
  const auto found = streams->lower_bound({stream.handle, 0, nullptr});
  if (found != streams->end() && std::get<0>(found->first) == stream.handle) streams->erase(found);
}

void HostTrace::context_destroyed(CUcontext context) {
  quietly([&] {
    std::erase_if(*streams_.lock(),
                  [&](const auto& entry) { return std::get<2>(entry.first) == context; });
    if (const auto timer = timers_->extract(context)) timer.mapped()->abandon();
    allocations.remove_all_of(context, event(abi::HostKind::Free, abi::kFreedWithContext));
  });
}

}  // namespace ptxprobe::agent
