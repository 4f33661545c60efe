#include "runtime/agent/graphs/nodes.h"

#include <map>
#include <queue>
#include <set>
#include <unordered_map>

namespace ptxprobe::agent {
namespace {

std::vector<CUgraphNode> dependencies_of(const Driver& driver, CUgraphNode node) {
  size_t count = 0;
  driver.node_dependencies.must(node, nullptr, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  std::vector<CUgraphEdgeData> edges(count);  // Without these, a programmatic edge is an error.
  if (count != 0) driver.node_dependencies.must(node, nodes.data(), edges.data(), &count);
  return nodes;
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
    node.shape.type = driver.node_type.get<CUgraphNodeType>(handle);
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

std::vector<CUgraphNode> nodes_of(const Driver& driver, CUgraph graph) {
  size_t count = 0;
  driver.graph_nodes.must(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) driver.graph_nodes.must(graph, nodes.data(), &count);
  return nodes;
}

GraphContents read_graph(const Driver& driver, Modules& modules, CUgraph graph) {
  GraphContents contents;
  append_graph(driver, modules, graph, contents);
  return contents;
}

std::vector<CUgraphNode> nested_nodes(const Driver& driver, const std::vector<CUgraphNode>& nodes) {
  std::vector<CUgraphNode> nested;
  for (CUgraphNode node : nodes) {
    if (driver.node_type.get<CUgraphNodeType>(node) != CU_GRAPH_NODE_TYPE_GRAPH) continue;
    const std::vector<CUgraphNode> inner = nodes_of(driver, driver.node_graph.get<CUgraph>(node));
    const std::vector<CUgraphNode> deeper = nested_nodes(driver, inner);
    nested.insert(nested.end(), inner.begin(), inner.end());
    nested.insert(nested.end(), deeper.begin(), deeper.end());
  }
  return nested;
}

}  // namespace ptxprobe::agent
