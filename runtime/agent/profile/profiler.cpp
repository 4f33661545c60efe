#include "runtime/agent/profile/profiler.h"

#include <ranges>

#include "runtime/agent/agent.h"
#include "runtime/agent/profile/context_profile.h"
#include "runtime/agent/profile/page_watch.h"

namespace ptxprobe::agent {
namespace {

/// A process that is killed loses the samples of about that long.
constexpr std::chrono::milliseconds kCollectionPeriod{1000};

constexpr const char* kTakenByTorch =
    "torch.profiler has taken CUPTI; run without that to have them all";

}  // namespace

Cupti Profiler::cupti() {
  if (is_cupti_taken_) throw CuptiError(kTakenByTorch);
  const auto library = cupti_.lock();
  if (!*library) library->emplace(agent.client().settings().profile.cupti_paths);
  return **library;
}

void Profiler::report(const CuptiError& error) {
  const std::string text = std::string("some stalls, counters or page faults were not measured: ");
  quietly([&] { agent.client().send(abi::Warn{text + error.what(), true}); });
}

void Profiler::begin() {
  std::call_once(begins_, [this] {
    Agent::finish_at_exit();
    agent.repeat(kCollectionPeriod, [this] {
      if (!is_finished_) collect();
    });
  });
}

std::shared_ptr<ContextProfile> Profiler::profile_of(Stream stream) {
  const auto handle = agent.driver.stream_context.get<CUcontext>(stream.handle);
  const auto profiles = profiles_.lock();
  std::shared_ptr<ContextProfile> profile = find_or_default(*profiles, handle);
  if (profile) return profile;
  profile = std::make_shared<ContextProfile>(*this, agent.contexts.add(handle, agent.client()));
  begin();
  return (*profiles)[handle] = profile;
}

std::unique_ptr<PendingTwin> Profiler::admit_graph(Stream stream, bool is_probed) {
  const uint64_t start = abi::log_time();
  std::unique_ptr<PendingTwin> twin;
  quietly([&] {
    const std::shared_ptr<ContextProfile> profile = profile_of(stream);
    if (is_probed) twin = std::make_unique<PendingTwin>(profile);
    const std::lock_guard lock(profile->mutex);
    profile->admit_graph(is_probed);
  });
  held_time += abi::log_time() - start;
  return twin;
}

void Profiler::collect() {
  for (const auto& entry : profiles_.copy()) quietly([&] { entry.second->collect(); });
  with_pages([](PageWatch& pages) { pages.collect(); });
}

void Profiler::leave(CUcontext context) {
  if (const auto entry = profiles_->extract(context)) {
    const std::lock_guard lock(entry.mapped()->mutex);
    quietly([&] { entry.mapped()->finish(); });
  }
}

void Profiler::finish(bool is_exiting) {
  if (is_finished_.exchange(true)) return;
  for (const auto& entry : profiles_.copy()) {
    const std::lock_guard lock(entry.second->mutex);
    quietly([&] { entry.second->finish(); });
  }
  with_pages([&](PageWatch& pages) { pages.finish(is_exiting); });
}

void Profiler::with_pages(const std::function<void(PageWatch&)>& work) {
  quietly([&] {
    try {
      if (PageWatch* pages = pages_) work(*pages);
    } catch (const CuptiError& error) {
      report(error);
    }
  });
}

void Profiler::expect_context() {
  if (!agent.client().settings().profile.is_guided) return;
  std::call_once(watches_pages_, [&] {
    try {
      pages_ = new PageWatch(cupti(), agent.client());
    } catch (const CuptiError& error) {
      page_watch_failure_ = error;
    }
  });
}

void Profiler::add_managed(uint64_t address, uint64_t bytes) {
  if (!agent.client().settings().profile.is_guided) return;
  std::call_once(watches_pages_, [&] {
    page_watch_failure_.emplace(
        "page faults are seen only if the profile begins before CUDA has a context");
  });
  if (page_watch_failure_) report(*page_watch_failure_);
  begin();
  with_pages([&](PageWatch& pages) {
    const HostStack& stack = HostStacks::get().take();
    agent.stacks.announce(stack, agent.client());
    const auto device = static_cast<uint32_t>(agent.driver.context_device.get<CUdevice>());
    pages.add(address, {bytes, device, stack.number});
  });
}

void Profiler::remove_managed(uint64_t address) {
  with_pages([&](PageWatch& pages) { pages.remove(address); });
}

void Profiler::yield_cupti() {
  const InsideAgent inside;
  const std::shared_ptr<Agent> agent = is_cupti_taken_.exchange(true) ? nullptr : Agent::get();
  Profiler* own = agent ? agent->running_profiler() : nullptr;
  if (own == nullptr || !own->cupti_->has_value()) return;
  own->finish(false);
  own->report(CuptiError(kTakenByTorch));
}

}  // namespace ptxprobe::agent
