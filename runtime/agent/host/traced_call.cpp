#include "runtime/agent/host/traced_call.h"

#include "runtime/agent/agent.h"

namespace ptxprobe::agent {

TracedCall::TracedCall(HostTrace* trace, abi::HostKind kind, const char* name) : trace_(trace) {
  entry_.event.kind = kind;
  if (trace != nullptr) quietly([&] { entry_.event = trace->event(kind, name); });
}

TracedCall& TracedCall::in(CUcontext context) {
  if (trace_ == nullptr) return *this;
  if (context == nullptr) context = current_context(trace_->agent().driver());
  if (context == nullptr) return *this;
  quietly([&] {
    timer_ = trace_->timer_of(context);
    event().device = timer_->context()->device().ordinal;
  });
  return *this;
}

TracedCall& TracedCall::in(Stream stream) {
  stream_ = stream;
  CUcontext context = nullptr;
  if (trace_ == nullptr || !trace_->agent().driver().stream_context.ok(stream.handle, &context))
    return *this;
  in(context);
  quietly([&] { event().stream = trace_->number_of(context, stream); });
  return *this;
}

TracedCall& TracedCall::timed_in(Stream stream) {
  in(stream);
  if (!timer_) return *this;
  quietly([&] {
    events_ = timer_->take(trace_->agent().contexts().idle_waits());
    trace_->begin_timing();
  });
  return *this;
}

void TracedCall::begin() {
  if (event().kind == abi::HostKind::Wait) trace_->expect_wait();
  if (events_ && !trace_->agent().driver().record_event.ok((*events_)[0], stream_.handle)) {
    stop_timing();
  }
  event().begin = abi::log_time();
}

void TracedCall::end(bool has_succeeded) {
  event().end = abi::log_time();
  if (!events_ || !has_succeeded) return;
  if (!trace_->agent().driver().record_event.ok((*events_)[1], stream_.handle)) stop_timing();
}

void TracedCall::stop_timing() {
  if (events_) quietly([&] { timer_->context()->recycle_events(*events_); });
  events_.reset();
}

void TracedCall::log() {
  if (trace_ == nullptr) return;
  quietly([&] {
    if (events_) entry_.id = HostLog::next_id();
    if (!trace_->log().write(entry_) || !events_) return;
    // On an idle GPU the first event happens at once, while the driver still prepares the launch or
    // even loads the kernel. Copies and graphs do begin before their calls return.
    const bool follows_call = event().kind == abi::HostKind::Launch && !trace_->launches_block();
    timer_->add({entry_.id, event().stream, *events_, follows_call ? event().end : 0});
    events_.reset();
  });
}

void TracedCall::log_allocation(bool is_owned) {
  CUcontext owner = is_owned && timer_ ? timer_->context()->handle() : nullptr;
  if (trace_ != nullptr) quietly([&] { trace_->allocations().add(event(), owner); });
}

}  // namespace ptxprobe::agent
