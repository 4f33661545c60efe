#include "runtime/agent/contexts.h"

#include <unistd.h>

#include <algorithm>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

constexpr std::chrono::milliseconds kTimerPeriod{200};

}  // namespace

StreamKey Stream::key() const {
  if (handle != CU_STREAM_PER_THREAD) return {handle != nullptr ? handle : CU_STREAM_LEGACY};
  // Unlike a pthread_t, this is not handed straight on to the next thread.
  thread_local const auto thread = static_cast<uint64_t>(gettid());
  return {handle, thread};
}

std::shared_ptr<Context> Contexts::find(CUcontext handle) {
  std::shared_ptr<Context> context;
  {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find(contexts_, handle, &Context::handle);
    if (found != contexts_.end()) context = *found;
  }
  return context && context->is_alive() ? context : nullptr;
}

std::shared_ptr<Context> Contexts::add(CUcontext handle, Session& session) {
  auto context = std::make_shared<Context>(driver_, session, handle, tickets_, idle_waits_);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(contexts_, handle, &Context::handle);
  if (found == contexts_.end()) return contexts_.emplace_back(context);
  if (!(*found)->is_alive()) *found = context;
  return *found;
}

void Contexts::forget(CUcontext handle) {
  idle_waits_.context_destroyed(handle);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(contexts_, handle, &Context::handle);
  if (found == contexts_.end()) return;
  if (const auto& primary = (*found)->primary())
    bequests_.push_back({*primary, (*found)->garbage()});
  contexts_.erase(found);
}

void Contexts::synchronized(Stream stream, uint64_t ticket) {
  CUcontext handle = nullptr;
  driver_.stream_context.must(stream.handle, &handle);
  if (const auto context = find(handle)) {
    const StreamKey key = stream.key();
    context->complete(&key, ticket);
    context->flush();
  }
}

void Contexts::synchronized(CUcontext handle, uint64_t ticket) {
  if (handle == nullptr) handle = current_context(driver_);
  for (const auto& context : all()) {
    if (!context->is_part_of(handle)) continue;
    context->complete(nullptr, ticket);
    context->flush();
  }
}

void Contexts::flush_all() {
  for (const auto& context : all()) quietly([&] { context->flush(); });
}

void Contexts::copied(Stream stream, uint64_t ticket, bool is_blocking) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  // A query would invalidate a capture.
  if (!driver_.capture_status.ok(stream.handle, &capture)) return;
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) return;
  const RelaxedCapture relaxed(driver_);
  const bool is_complete = driver_.query_stream.ok(stream.handle);
  // A copy from pageable memory waits for the stream, and returns while the bytes are under way.
  if (!is_complete && !is_blocking) return;
  CUcontext handle = nullptr;
  driver_.stream_context.must(stream.handle, &handle);
  const auto context = find(handle);
  if (!context) return;
  const StreamKey key = stream.key();
  // It may have waited for other streams' launches, but it may also be a signal to one that runs.
  if (!context->is_running(key)) return context->flush_if_room();
  if (is_complete) context->complete(&key, ticket);
  context->flush();
}

void Contexts::event_recorded(CUevent event) {
  const std::lock_guard lock(events_mutex_);
  recorded_events_.insert(event);
}

void Contexts::event_seen_complete(CUevent event) {
  if (forget_event(event)) flush_all();
}

bool Contexts::forget_event(CUevent event) {
  const std::lock_guard lock(events_mutex_);
  return recorded_events_.erase(event) != 0;
}

void Contexts::stream_destroyed(Stream stream) {
  for (const auto& context : all()) context->orphan(stream.key());
}

void Contexts::collect_garbage() {
  if (is_exiting_) return;
  const auto context = find(current_context(driver_));
  if (!context || context->garbage()->empty()) return;
  if (idle_waits_.await(context->owner()) != Activity::Idle) return;
  const RelaxedCapture relaxed(driver_);
  context->garbage()->collect(driver_);
}

void Contexts::collect_bequests() {
  std::unique_lock lock(mutex_);
  std::erase_if(bequests_, [](const Bequest& bequest) { return !bequest.primary.goes_on(); });
  const std::vector<Bequest> bequests = bequests_;
  lock.unlock();
  for (const auto& [primary, garbage] : bequests) {
    if (is_exiting_ || garbage->empty()) continue;
    if (idle_waits_.await(primary.handle()) != Activity::Idle) continue;
    const ContextScope scope(driver_, primary.handle());
    const RelaxedCapture relaxed(driver_);
    garbage->collect(driver_);
  }
}

void Contexts::start_timer(std::function<void()> tidy) {
  run_in_background([this, tidy = std::move(tidy)] {
    while (true) {
      std::this_thread::sleep_for(kTimerPeriod);
      const std::lock_guard lock(timer_mutex_);
      if (is_exiting_) return;
      quietly(tidy);
      for (const auto& context : all()) quietly([&] { context->flush_in_passing(); });
    }
  });
  // Not the timer's job: it pauses during a teardown, which flushes too.
  run_in_background([this] {
    while (true) {
      std::this_thread::sleep_for(kTimerPeriod);
      for (const auto& context : all()) context->watch_rings();
    }
  });
}

void Contexts::drain(CUcontext handle) {
  for (const auto& context : all()) {
    if (context->is_part_of(handle)) quietly([&] { context->drain(); });
  }
  idle_waits_.settle(handle);
}

void Contexts::drain_at_exit() {
  is_exiting_ = true;
  const std::lock_guard lock(timer_mutex_);
  for (const auto& context : all()) quietly([&] { drain(context->handle()); });
}

std::vector<std::shared_ptr<Context>> Contexts::all() {
  const std::lock_guard lock(mutex_);
  return contexts_;
}

}  // namespace ptxprobe::agent
