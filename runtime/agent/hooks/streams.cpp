// Hooks on streams and events. Results are flushed when the program has waited or polled for its
// work. During a stream capture the agent must not wait for the context.
#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

/// Makes a call that waits for `place`, a stream or a context.
CUresult trace_wait(const HookCall& call, auto place) {
  const CUresult result = call.traced(abi::HostKind::Wait).in(place).make_and_log(call.proceed);
  // The program may be about to end without exit().
  if (HostTrace* trace = call.agent.running_host_trace()) trace->harvest();
  return result;
}

CUresult synchronize_context(const HookCall& call, CUcontext context = nullptr) {
  return call.agent.flush_after(context, [&] {
    const CUresult result = trace_wait(call, context);
    if (result == CUDA_SUCCESS) call.agent.process.idle_waits.seen_idle(context);
    return result;
  });
}

CUresult synchronize_stream(const HookCall& call, CUstream handle) {
  const Stream stream = call.stream(handle);
  return call.agent.flush_after(stream, [&] { return trace_wait(call, stream); });
}

CUresult query_stream(const HookCall& call, CUstream handle) {
  return call.agent.flush_after(call.stream(handle), call.proceed);
}

CUresult create_stream(const HookCall& call, CUstream* made, auto...) {
  TracedCall traced = call.traced(abi::HostKind::CreateStream);
  const CUresult result = traced.make(call.proceed);
  if (result == CUDA_SUCCESS && made != nullptr) traced.in(Stream{*made}).log();
  return result;
}

CUresult destroy_stream(const HookCall& call, CUstream stream) {
  Agent& agent = call.agent;
  if (agent.has_backlog()) quietly([&] { agent.contexts.stream_destroyed({stream}); });
  agent.process.idle_waits.stream_destroyed({stream});
  if (HostTrace* trace = agent.host_trace()) trace->stream_destroyed({stream});
  return call.proceed();
}

/// The context whose synchronisation would invalidate a capture in the stream. Null if the stream
/// is invalid.
CUcontext capturing_context(const Driver& driver, Stream stream) {
  if (CUcontext primary = primary_of_green(driver, stream.handle)) return primary;
  CUcontext context = nullptr;
  return driver.stream_context.ok(stream.handle, &context) ? context : nullptr;
}

CUresult begin_capture(const HookCall& call, CUstream handle, auto...) {
  const Stream stream = call.stream(handle);
  CUcontext context = capturing_context(call.agent.driver, stream);
  IdleWaits& waits = call.agent.process.idle_waits;
  const bool is_noted = quietly([&] { waits.begin_capture(context, stream.key()); });
  const CUresult result = call.proceed();
  if (is_noted && result != CUDA_SUCCESS) waits.end_capture(context, stream.key());
  return result;
}

CUresult end_capture(const HookCall& call, CUstream handle, CUgraph*) {
  const Stream stream = call.stream(handle);
  const CUresult result = call.proceed();
  // Some errors end the capture too.
  if (result == CUDA_SUCCESS || !call.agent.is_capturing(stream)) {
    CUcontext context = capturing_context(call.agent.driver, stream);
    call.agent.process.idle_waits.end_capture(context, stream.key());
  }
  return result;
}

CUresult synchronize_event(const HookCall& call, CUevent) {
  const CUresult result = trace_wait(call, CUcontext{});
  if (result == CUDA_SUCCESS && call.agent.has_backlog())
    quietly([&] { call.agent.contexts.flush_all(); });
  return result;
}

// Programs poll events. So of the queries that find one complete, only the first flushes, and only
// if there were results to flush when the event was recorded.

void recorded_event(const HookCall& call, CUevent event, auto...) {
  if (call.agent.has_backlog()) call.agent.recorded_events->insert(event);
}

void queried_event(const HookCall& call, CUevent event) {
  if (!call.agent.has_backlog()) return;
  if (call.agent.recorded_events->erase(event) != 0) call.agent.contexts.flush_all();
}

CUresult destroy_event(const HookCall& call, CUevent event) {
  call.agent.recorded_events->erase(event);  // Afterwards the handle may be reused.
  return call.proceed();
}

}  // namespace

PTXPROBE_STREAM_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
