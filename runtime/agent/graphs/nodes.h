// The agent's own copy of a graph's nodes. The driver can't be asked what an executable graph
// holds, and the graph that it was made from may change.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "runtime/agent/launch/modules.h"
#include "runtime/agent/launch/planned_launch.h"

namespace ptxprobe::agent {

/// A kernel node's parameters, with the values of its arguments.
class NodeLaunch : NonCopyable {
 public:
  /// `parameters.kern` must be null or valid. Throws only if memory runs out.
  NodeLaunch(const Driver& driver, Modules& modules, const CUDA_KERNEL_NODE_PARAMS& parameters);

  /// As the program gave them.
  const CUDA_KERNEL_NODE_PARAMS& parameters() const { return parameters_; }
  /// The same shape, with what `plan` is to run.
  CUDA_KERNEL_NODE_PARAMS parameters_for(const PlannedLaunch& plan) const;
  Launch in(Stream stream) const;
  /// False if the driver would not say how large the arguments are.
  bool has_arguments() const { return has_arguments_; }

  /// Expires when its module is unloaded, after which the function must not be used.
  std::weak_ptr<Kernel> kernel;

 private:
  template <class Handle>
  void copy_each(const Call<Handle, size_t, size_t*, size_t*>& describe, Handle handle);
  void copy_buffer();

  CUDA_KERNEL_NODE_PARAMS parameters_;
  CUfunction handle_;  ///< The function or kernel, whichever the program is known to have loaded.
  bool has_arguments_ = false;
  std::vector<char> bytes_;
  size_t size_ = 0;
  std::vector<void*> pointers_;  ///< What `kernelParams` or `extra` points to.
};

/// What an update of the whole graph leaves as it is.
struct NodeShape {
  CUgraphNodeType type{};
  std::vector<size_t> dependencies;  ///< Indexes among its siblings, in the order of the edges.
  size_t descendants = 0;            ///< The nodes of a child graph, which follow it.
  std::array<unsigned, 3> cluster{};

  bool operator==(const NodeShape&) const = default;
};

struct GraphNode {
  CUgraphNode handle = nullptr;
  NodeShape shape;
  std::unique_ptr<NodeLaunch> launch;  ///< Of a kernel node.
  CUcontext context = nullptr;         ///< Of a kernel node; null if it is unknown.
};

struct GraphContents {
  /// In topological order, and otherwise in the order in which they were added.
  std::vector<GraphNode> nodes;
  bool has_conditional_nodes = false;
  bool is_device_updatable = false;
  /// Two leaves have the same structure. An update pairs those by an order that can't be read.
  bool is_ambiguous = false;
};

/// Includes child graphs. Throws DriverError.
GraphContents read_graph(const Driver& driver, Modules& modules, CUgraph graph);

/// The nodes of the child graphs in `graph`, or of the one that `node` holds, at any depth. Throws
/// DriverError.
std::vector<CUgraphNode> nested_nodes(const Driver& driver, CUgraph graph);
std::vector<CUgraphNode> nested_nodes(const Driver& driver, CUgraphNode node);

}  // namespace ptxprobe::agent
