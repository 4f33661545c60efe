// Hooks on the beginning and end of stream captures, during which a context must not be waited for.
#include "runtime/agent/intercept.h"

using namespace ptxprobe::agent;

namespace {

/// The context whose waits would spoil a capture in the stream. Null if the stream is invalid.
CUcontext context_of(const Agent& agent, Stream stream) {
  if (CUcontext primary = primary_behind(agent.driver(), stream.handle)) return primary;
  CUcontext context = nullptr;
  return agent.driver().stream_context.ok(stream.handle, &context) ? context : nullptr;
}

template <class... Rest>
CUresult begin_capture(Hook hook, bool per_thread, CUstream handle, Rest... rest) {
  return Intercepted(hook, handle, rest...).around([&](Agent& agent, const auto& proceed) {
    const Stream stream = Stream::of(handle, per_thread);
    CUcontext context = context_of(agent, stream);
    IdleWaits& waits = agent.contexts().idle_waits();
    const bool is_noted = quietly([&] { waits.begin_capture(context, stream.key()); });
    const CUresult result = proceed();
    if (is_noted && result != CUDA_SUCCESS) waits.end_capture(context, stream.key());
    return result;
  });
}

CUresult end_capture(Hook hook, bool per_thread, CUstream handle, CUgraph* graph) {
  return Intercepted(hook, handle, graph).around([&](Agent& agent, const auto& proceed) {
    const Stream stream = Stream::of(handle, per_thread);
    const CUresult result = proceed();
    // Some errors end the capture too.
    if (result == CUDA_SUCCESS || !agent.is_capturing(stream)) {
      agent.contexts().idle_waits().end_capture(context_of(agent, stream), stream.key());
    }
    return result;
  });
}

}  // namespace

extern "C" {

CUresult cuStreamBeginCapture(CUstream stream) {
  return begin_capture(Hook::cuStreamBeginCapture, false, stream);
}

CUresult cuStreamBeginCapture_ptsz(CUstream stream) {
  return begin_capture(Hook::cuStreamBeginCapture_ptsz, true, stream);
}

CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode) {
  return begin_capture(Hook::cuStreamBeginCapture_v2, false, stream, mode);
}

CUresult cuStreamBeginCapture_v2_ptsz(CUstream stream, CUstreamCaptureMode mode) {
  return begin_capture(Hook::cuStreamBeginCapture_v2_ptsz, true, stream, mode);
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* after,
                                     const CUgraphEdgeData* edges, size_t count,
                                     CUstreamCaptureMode mode) {
  return begin_capture(Hook::cuStreamBeginCaptureToGraph, false, stream, graph, after, edges, count,
                       mode);
}

CUresult cuStreamBeginCaptureToGraph_ptsz(CUstream stream, CUgraph graph, const CUgraphNode* after,
                                          const CUgraphEdgeData* edges, size_t count,
                                          CUstreamCaptureMode mode) {
  return begin_capture(Hook::cuStreamBeginCaptureToGraph_ptsz, true, stream, graph, after, edges,
                       count, mode);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return end_capture(Hook::cuStreamEndCapture, false, stream, graph);
}

CUresult cuStreamEndCapture_ptsz(CUstream stream, CUgraph* graph) {
  return end_capture(Hook::cuStreamEndCapture_ptsz, true, stream, graph);
}

}  // extern "C"
