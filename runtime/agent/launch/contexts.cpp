#include "runtime/agent/launch/contexts.h"

#include <algorithm>

#include "support/thread_id.h"

namespace ptxprobe::agent {
namespace {

/// For a flush when no launch is known to have ended.
constexpr std::chrono::milliseconds kBriefTimeout{2};

}  // namespace

StreamKey Stream::key() const {
  if (handle == nullptr || handle == CU_STREAM_LEGACY)
    return {CU_STREAM_LEGACY, 0, StreamKey::Kind::Legacy};
  if (handle != CU_STREAM_PER_THREAD) return {handle};
  // Unlike a pthread_t, a thread id is not reused at once.
  thread_local const uint64_t thread = kernel_thread_id();
  return {handle, thread, StreamKey::Kind::Blocking};
}

StreamKey Stream::key_with_kind(const Driver& driver) const {
  StreamKey result = key();
  unsigned flags = 0;
  if (result.kind == StreamKey::Kind::NonBlocking && driver.stream_flags.ok(handle, &flags) &&
      (flags & CU_STREAM_NON_BLOCKING) == 0) {
    result.kind = StreamKey::Kind::Blocking;
  }
  return result;
}

std::shared_ptr<Context> Contexts::find(CUcontext handle) {
  std::shared_ptr<Context> context;
  {
    const auto all = contexts_.lock();
    const auto found = std::ranges::find(*all, handle, &Context::handle);
    if (found != all->end()) context = *found;
  }
  return context && context->is_alive() ? context : nullptr;
}

std::shared_ptr<Context> Contexts::add(CUcontext handle, Client& client) {
  auto context = std::make_shared<Context>(driver_, client, handle, tickets_, idle_waits_);
  const auto all = contexts_.lock();
  const auto found = std::ranges::find(*all, handle, &Context::handle);
  if (found == all->end()) return all->emplace_back(context);
  if (!(*found)->is_alive()) *found = context;
  return *found;
}

void Contexts::forget(CUcontext handle) {
  idle_waits_.context_destroyed(handle);
  const auto all = contexts_.lock();
  const auto found = std::ranges::find(*all, handle, &Context::handle);
  if (found == all->end()) return;
  if (const auto& primary = (*found)->primary())
    green_garbage_->push_back({*primary, (*found)->garbage()});
  all->erase(found);
}

void Contexts::synchronized(Stream stream, uint64_t ticket) {
  if (const auto context = find(driver_.stream_context.get<CUcontext>(stream.handle))) {
    const StreamKey key = stream.key();
    context->backlog()->complete(&key, ticket);
    context->flush();
  }
}

void Contexts::synchronized(CUcontext handle, uint64_t ticket) {
  if (handle == nullptr) handle = current_context(driver_);
  for (const auto& context : contexts_.copy()) {
    if (!context->is_part_of(handle)) continue;
    context->backlog()->complete(nullptr, ticket);
    context->flush();
  }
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
  const auto context = find(driver_.stream_context.get<CUcontext>(stream.handle));
  if (!context) return;
  const StreamKey key = stream.key_with_kind(driver_);
  // The copy may have waited for an event, or may only set a flag for a kernel that still runs.
  if (!context->backlog()->holds_up(key)) return context->flush(kBriefTimeout);
  if (is_complete) context->backlog()->complete(&key, ticket);
  context->flush();
}

void Contexts::collect_garbage() {
  if (is_exiting_) return;
  const auto context = find(current_context(driver_));
  if (!context || context->garbage()->empty()) return;
  if (idle_waits_.await(context->owner()) != Activity::Idle) return;
  const RelaxedCapture relaxed(driver_);
  context->garbage()->collect(driver_);
}

void Contexts::collect_green_garbage() {
  std::erase_if(*green_garbage_.lock(),
                [](const ContextGarbage& left) { return !left.owner.is_alive(); });
  for (const ContextGarbage& left : green_garbage_.copy()) {
    if (is_exiting_ || left.garbage->empty()) continue;
    if (idle_waits_.await(left.owner.handle()) == Activity::Idle) left.collect(driver_);
  }
}

void Contexts::flush_on_timer(const std::function<void()>& tidy) {
  const std::lock_guard lock(timer_mutex_);
  if (is_exiting_) return;
  quietly(tidy);
  for (const auto& context : contexts_.copy()) quietly([&] { context->flush_without_waiting(); });
}

void Contexts::watch() {
  for (const auto& context : contexts_.copy()) {
    context->watch_rings();
    if (HangWatch* watch = context->checks().watch()) quietly([&] { watch->look(); });
  }
}

bool Contexts::are_idle() {
  return std::ranges::all_of(contexts_.copy(), [&](const auto& context) {
    return !context->is_alive() || idle_waits_.await(context->owner()) == Activity::Idle;
  });
}

std::vector<ContextGarbage> Contexts::release() {
  std::vector<ContextGarbage> all = green_garbage_.copy();
  for (const auto& context : contexts_.copy()) {
    if (!context->is_alive()) continue;
    all.push_back({context->owner_identity(), context->garbage()});
    quietly([&] {
      const RelaxedScope scope(driver_, context->handle());
      context->stack_limit().restore();
    });
  }
  return all;
}

void Contexts::drain(CUcontext handle) {
  for (const auto& context : contexts_.copy()) {
    if (!context->is_part_of(handle)) continue;
    quietly([&] { context->drain(); });
    if (HangWatch* watch = context->checks().watch()) watch->pause();
  }
  idle_waits_.await_abandoned(handle);
}

void Contexts::drain_at_exit() {
  is_exiting_ = true;
  const std::lock_guard lock(timer_mutex_);
  for (const auto& context : contexts_.copy()) quietly([&] { drain(context->handle()); });
}

}  // namespace ptxprobe::agent
