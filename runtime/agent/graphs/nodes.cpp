#include "runtime/agent/graphs/nodes.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>

#include "runtime/agent/background.h"

namespace ptxprobe::agent {
namespace {

std::vector<CUgraphNode> nodes_of(const Driver& driver, CUgraph graph) {
  size_t count = 0;
  driver.graph_nodes.must(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) driver.graph_nodes.must(graph, nodes.data(), &count);
  return nodes;
}

std::vector<CUgraphNode> dependencies_of(const Driver& driver, CUgraphNode node) {
  size_t count = 0;
  driver.node_dependencies.must(node, nullptr, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);  // Without these, a programmatic edge is an error.
  if (count != 0) driver.node_dependencies.must(node, nodes.data(), edges.data(), &count);
  return nodes;
}

CUgraphNodeType type_of(const Driver& driver, CUgraphNode node) {
  return driver.node_type.get<CUgraphNodeType>(node);
}

/// The graph's own nodes in topological order, with only their types and dependencies.
std::vector<GraphNode> sorted_nodes(const Driver& driver, CUgraph graph) {
  const std::vector<CUgraphNode> handles = nodes_of(driver, graph);
  struct Vertex {
    size_t index = 0;
    size_t place = 0;
    size_t in_degree = 0;
    std::vector<CUgraphNode> dependencies;
    std::vector<CUgraphNode> dependents;
  };
  std::unordered_map<CUgraphNode, Vertex> vertices;
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t index = 0; index < handles.size(); ++index) {
    Vertex& vertex = vertices[handles[index]];
    vertex.index = index;
    vertex.dependencies = dependencies_of(driver, handles[index]);
    vertex.in_degree = vertex.dependencies.size();
    for (CUgraphNode other : vertex.dependencies)
      vertices[other].dependents.push_back(handles[index]);
    if (vertex.in_degree == 0) ready.push(index);
  }
  std::vector<GraphNode> nodes;
  while (!ready.empty()) {
    CUgraphNode handle = handles[ready.top()];
    ready.pop();
    Vertex& vertex = vertices[handle];
    vertex.place = nodes.size();
    GraphNode& node = nodes.emplace_back();
    node.handle = handle;
    node.shape.type = type_of(driver, handle);
    for (CUgraphNode other : vertex.dependencies) {
      node.shape.dependencies.push_back(vertices[other].place);
    }
    for (CUgraphNode other : vertex.dependents) {
      if (--vertices[other].in_degree == 0) ready.push(vertices[other].index);
    }
  }
  if (nodes.size() != handles.size()) throw std::runtime_error("the graph has a cycle");
  return nodes;
}

/// Two nodes are identical if they have the same type, and their dependencies are, one by one.
bool has_identical_leaves(const std::vector<GraphNode>& nodes) {
  std::map<std::vector<size_t>, size_t> classes;
  std::vector<size_t> class_of;
  std::vector<bool> is_leaf(nodes.size(), true);
  for (const GraphNode& node : nodes) {
    std::vector<size_t> signature = {node.shape.type};
    for (const size_t other : node.shape.dependencies) {
      signature.push_back(class_of[other]);
      is_leaf[other] = false;
    }
    class_of.push_back(classes.try_emplace(std::move(signature), classes.size()).first->second);
  }
  std::set<size_t> leaves;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_leaf[i] && !leaves.insert(class_of[i]).second) return true;
  }
  return false;
}

/// All zeros if the driver lacks it.
CUkernelNodeAttrValue node_attribute(const Driver& driver, CUgraphNode node,
                                     CUkernelNodeAttrID id) {
  CUkernelNodeAttrValue value{};
  driver.node_attribute(node, id, &value);
  return value;
}

void read_kernel(const Driver& driver, Modules& modules, GraphNode& node, GraphContents& contents) {
  const auto parameters = driver.node_kernel.get<CUDA_KERNEL_NODE_PARAMS>(node.handle);
  node.launch = std::make_unique<NodeLaunch>(driver, modules, parameters);
  node.context = parameters.ctx;
  const auto cluster =
      node_attribute(driver, node.handle, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
  node.shape.cluster = {cluster.x, cluster.y, cluster.z};
  contents.is_device_updatable |=
      node_attribute(driver, node.handle, CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE)
          .deviceUpdatableKernelNode.deviceUpdatable != 0;
}

void append_graph(const Driver& driver, Modules& modules, CUgraph graph, GraphContents& contents) {
  std::vector<GraphNode> nodes = sorted_nodes(driver, graph);
  contents.is_ambiguous |= has_identical_leaves(nodes);
  for (GraphNode& node : nodes) {
    const CUgraphNodeType type = node.shape.type;
    contents.has_conditional_nodes |= type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) read_kernel(driver, modules, node, contents);
    const size_t place = contents.nodes.size();
    contents.nodes.push_back(std::move(node));
    if (type != CU_GRAPH_NODE_TYPE_GRAPH) continue;
    append_graph(driver, modules, driver.node_graph.get<CUgraph>(contents.nodes[place].handle),
                 contents);
    contents.nodes[place].shape.descendants = contents.nodes.size() - place - 1;
  }
}

