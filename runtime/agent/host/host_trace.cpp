#include "runtime/agent/host/host_trace.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "runtime/agent/agent.h"
#include "runtime/agent/background.h"
#include "runtime/agent/host/phases.h"

namespace ptxprobe::agent {
namespace {

using abi::MemoryKind;

constexpr std::chrono::milliseconds kHarvestPeriod{10};
/// While the program waits, for up to one period.
constexpr std::chrono::microseconds kHurriedPeriod{100};
/// Reading a time takes about a microsecond, so fewer are not worth waking a thread.
constexpr uint64_t kMinBacklog = 4;

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0' && std::string_view(value) != "0";
}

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

HostTrace::HostTrace(Agent& agent, HostLog& log)
    : agent_(agent), log_(log), launches_block_(is_set("CUDA_LAUNCH_BLOCKING")) {}

abi::HostEvent HostTrace::event(abi::HostKind kind, const char* name) const {
  const std::shared_ptr<const PhasePath> path = Phases::current();
  const uint64_t now = abi::log_time();
  return {.kind = kind,
          .thread = thread_id(),
          .begin = now,
          .end = now,
          .name = name,
          .phase = path ? path->text() : "",
          .launch = agent_.launches()};
}

MemoryKind HostTrace::memory_at(uint64_t address, MemoryKind hint) {
  if (const auto allocation = allocations_.find(address)) return allocation->memory;
  return hint != MemoryKind::None ? hint : ask_driver(agent_.driver(), address);
}

uint64_t HostTrace::number_of(CUcontext context, Stream stream) {
  const StreamKey key = stream.key();
  const auto streams = streams_.lock();
  uint64_t& number = (*streams)[{key.handle, key.thread, context}];
  if (number == 0) number = ++last_stream_;
  return number;
}

std::shared_ptr<GpuTimer> HostTrace::timer_of(CUcontext context) {
  std::shared_ptr<GpuTimer> known = find_or_default(*timers_.lock(), context);
  if (known && known->context()->is_alive()) return known;
  if (known) context_destroyed(context);  // No hook saw it, and the handle has been reused.
  std::shared_ptr<Context> fresh = agent_.contexts().add(context, agent_.client());
  auto timer = std::make_shared<GpuTimer>(std::move(fresh), log_);
  return timers_->try_emplace(context, std::move(timer)).first->second;
}

void HostTrace::begin_timing() {
  if (has_timed_.load(std::memory_order_relaxed) || has_timed_.exchange(true)) return;
  // Registered after the handlers of the runtime and the driver, it runs before them.
  std::atexit(on_exit);
  run_in_background([this] {
    using Clock = std::chrono::steady_clock;
    std::unique_lock lock(harvester_mutex_);
    for (Clock::time_point hurry_until; !is_exiting_;) {
      harvest();
      const bool hurries = Clock::now() < hurry_until && has_backlog();
      if (wait_expected_.wait_for(lock, hurries ? kHurriedPeriod : kHarvestPeriod) ==
          std::cv_status::no_timeout) {
        hurry_until = Clock::now() + kHarvestPeriod;
      }
    }
  });
}

void HostTrace::on_exit() {
  const InsideAgent inside;
  // From a signal handler that interrupted a hook, any of the locks may be this thread's own.
  HostTrace* trace = inside.is_nested() ? nullptr : Agent::running_host_trace();
  if (trace == nullptr) return;
  const std::lock_guard lock(trace->harvester_mutex_);
  if (!std::exchange(trace->is_exiting_, true)) trace->for_each_timer(&GpuTimer::finish);
}

void HostTrace::for_each_timer(void (GpuTimer::*action)()) {
  quietly([&] {
    for (const auto& entry : timers_.copy()) quietly([&] { std::invoke(action, entry.second); });
  });
}

void HostTrace::expect_wait() {
  if (has_backlog()) wait_expected_.notify_one();
}

bool HostTrace::has_backlog() {
  return std::ranges::any_of(
      *timers_.lock(), [](const auto& entry) { return entry.second->pending() >= kMinBacklog; });
}

void HostTrace::stream_destroyed(Stream stream) {
  const auto streams = streams_.lock();
  const auto found = streams->lower_bound({stream.handle, 0, nullptr});
  if (found != streams->end() && std::get<0>(found->first) == stream.handle) streams->erase(found);
}

std::shared_ptr<void> HostTrace::leave(CUcontext context) {
  struct Pause {
    std::shared_ptr<GpuTimer> timer;
    std::unique_lock<std::mutex> lock;
  };
  std::shared_ptr<void> pause;
  if (const std::shared_ptr<GpuTimer> timer = find_or_default(*timers_.lock(), context)) {
    quietly([&] { timer->finish(); });
    quietly([&] { pause = std::make_shared<Pause>(Pause{timer, timer->pause()}); });
  }
  return pause;
}

void HostTrace::context_destroyed(CUcontext context) {
  quietly([&] {
    std::erase_if(*streams_.lock(),
                  [&](const auto& entry) { return std::get<2>(entry.first) == context; });
    if (const auto timer = timers_->extract(context)) timer.mapped()->abandon();
    allocations_.remove_all_of(context, event(abi::HostKind::Free, abi::kFreedWithContext));
  });
}

}  // namespace ptxprobe::agent
