// The driver API: graphs of kernels and child graphs. An executable runs its nodes one at a time.
#include <algorithm>
#include <bit>

#include "tests/standin/driver/launch.h"

using namespace ptxprobe::standin;

namespace {

using Node = CUgraphExec_st::Node;

template <class Object>
Object& live(const Handles<Object>& handles, const void* handle) {
  return handles.at(handle, CUDA_ERROR_INVALID_VALUE);
}

CUgraphNode_st& node_of_type(Machine& m, CUgraphNode handle, CUgraphNodeType type) {
  require(live(m.graph_nodes, handle).type == type);
  return *handle;
}

size_t place_of(const CUgraph_st& graph, CUgraphNode node) {
  return std::ranges::find(graph.nodes, node) - graph.nodes.begin();
}

CUgraph clone(Machine& m, const CUgraph_st& original) {
  CUgraph copy = &m.graphs.add({});
  for (CUgraphNode node : original.nodes) {
    std::vector<CUgraphNode> dependencies;
    dependencies.reserve(node->dependencies.size());
    for (CUgraphNode other : node->dependencies) {
      dependencies.push_back(copy->nodes[place_of(original, other)]);
    }
    CUgraphNode_st& added = add_node(m, copy, node->type, dependencies);
    added.call = node->call;
    if (node->child != nullptr) added.child = clone(m, *node->child);
  }
  return copy;
}

void destroy(Machine& m, CUgraph_st& graph);

void destroy(Machine& m, CUgraphNode_st& node) {
  if (node.child != nullptr) destroy(m, *node.child);
  std::erase(node.graph->nodes, &node);
  for (CUgraphNode other : node.graph->nodes) std::erase(other->dependencies, &node);
  m.graph_nodes.remove(node);
}

void destroy(Machine& m, CUgraph_st& graph) {
  while (!graph.nodes.empty()) destroy(m, *graph.nodes.back());
  m.graphs.remove(graph);
}

std::vector<Node> flatten(const CUgraph_st& graph) {
  std::vector<Node> nodes;
  for (CUgraphNode node : graph.nodes) {
    const auto inner = node->child != nullptr ? flatten(*node->child) : std::vector<Node>();
    nodes.push_back({node->id, node->type, {}, inner.size(), node->call});
    for (CUgraphNode other : node->dependencies) {
      nodes.back().dependencies.push_back(place_of(graph, other));
    }
    nodes.insert(nodes.end(), inner.begin(), inner.end());
  }
  return nodes;
}

/// The node has to be still in the graph that was instantiated.
Node& instance_of(Machine& m, CUgraphExec executable, CUgraphNode handle, CUgraphNodeType type) {
  std::vector<Node>& nodes = live(m.executables, executable).nodes;
  const auto found = std::ranges::find(nodes, node_of_type(m, handle, type).id, &Node::id);
  require(found != nodes.end());
  return *found;
}

/// Returns whether the graph fits.
bool update(std::span<Node> nodes, const CUgraph_st& graph) {
  const std::vector<Node> fresh = flatten(graph);
  const bool fits = std::ranges::equal(nodes, fresh, [](const Node& a, const Node& b) {
    return a.type == b.type && a.dependencies == b.dependencies && a.descendants == b.descendants &&
           a.call.context == b.call.context;
  });
  for (size_t i = 0; fits && i < nodes.size(); ++i) nodes[i].call = fresh[i].call;
  return fits;
}

KernelCall call_for(Machine& m, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  require(parameters != nullptr);
  const CUfunc_st* function = m.functions.find(parameters->func);
  return prepare_call(m, *parameters,
                      m.context(function != nullptr ? function->module->context : nullptr));
}

/// The driver's way to return a list.
void give_list(const std::vector<CUgraphNode>& list, CUgraphNode* nodes, size_t* count) {
  require(count != nullptr);
  *count = nodes != nullptr ? std::min(*count, list.size()) : list.size();
  if (nodes != nullptr) std::copy_n(list.begin(), *count, nodes);
}

}  // namespace

extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return Machine::enter([&](Machine& m) { give(graph, &m.graphs.add({})); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return Machine::enter([&](Machine& m) { destroy(m, live(m.graphs, graph)); });
}

CUresult cuGraphDestroyNode(CUgraphNode node) {
  return Machine::enter([&](Machine& m) {
    const std::vector<CUgraphNode>& siblings = live(m.graph_nodes, node).graph->nodes;
    require(std::ranges::count(siblings, CU_GRAPH_NODE_TYPE_MEM_ALLOC, &CUgraphNode_st::type) == 0);
    destroy(m, *node);
  });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Machine::enter([&](Machine& m) {
    const KernelCall call = call_for(m, parameters);
    give(node, &add_node(m, graph, CU_GRAPH_NODE_TYPE_KERNEL, {after, count}));
    (*node)->call = call;
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                  size_t count, CUgraph child) {
  return Machine::enter([&](Machine& m) {
    CUgraph copy = clone(m, live(m.graphs, child));
    give(node, &add_node(m, graph, CU_GRAPH_NODE_TYPE_GRAPH, {after, count}));
    (*node)->child = copy;
  });
}

// Only its effect on the graph is modelled: it has no memory.
CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after,
                                size_t count, CUDA_MEM_ALLOC_NODE_PARAMS*) {
  return Machine::enter([&](Machine& m) {
    give(node, &add_node(m, graph, CU_GRAPH_NODE_TYPE_MEM_ALLOC, {after, count}));
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return Machine::enter([&](Machine& m) { give_list(live(m.graphs, graph).nodes, nodes, count); });
}

CUresult cuGraphNodeGetDependencies_v2(CUgraphNode node, CUgraphNode* nodes, CUgraphEdgeData* edges,
                                       size_t* count) {
  return Machine::enter([&](Machine& m) {
    give_list(live(m.graph_nodes, node).dependencies, nodes, count);
    if (edges != nullptr) std::fill_n(edges, *count, CUgraphEdgeData{});
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  return Machine::enter([&](Machine& m) { give(type, live(m.graph_nodes, node).type); });
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* graph) {
  return Machine::enter(
      [&](Machine& m) { give(graph, node_of_type(m, node, CU_GRAPH_NODE_TYPE_GRAPH).child); });
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Machine::enter([&](Machine& m) {
    KernelCall& call = node_of_type(m, node, CU_GRAPH_NODE_TYPE_KERNEL).call;
    LaunchRequest& request = call.request;
    node->pointers.clear();
    if (call.has_buffer) {
      node->buffer_size = request.parameters.size();
      node->pointers = {CU_LAUNCH_PARAM_BUFFER_POINTER, request.parameters.data(),
                        CU_LAUNCH_PARAM_BUFFER_SIZE, &node->buffer_size, CU_LAUNCH_PARAM_END};
    } else {
      for (const KernelParameter& parameter : request.kernel->parameters) {
        node->pointers.push_back(&request.parameters[parameter.offset]);
      }
    }
    void** list = node->pointers.data();
    give(parameters,
         CUDA_KERNEL_NODE_PARAMS{call.function, request.grid[0], request.grid[1], request.grid[2],
                                 request.block[0], request.block[1], request.block[2],
                                 request.dynamic_shared_bytes, call.has_buffer ? nullptr : list,
                                 call.has_buffer ? list : nullptr, call.kernel, call.context});
  });
}

CUresult cuGraphKernelNodeSetParams(CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Machine::enter([&](Machine& m) {
    node_of_type(m, node, CU_GRAPH_NODE_TYPE_KERNEL).call = call_for(m, parameters);
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return Machine::enter(
      [&](Machine& m) { give(executable, &m.executables.add({flatten(live(m.graphs, graph))})); });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return Machine::enter([&](Machine& m) { m.executables.remove(live(m.executables, executable)); });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                        const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return Machine::enter([&](Machine& m) {
    const KernelCall call = call_for(m, parameters);
    Node& node = instance_of(m, executable, handle, CU_GRAPH_NODE_TYPE_KERNEL);
    require(call.context == node.call.context);
    node.call = call;
  });
}

CUresult cuGraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode handle,
                                            CUgraph child) {
  return Machine::enter([&](Machine& m) {
    Node& node = instance_of(m, executable, handle, CU_GRAPH_NODE_TYPE_GRAPH);
    require(update({&node + 1, node.descendants}, live(m.graphs, child)));
  });
}

CUresult cuGraphExecNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                  CUgraphNodeParams* parameters) {
  if (parameters == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (parameters->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    return cuGraphExecChildGraphNodeSetParams(executable, node, parameters->graph.graph);
  }
  const auto kernel = std::bit_cast<CUDA_KERNEL_NODE_PARAMS>(parameters->kernel);
  return cuGraphExecKernelNodeSetParams(executable, node, &kernel);
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode node, unsigned is_enabled) {
  return Machine::enter([&](Machine& m) {
    instance_of(m, executable, node, CU_GRAPH_NODE_TYPE_KERNEL).is_enabled = is_enabled != 0;
  });
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph,
                           CUgraphExecUpdateResultInfo* result) {
  return Machine::enter([&](Machine& m) {
    require(result != nullptr);
    const bool fits = update(live(m.executables, executable).nodes, live(m.graphs, graph));
    *result = {fits ? CU_GRAPH_EXEC_UPDATE_SUCCESS : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED};
    require(fits, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  });
}

CUresult cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  return Machine::enter([&](Machine& m) {
    m.await_loads(m.stream(stream_handle).context);
    CUstream_st& stream = m.stream(stream_handle);
    CUgraphExec_st& executable = live(m.executables, handle);
    require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    std::vector<const KernelCall*> calls;
    for (const Node& node : executable.nodes) {
      if (node.type != CU_GRAPH_NODE_TYPE_KERNEL || !node.is_enabled) continue;
      // Its module must not have been unloaded.
      require(live(m.functions, node.call.function).kernel == node.call.request.kernel);
      calls.push_back(&node.call);
    }
    executable.ticket = m.enqueue(stream, [&m, earlier = executable.ticket] {
      return m.is_pending(earlier) ? Grid::Progress::kWaiting : Grid::Progress::kFinished;
    });
    for (const KernelCall* call : calls) executable.ticket = submit(m, stream, *call);
  });
}

}  // extern "C"
