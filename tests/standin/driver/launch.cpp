#include "tests/standin/driver/launch.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>

#include "tests/standin/driver/launch_observer.h"

namespace ptxprobe::standin {
namespace {

constinit std::atomic<LaunchObserver> launch_observer = nullptr;

void tell_observer(const KernelCall& call) {
  const LaunchObserver observer = launch_observer;
  if (observer == nullptr) return;
  const LaunchRequest& request = call.request;
  const Kernel& kernel = *request.kernel;
  ObservedLaunch launch{call.context, kernel.name(), volume(request.grid),
                        kernel.functions[kernel.entry].code.size()};
  if (request.parameters.size() >= sizeof launch.first_argument)
    std::memcpy(&launch.first_argument, request.parameters.data(), sizeof launch.first_argument);
  observer(launch);
}

std::vector<uint8_t> pack_parameters(const Kernel& kernel, void** pointers, void** extra) {
  std::vector<uint8_t> packed(kernel.parameter_bytes, kPoisonByte);
  require(pointers == nullptr || extra == nullptr);
  if (packed.empty()) return packed;
  if (pointers != nullptr) {
    for (const KernelParameter& parameter : kernel.parameters) {
      require(*pointers != nullptr);
      std::memcpy(&packed[parameter.offset], *pointers++, parameter.bytes);
    }
    return packed;
  }
  const void* buffer = nullptr;
  const size_t* bytes = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = extra[1];
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) bytes = static_cast<size_t*>(extra[1]);
  }
  require(buffer != nullptr && bytes != nullptr && *bytes >= packed.size());
  std::memcpy(packed.data(), buffer, packed.size());
  return packed;
}

}  // namespace

KernelCall prepare_call(Machine& m, const CUDA_KERNEL_NODE_PARAMS& parameters, CUctx_st& context) {
  const CUDA_KERNEL_NODE_PARAMS& p = parameters;
  const void* handle = p.func != nullptr ? static_cast<void*>(p.func) : p.kern;
  CUctx_st& owner = p.func == nullptr && p.ctx != nullptr ? m.context(p.ctx) : context;
  KernelCall call{&m.function(handle, owner), m.kernels.find(handle), &owner};
  LaunchRequest& request = call.request;
  request = {call.function->kernel,
             {p.gridDimX, p.gridDimY, p.gridDimZ},
             {p.blockDimX, p.blockDimY, p.blockDimZ},
             p.sharedMemBytes};
  const uint64_t threads = volume(request.block);
  require(threads != 0 && threads <= request.kernel->max_threads && request.block[2] <= 64);
  require(volume(request.grid) != 0 && request.grid[0] <= INT32_MAX && request.grid[1] <= 65535 &&
          request.grid[2] <= 65535);
  require(request.grid[0] % std::max(request.kernel->cluster_blocks, 1U) == 0);
  require(std::cmp_less_equal(
      request.dynamic_shared_bytes,
      m.attribute(*call.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)));
  request.parameters = pack_parameters(*request.kernel, p.kernelParams, p.extra);
  request.device = owner.device;
  call.has_buffer = p.extra != nullptr;
  return call;
}

uint64_t submit(Machine& m, CUstream_st& stream, const KernelCall& call) {
  if (stream.capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    const std::span<const CUgraphNode> earlier = stream.captured->nodes;
    add_node(m, stream.captured, CU_GRAPH_NODE_TYPE_KERNEL, earlier.last(earlier.empty() ? 0 : 1))
        .call = call;
    return 0;
  }
  tell_observer(call);
  LaunchRequest request = call.request;
  request.ordinal = m.launches++;
  return m.enqueue(stream, [&m, request, grid = std::shared_ptr<Grid>()]() mutable {
    if (!grid) {
      grid = std::make_shared<Grid>(std::move(request), m.settings, m.memory,
                                    m.log.is_open() ? &m.log : nullptr);
    }
    return grid->run_slice();
  });
}

CUgraphNode_st& add_node(Machine& m, CUgraph graph, CUgraphNodeType type,
                         std::span<const CUgraphNode> dependencies) {
  m.graphs.at(graph, CUDA_ERROR_INVALID_VALUE);
  for (CUgraphNode other : dependencies) {
    require(m.graph_nodes.at(other, CUDA_ERROR_INVALID_VALUE).graph == graph);
  }
  CUgraphNode_st& node = m.graph_nodes.add(
      {graph, ++m.last_node_id, type, {dependencies.begin(), dependencies.end()}});
  graph->nodes.push_back(&node);
  return node;
}

}  // namespace ptxprobe::standin

void cuStandinObserveLaunches(ptxprobe::standin::LaunchObserver observer) {
  ptxprobe::standin::launch_observer = observer;
}
