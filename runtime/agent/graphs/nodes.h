// The agent's own copy of a graph's nodes. The driver can't be asked what an executable graph
// holds, and the graph that it was made from may change.
#pragma once

#include <algorithm>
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
  CUDA_KERNEL_NODE_PARAMS parameters_for(const PlannedLaunch& plan) const {
    CUDA_KERNEL_NODE_PARAMS parameters = parameters_;
    parameters.func = plan.function();
    parameters.kernelParams = plan.arguments().pointers;
    parameters.extra = plan.arguments().extra;
    parameters.kern = nullptr;
    parameters.ctx = nullptr;
    return parameters;
  }

  Launch in(Stream stream) const {
    return {handle_,
            LaunchShape::of(parameters_),
            stream,
            {parameters_.kernelParams, parameters_.extra},
            capture};
  }

  /// False if the driver would not say how large the arguments are.
  bool has_arguments() const { return has_arguments_; }

  /// Expires when its module is unloaded, after which the function must not be used.
  std::weak_ptr<Kernel> kernel;
  Capture capture;

 private:
  template <class Handle>
  void copy_each(const Call<Handle, size_t, size_t*, size_t*>& describe, Handle handle) {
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

  void copy_buffer() {
    const std::span<const char> buffer = buffer_in(std::exchange(parameters_.extra, nullptr));
    if (buffer.empty()) return;
    bytes_.assign(buffer.begin(), buffer.end());
    size_ = bytes_.size();
    pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes_.data(), CU_LAUNCH_PARAM_BUFFER_SIZE, &size_,
                 CU_LAUNCH_PARAM_END};
    parameters_.extra = pointers_.data();
  }

  CUDA_KERNEL_NODE_PARAMS parameters_;
  CUfunction handle_;  ///< The function or kernel, whichever the program is known to have loaded.
  bool has_arguments_ = false;
  std::vector<char> bytes_;
  size_t size_ = 0;
  std::vector<void*> pointers_;  ///< What `kernelParams` or `extra` points to.
};

/// The properties of a node that cuGraphExecUpdate cannot change.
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

/// The graph's own nodes. Throws DriverError.
std::vector<CUgraphNode> nodes_of(const Driver& driver, CUgraph graph);
/// The nodes of the child graphs that `nodes` hold, at any depth. Throws DriverError.
std::vector<CUgraphNode> nested_nodes(const Driver& driver, const std::vector<CUgraphNode>& nodes);

}  // namespace ptxprobe::agent
