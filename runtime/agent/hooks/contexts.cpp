// Hooks on the stack limit, and on creating and destroying contexts. Results are drained before a
// context is destroyed.
#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

/// The current context, if `limit` is one that the agent may have raised in it.
std::shared_ptr<Context> context_raising(Agent& agent, CUlimit limit) {
  if (limit != CU_LIMIT_STACK_SIZE) return nullptr;
  return agent.contexts.find(current_context(agent.driver));
}

void got_limit(const HookCall& call, size_t* value, CUlimit limit) {
  if (const auto context = context_raising(call.agent, limit))
    *value = context->stack_limit().own(*value);
}

void changed_limit(const HookCall& call, CUlimit limit, size_t) {
  if (const auto context = context_raising(call.agent, limit))
    context->stack_limit().set_by_program();
}

CUresult create_context(const HookCall& call, CUcontext* made, auto...) {
  TracedCall traced = call.traced(abi::HostKind::CreateContext);
  if (Profiler* profiler = call.agent.running_profiler())
    quietly([&] { profiler->expect_context(); });
  const CUresult result = traced.make(call.proceed);
  if (result == CUDA_SUCCESS && made != nullptr) traced.in(*made).log();
  return result;
}

/// The timer stays out of all contexts while the result lives.
[[nodiscard]] std::unique_lock<std::mutex> drain_context(Agent& agent, CUcontext context) {
  auto paused = agent.contexts.pause_timer();
  agent.graphs.leave(context);
  quietly([&] { agent.contexts.drain(context); });
  return paused;
}

/// Makes a call that may destroy `context`, after finishing its timings.
CUresult leave_context(const HookCall& call, CUcontext context) {
  if (Profiler* profiler = call.agent.running_profiler()) profiler->leave(context);
  HostTrace* trace = call.agent.running_host_trace();
  const std::shared_ptr<GpuTimer> timer = trace != nullptr ? trace->find_timer(context) : nullptr;
  if (!timer) return call.proceed();
  quietly([&] { timer->finish(); });
  const auto paused = timer->pause();
  return call.proceed();
}

void forget_context(Agent& agent, CUcontext context) {
  quietly([&] {
    if (HostTrace* trace = agent.running_host_trace()) trace->context_destroyed(context);
    agent.contexts.forget(context);
    agent.process.context_attachments->erase(context);
    for (const auto& image : agent.modules.context_destroyed(context)) agent.drop_image(*image);
  });
}

CUresult destroy_context(const HookCall& call, CUcontext context) {
  const auto paused = drain_context(call.agent, context);
  const CUresult result = leave_context(call, context);
  if (result == CUDA_SUCCESS) forget_context(call.agent, context);
  return result;
}

CUresult destroy_green_context(const HookCall& call, CUgreenCtx green) {
  CUcontext context = nullptr;
  if (!call.agent.driver.context_of_green.ok(&context, green)) return call.proceed();
  const CUresult result = destroy_context(call, context);
  quietly([&] { call.agent.contexts.collect_green_garbage(); });
  return result;
}

void attached_context(const HookCall& call, CUcontext* context, unsigned /*flags*/ = 0) {
  call.agent.process.context_attachments->insert(*context);
}

/// The detach that matches no attach destroys the context.
CUresult detach_context(const HookCall& call, CUcontext context) {
  if (call.agent.process.context_attachments->extract(context).empty())
    return destroy_context(call, context);
  const CUresult result = call.proceed();
  if (result != CUDA_SUCCESS) quietly([&] { attached_context(call, &context); });
  return result;
}

CUresult retain_primary(const HookCall& call, CUcontext* context, CUdevice device) {
  const bool logs_creation =
      call.agent.host_trace() != nullptr && !is_primary_active(call.agent.driver, device);
  const CUresult result = logs_creation ? create_context(call, context) : call.proceed();
  if (result == CUDA_SUCCESS)
    quietly([&] { ++(*call.agent.process.primary_retains.lock())[device]; });
  return result;
}

CUresult reset_primary(const HookCall& call, CUdevice device) {
  const Driver& driver = call.agent.driver;
  CUcontext context = nullptr;
  if (!is_primary_active(driver, device) || !driver.retain_primary.ok(&context, device))
    return call.proceed();
  const auto paused = drain_context(call.agent, context);
  driver.release_primary(device);
  const CUresult result = leave_context(call, context);
  if (!is_primary_active(driver, device)) forget_context(call.agent, context);
  return result;
}

CUresult release_primary(const HookCall& call, CUdevice device) {
  bool has_other_users = false;
  if (const auto retains = call.agent.process.primary_retains.lock();
      find_or_default(*retains, device) > 0) {
    has_other_users = --retains->at(device) > 0;
  }
  // Libraries retain and release it briefly, which must not wait for the program's kernels.
  return has_other_users ? call.proceed() : reset_primary(call, device);
}

}  // namespace

PTXPROBE_CONTEXT_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
