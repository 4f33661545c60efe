// Hooks on instantiating, changing, launching and destroying graphs, and on destroying their nodes.
#include "runtime/agent/hooks/intercept.h"

namespace ptxprobe::agent {
namespace {

uint64_t instantiation_flags(CUgraphNode* /*error_node*/, char* /*log*/, size_t) { return 0; }
uint64_t instantiation_flags(unsigned long long flags) { return flags; }
uint64_t instantiation_flags(const CUDA_GRAPH_INSTANTIATE_PARAMS* parameters) {
  return parameters != nullptr ? parameters->flags : 0;
}

void instantiated(const HookCall& call, CUgraphExec* executable, CUgraph graph, auto... rest) {
  const uint64_t flags = instantiation_flags(rest...);
  call.agent.graphs.instantiated(*executable, graph,
                                 (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0);
}

/// Leaves the call to `member` of the executable, if that is known.
CUresult change_graph(const HookCall& call, CUgraphExec executable, auto member,
                      const auto&... arguments) {
  const std::shared_ptr<ExecutableGraph> graph = call.agent.graphs.find(executable);
  return graph ? ((*graph).*member)(arguments..., call.proceed) : call.proceed();
}

/// `p` points to any version of the structure.
CUresult set_kernel_node(const HookCall& call, CUgraphExec executable, CUgraphNode node,
                         const auto* p) {
  if (p == nullptr) return call.proceed();
  CUDA_KERNEL_NODE_PARAMS current = {p->func,         p->gridDimX,  p->gridDimY,  p->gridDimZ,
                                     p->blockDimX,    p->blockDimY, p->blockDimZ, p->sharedMemBytes,
                                     p->kernelParams, p->extra};
  if constexpr (requires { p->kern; }) {
    current.kern = p->func == nullptr ? p->kern : nullptr;  // The driver prefers `func`.
    current.ctx = p->ctx;
  }
  return change_graph(call, executable, &ExecutableGraph::set_kernel, node, current);
}

CUresult set_child_node(const HookCall& call, CUgraphExec executable, CUgraphNode node,
                        CUgraph child) {
  return change_graph(call, executable, &ExecutableGraph::set_child, node, child);
}

CUresult set_node(const HookCall& call, CUgraphExec executable, CUgraphNode node,
                  CUgraphNodeParams* p) {
  if (p == nullptr) return call.proceed();
  switch (p->type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return set_kernel_node(call, executable, node, &p->kernel);
    case CU_GRAPH_NODE_TYPE_GRAPH: return set_child_node(call, executable, node, p->graph.graph);
    default: return call.proceed();
  }
}

CUresult enable_node(const HookCall& call, CUgraphExec executable, CUgraphNode node, unsigned on) {
  return change_graph(call, executable, &ExecutableGraph::set_enabled, node, on != 0);
}

CUresult update_graph(const HookCall& call, CUgraphExec executable, CUgraph source, auto...) {
  return change_graph(call, executable, &ExecutableGraph::update, source);
}

CUresult set_source_node(const HookCall& call, CUgraphNode node, CUgraphNodeParams* p) {
  if (p == nullptr || p->type != CU_GRAPH_NODE_TYPE_GRAPH) return call.proceed();
  return call.agent.graphs.replace_child(node, call.proceed);
}

CUresult launch_graph(const HookCall& call, CUgraphExec executable, CUstream stream) {
  return call.agent.graphs.launch(call.agent, executable, call.stream(stream), call.proceed);
}

CUresult destroy_in_graphs(const HookCall& call, auto handle) {
  return call.agent.graphs.destroy(handle, call.proceed);
}

}  // namespace

PTXPROBE_GRAPH_HOOKS(PTXPROBE_DEFINE_HOOK)

}  // namespace ptxprobe::agent