void append_nested(const Driver& driver, CUgraphNode node, std::vector<CUgraphNode>& nested) {
  if (type_of(driver, node) != CU_GRAPH_NODE_TYPE_GRAPH) return;
  for (CUgraphNode inner : nodes_of(driver, driver.node_graph.get<CUgraph>(node))) {
    nested.push_back(inner);
    append_nested(driver, inner, nested);
  }
}

}  // namespace

NodeLaunch::NodeLaunch(const Driver& driver, Modules& modules,
                       const CUDA_KERNEL_NODE_PARAMS& parameters)
    : parameters_(parameters), handle_(parameters.func) {
  // A node that was given a CUkernel may name a function that the program has never seen.
  CUmodule module = nullptr;
  const bool is_function = handle_ != nullptr && driver.function_module.ok(&module, handle_);
  if (parameters.kern != nullptr && !(is_function && modules.image_of(module))) {
    handle_ = reinterpret_cast<CUfunction>(parameters.kern);
  }
  kernel = modules.identify(handle_).kernel;
  if (parameters.kernelParams == nullptr) {
    has_arguments_ = parameters.extra == nullptr || quietly([&] { copy_buffer(); });
  } else if (is_function) {
    copy_each(driver.function_parameter, parameters.func);
  } else {
    copy_each(driver.kernel_parameter, reinterpret_cast<CUkernel>(handle_));
  }
}

template <class Handle>
void NodeLaunch::copy_each(const Call<Handle, size_t, size_t*, size_t*>& describe, Handle handle) {
  std::vector<size_t> offsets;
  while (true) {
    size_t offset = 0;
    size_t size = 0;
    const CUresult result = describe(handle, offsets.size(), &offset, &size);
    if (result != CUDA_SUCCESS) {
      has_arguments_ = result == CUDA_ERROR_INVALID_VALUE;  // That is, past the last one.
      break;
    }
    bytes_.resize(std::max(bytes_.size(), offset + size));
    std::copy_n(static_cast<const char*>(parameters_.kernelParams[offsets.size()]), size,
                bytes_.data() + offset);
    offsets.push_back(offset);
  }
  for (const size_t offset : offsets) pointers_.push_back(bytes_.data() + offset);
  parameters_.kernelParams = pointers_.empty() ? nullptr : pointers_.data();
  parameters_.extra = nullptr;
}

void NodeLaunch::copy_buffer() {
  const std::span<const char> buffer = buffer_in(std::exchange(parameters_.extra, nullptr));
  if (buffer.empty()) return;
  bytes_.assign(buffer.begin(), buffer.end());
  size_ = bytes_.size();
  pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size_,
               CU_LAUNCH_PARAM_END};
  parameters_.extra = pointers_.data();
}

CUDA_KERNEL_NODE_PARAMS NodeLaunch::parameters_for(const PlannedLaunch& plan) const {
  CUDA_KERNEL_NODE_PARAMS parameters = parameters_;
  parameters.func = plan.function();
  parameters.kernelParams = plan.arguments().pointers;
  parameters.extra = plan.arguments().extra;
  parameters.kern = nullptr;
  parameters.ctx = nullptr;
  return parameters;
}

Launch NodeLaunch::in(Stream stream) const {
  return {
      handle_, LaunchShape::of(parameters_), stream, {parameters_.kernelParams, parameters_.extra}};
}

GraphContents read_graph(const Driver& driver, Modules& modules, CUgraph graph) {
  GraphContents contents;
  append_graph(driver, modules, graph, contents);
  return contents;
}

std::vector<CUgraphNode> nested_nodes(const Driver& driver, CUgraph graph) {
  std::vector<CUgraphNode> nested;
  for (CUgraphNode node : nodes_of(driver, graph)) append_nested(driver, node, nested);
  return nested;
}

std::vector<CUgraphNode> nested_nodes(const Driver& driver, CUgraphNode node) {
  std::vector<CUgraphNode> nested;
  append_nested(driver, node, nested);
  return nested;
}

}  // namespace ptxprobe::agent
