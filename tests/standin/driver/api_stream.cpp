// The driver API: streams, events and launches.
#include <span>
#include <utility>

#include "tests/standin/driver/launch.h"

using namespace ptxprobe::standin;

namespace {

CUresult launch(const CUDA_KERNEL_NODE_PARAMS& parameters, CUstream handle, bool is_cooperative) {
  return Machine::enter([&](Machine& m) {
    m.await_loads(m.stream(handle).context);
    CUstream_st& stream = m.stream(handle);
    const KernelCall call = prepare_call(m, parameters, *stream.context);
    require(!is_cooperative ||
                volume(call.request.grid) <=
                    m.settings.sms * blocks_per_sm(m.settings, volume(call.request.block)),
            CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
    submit(m, stream, call);
  });
}

}  // namespace

// Newer headers give this name to a later version.
#undef cuEventElapsedTime

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return Machine::enter([&](Machine& m) {
    give(stream, &m.streams.add({&m.context(), (flags & CU_STREAM_NON_BLOCKING) == 0}));
  });
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  return Machine::enter([&](Machine& m) {
    require(!std::exchange(m.streams.at(stream).is_destroyed, true), CUDA_ERROR_INVALID_HANDLE);
    stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    m.check_captures();
    if (!m.is_idle(stream)) m.wait_for(m.enqueue_action(stream, [] {}), stream.context);
  });
}

CUresult cuStreamQuery(CUstream stream) {
  return Machine::enter([&](Machine& m) {
    m.check_captures();
    require(m.is_idle(m.stream(stream)), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return Machine::enter([&](Machine& m) {
    give(flags, m.stream(stream).is_blocking ? 0U : unsigned{CU_STREAM_NON_BLOCKING});
  });
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return Machine::enter([&](Machine& m) { give<unsigned long long>(id, m.stream(stream).id); });
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return Machine::enter([&](Machine& m) { give(context, m.stream(stream).context); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  return Machine::enter([&](Machine& m) {
    m.enqueue(m.stream(stream), [&m, ticket = m.events.at(event).ticket] {
      return m.is_pending(ticket) ? Grid::Progress::kWaiting : Grid::Progress::kFinished;
    });
  });
}

// A capture takes only the kernels of its own stream.
CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    require(&stream != stream.context->legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream.capture_mode = mode;
    stream.capturing_thread = std::this_thread::get_id();
    stream.captured = &m.graphs.add({});
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return Machine::enter([&](Machine& m) {
    give(graph, nullptr);
    const auto status = std::exchange(m.stream(stream).capture, CU_STREAM_CAPTURE_STATUS_NONE);
    require(status != CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_ILLEGAL_STATE);
    require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    give(graph, m.stream(stream).captured);
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return Machine::enter([&](Machine& m) { give(status, m.stream(stream).capture); });
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus* status,
                                              cuuint64_t* /*id*/, CUgraph* graph,
                                              const CUgraphNode** dependencies, size_t* count) {
  return Machine::enter([&](Machine& m) {
    const CUstream_st& stream = m.stream(handle);
    give(status, stream.capture);
    if (stream.capture != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
    const std::vector<CUgraphNode>& nodes = stream.captured->nodes;
    give(graph, stream.captured);
    give(count, nodes.empty() ? 0 : 1);
    give(dependencies, nodes.empty() ? nullptr : &nodes.back());
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (mode == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::swap(*mode, Machine::capture_mode());
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return Machine::enter([&](Machine& m) { give(event, &m.events.add({&m.context()})); });
}

CUresult cuEventDestroy(CUevent event) {
  return Machine::enter([&](Machine& m) { m.events.remove(m.events.at(event)); });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
  return Machine::enter([&](Machine& m) {
    CUstream_st& stream = m.stream(handle);
    require(m.events.at(event).context == stream.context, CUDA_ERROR_INVALID_HANDLE);
    event->time = std::make_shared<CUevent_st::Clock::time_point>();
    event->ticket =
        m.enqueue_action(stream, [time = event->time] { *time = CUevent_st::Clock::now(); });
  });
}

CUresult cuEventQuery(CUevent event) {
  return Machine::enter([&](Machine& m) {
    m.context(m.events.at(event).context);
    m.check_captures();
    require(!m.is_pending(event->ticket), CUDA_ERROR_NOT_READY);
  });
}

CUresult cuEventSynchronize(CUevent handle) {
  return Machine::enter([&](Machine& m) {
    const CUevent_st& event = m.events.at(handle);
    m.check_captures();
    m.wait_for(event.ticket, event.context);
  });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return Machine::enter([&](Machine& m) {
    for (CUevent event : {start, end}) {
      require(m.events.at(event).time != nullptr, CUDA_ERROR_INVALID_HANDLE);
      require(!m.is_pending(event->ticket), CUDA_ERROR_NOT_READY);
    }
    give(milliseconds, std::chrono::duration<float, std::milli>(*end->time - *start->time).count());
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** extra) {
  return launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                 parameters, extra},
                stream, false);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** parameters) {
  return launch({function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                 parameters, nullptr},
                stream, true);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  bool is_cooperative = false;
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return CUDA_ERROR_NOT_SUPPORTED;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE)
      is_cooperative = attribute.value.cooperative != 0;
  }
  return launch({function, config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX,
                 config->blockDimY, config->blockDimZ, config->sharedMemBytes, parameters, extra},
                config->hStream, is_cooperative);
}

}  // extern "C"
