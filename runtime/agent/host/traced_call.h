// Times one of the program's driver calls, and logs it as a host event.
#pragma once

#include <memory>
#include <optional>

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {

/// Nothing here throws. Without a `trace` it only makes the call.
class TracedCall : NonCopyable {
 public:
  TracedCall(HostTrace* trace, abi::HostKind kind, const char* name) : trace_(trace) {
    entry_.event.kind = kind;
    if (trace != nullptr) quietly([&] { entry_.event = trace->event(kind, name); });
  }

  ~TracedCall() { stop_timing(); }

  abi::HostEvent& event() { return entry_.event; }

  /// These set the context or the stream of the event. Null is the current context.
  TracedCall& in(CUcontext context) {
    if (trace_ == nullptr) return *this;
    if (context == nullptr) context = current_context(trace_->agent.driver);
    if (context == nullptr) return *this;
    quietly([&] {
      timer_ = trace_->timer_of(context);
      event().device = timer_->context()->device().ordinal;
    });
    return *this;
  }

  TracedCall& in(Stream stream) {
    stream_ = stream;
    CUcontext context = nullptr;
    if (trace_ == nullptr || !trace_->agent.driver.stream_context.ok(stream.handle, &context))
      return *this;
    in(context);
    quietly([&] { event().stream = trace_->stream_number(context, stream); });
    return *this;
  }

  /// As in(), and what it puts in the stream is timed. The stream must not be capturing.
  TracedCall& timed_in(Stream stream) {
    in(stream);
    if (!timer_) return *this;
    quietly([&] {
      events_ = timer_->take(trace_->agent.process.idle_waits);
      trace_->begin_timing();
    });
    return *this;
  }

  /// Makes the call. After a failure it may be tried again.
  CUresult make(const auto& call) {
    if (trace_ == nullptr) return call();
    if (event().kind == abi::HostKind::Wait) trace_->expect_wait();
    if (const Profiler* profiler = trace_->agent.profiler()) event().held = profiler->held_time;
    record(0);
    event().begin = abi::log_time();
    const CUresult result = call();
    event().end = abi::log_time();
    if (result == CUDA_SUCCESS) record(1);
    return result;
  }

  /// For a launch, whose plan may have taken its stack already.
  void from(PlannedLaunch& launch) {
    if (trace_ != nullptr) quietly([&] { entry_.stack = launch.stack(); });
  }

  void log() {
    if (trace_ == nullptr) return;
    using enum abi::HostKind;
    if (const abi::HostKind kind = event().kind;
        kind == GraphLaunch || kind == Copy || kind == Fill || kind == Wait) {
      quietly([&] {
        const HostStack& stack = HostStacks::get().take();
        trace_->agent.stacks.announce(stack, trace_->agent.client());
        entry_.stack = stack.number;
      });
    }
    quietly([&] {
      if (events_) entry_.id = HostLog::next_id();
      if (!trace_->log.write(entry_) || !events_) return;
      // On an idle GPU the first event happens at once, while the driver still prepares the launch
      // or even loads the kernel. Copies and graphs do begin before their calls return.
      const bool follows_call = event().kind == abi::HostKind::Launch && !trace_->launches_block;
      timer_->add({entry_.id, event().stream, *events_, follows_call ? event().end : 0});
      events_.reset();
    });
  }

  /// `is_owned`: it is freed with its context.
  void log_allocation(bool is_owned) {
    CUcontext owner = is_owned && timer_ ? timer_->context()->handle() : nullptr;
    if (trace_ != nullptr) quietly([&] { trace_->allocations.add(event(), owner); });
  }

  /// make(), and log() if it succeeds.
  CUresult make_and_log(const auto& call) {
    const CUresult result = make(call);
    if (result == CUDA_SUCCESS) log();
    return result;
  }

 private:
  /// Records the first or the second timing event.
  void record(size_t which) {
    if (!events_) return;
    if (!trace_->agent.driver.record_event.ok((*events_)[which], stream_.handle)) stop_timing();
  }

  void stop_timing() {
    if (events_) quietly([&] { timer_->context()->recycle_events(*events_); });
    events_.reset();
  }

  HostTrace* trace_;
  abi::HostEntry entry_;
  Stream stream_;
  std::shared_ptr<GpuTimer> timer_;
  std::optional<GpuTimer::Events> events_;
};

}  // namespace ptxprobe::agent
