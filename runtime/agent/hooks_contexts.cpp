// Hooks on the calls after which results are flushed, and on those before which they must be. Also
// on the stack limit.
#include <type_traits>

#include "runtime/agent/host/traced_call.h"
#include "runtime/agent/host/transfer.h"
#include "runtime/agent/intercept.h"

using namespace ptxprobe::agent;

namespace {

/// `call` succeeds only when the earlier work of `what`, a stream or a context, is complete.
/// `make(agent, proceed)` makes it.
template <class What, class Make, class... Parameters>
CUresult await(What what, Intercepted<Parameters...> call, const Make& make) {
  return call.around([&](Agent& agent, const auto& proceed) {
    const uint64_t ticket = agent.contexts().ticket();
    const CUresult result = make(agent, proceed);
    if constexpr (std::is_same_v<What, CUcontext>) {
      if (result == CUDA_SUCCESS) agent.contexts().idle_waits().seen_idle(what);
    }
    if (result == CUDA_SUCCESS && agent.has_backlog()) {
      quietly([&] { agent.contexts().synchronized(what, ticket); });
    }
    return result;
  });
}

template <class What, class... Parameters>
CUresult synchronize(What what, Hook hook, Parameters... arguments) {
  return await(what, Intercepted<Parameters...>(hook, arguments...),
               [&](Agent& agent, const auto& proceed) {
                 return trace_wait(agent.host_trace(), name_of(hook), what, proceed);
               });
}

CUresult query(Hook hook, CUstream stream) {
  return await(Stream::of(stream, is_per_thread(hook)), Intercepted(hook, stream),
               [](Agent&, const auto& proceed) { return proceed(); });
}

CUresult copy_to_host(Hook hook, void* to, CUdeviceptr from, size_t bytes) {
  Intercepted call(hook, to, from, bytes);
  if (bytes == 0) return call.then([](Agent&) {});  // It waits for nothing.
  const Stream stream = Stream::of(nullptr, is_per_thread(hook));
  return await(stream, call, [&](Agent& agent, const auto& proceed) {
    const Transfer transfer{Side::host(to), Side::device(from), bytes};
    return trace_transfer(agent.host_trace(), hook, stream, transfer, proceed);
  });
}

CUresult destroy_stream(Hook hook, CUstream stream) {
  return Intercepted(hook, stream).around([&](Agent& agent, const auto& proceed) {
    if (agent.has_backlog()) quietly([&] { agent.contexts().stream_destroyed({stream}); });
    agent.contexts().idle_waits().stream_destroyed({stream});
    if (HostTrace* trace = agent.host_trace()) trace->stream_destroyed({stream});
    return proceed();
  });
}

template <class Handle>
CUresult tear_down(Hook hook, Handle handle, CUresult (Agent::*how)(Handle, const Proceed&)) {
  return Intercepted(hook, handle).around([&](Agent& agent, const auto& proceed) {
    return (agent.*how)(handle, proceed);
  });
}

/// The current context, if `limit` is one that the agent may have raised in it.
std::shared_ptr<Context> context_raising(Agent& agent, CUlimit limit) {
  if (limit != CU_LIMIT_STACK_SIZE) return nullptr;
  return agent.contexts().find(current_context(agent.driver()));
}

}  // namespace

extern "C" {

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return Intercepted(Hook::cuCtxGetLimit, value, limit).then([&](Agent& agent) {
    if (const auto context = context_raising(agent, limit))
      *value = context->stack_limit().own(*value);
  });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return Intercepted(Hook::cuCtxSetLimit, limit, value).then([&](Agent& agent) {
    if (const auto context = context_raising(agent, limit)) context->stack_limit().set_by_program();
  });
}

CUresult cuCtxSynchronize() { return synchronize(CUcontext{}, Hook::cuCtxSynchronize); }

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return synchronize(context, Hook::cuCtxSynchronize_v2, context);
}

CUresult cuStreamSynchronize(CUstream stream) {
  return synchronize(Stream::of(stream, false), Hook::cuStreamSynchronize, stream);
}

CUresult cuStreamSynchronize_ptsz(CUstream stream) {
  return synchronize(Stream::of(stream, true), Hook::cuStreamSynchronize_ptsz, stream);
}

CUresult cuStreamQuery(CUstream stream) { return query(Hook::cuStreamQuery, stream); }

CUresult cuStreamQuery_ptsz(CUstream stream) { return query(Hook::cuStreamQuery_ptsz, stream); }

CUresult cuEventSynchronize(CUevent event) {
  return Intercepted(Hook::cuEventSynchronize, event).around([](Agent& agent, const auto& proceed) {
    const CUresult result =
        trace_wait(agent.host_trace(), name_of(Hook::cuEventSynchronize), CUcontext{}, proceed);
    if (result == CUDA_SUCCESS && agent.has_backlog())
      quietly([&] { agent.contexts().flush_all(); });
    return result;
  });
}

CUresult cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  return copy_to_host(Hook::cuMemcpyDtoH_v2, to, from, bytes);
}

CUresult cuMemcpyDtoH_v2_ptds(void* to, CUdeviceptr from, size_t bytes) {
  return copy_to_host(Hook::cuMemcpyDtoH_v2_ptds, to, from, bytes);
}

CUresult cuStreamDestroy(CUstream stream) { return destroy_stream(Hook::cuStreamDestroy, stream); }

CUresult cuStreamDestroy_v2(CUstream stream) {
  return destroy_stream(Hook::cuStreamDestroy_v2, stream);
}

CUresult cuCtxDestroy(CUcontext context) {
  return tear_down(Hook::cuCtxDestroy, context, &Agent::destroy_context);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
  return tear_down(Hook::cuCtxDestroy_v2, context, &Agent::destroy_context);
}

CUresult cuCtxAttach(CUcontext* context, unsigned flags) {
  return Intercepted(Hook::cuCtxAttach, context, flags).then([&](Agent& agent) {
    agent.attached(*context);
  });
}

CUresult cuCtxDetach(CUcontext context) {
  return tear_down(Hook::cuCtxDetach, context, &Agent::detach_context);
}

CUresult cuGreenCtxDestroy(CUgreenCtx green) {
  return tear_down(Hook::cuGreenCtxDestroy, green, &Agent::destroy_green_context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Intercepted(Hook::cuDevicePrimaryCtxRetain, context, device)
      .around([&](Agent& agent, const auto& proceed) {
        return agent.retain_primary(context, device, proceed);
      });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return tear_down(Hook::cuDevicePrimaryCtxRelease, device, &Agent::release_primary);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  return tear_down(Hook::cuDevicePrimaryCtxRelease_v2, device, &Agent::release_primary);
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return tear_down(Hook::cuDevicePrimaryCtxReset, device, &Agent::reset_primary);
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
  return tear_down(Hook::cuDevicePrimaryCtxReset_v2, device, &Agent::reset_primary);
}

}  // extern "C"
