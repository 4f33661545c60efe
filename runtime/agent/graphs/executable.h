// The agent's model of a CUgraphExec: what the program has put in each kernel node, and the twin
// that has replaced it.
#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/agent/graphs/nodes.h"

namespace ptxprobe::agent {

/// Thread-safe. Members that are given the program's call make it, return its result and never
/// throw.
class ExecutableGraph {
 public:
  /// Nodes' indexes and handles.
  using Released = std::vector<std::pair<size_t, CUgraphNode>>;

  /// `source` has to outlive this, as its nodes name those of `handle`. Throws DriverError.
  ExecutableGraph(const Driver& driver, Modules& modules, CUgraphExec handle, CUgraph source,
                  bool is_device_launchable);

  // The program changes the executable.
  CUresult set_kernel(CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS& parameters,
                      const Proceed& proceed);
  CUresult set_enabled(CUgraphNode handle, bool is_enabled, const Proceed& proceed);
  CUresult set_child(CUgraphNode handle, CUgraph child, const Proceed& proceed);
  CUresult update(CUgraph graph, const Proceed& proceed);

  /// These nodes are about to be destroyed, so any that are the source's get their originals back
  /// permanently.
  Released release(std::span<const CUgraphNode> handles);
  /// They were not destroyed after all, as in a graph that allocates memory.
  void reclaim(const Released& released);
  /// Puts all originals back.
  void restore();
  bool uses(CUcontext context);

 private:
  friend class Replay;

  struct Node : GraphNode {
    bool is_enabled = true;
    bool is_known = true;  ///< False if `launch` may be another node's.
    std::shared_ptr<LoadedTwin> twin;
  };
  /// The enabled nodes that launch one kernel.
  struct KernelUse {
    std::weak_ptr<Kernel> kernel;
    uint64_t nodes = 0;
    abi::Outcome selection{};
  };

  /// Makes the call that changes a node. If it succeeds, runs `note(node)`.
  CUresult change(CUgraphNode handle, const Proceed& proceed,
                  const std::function<void(Node&)>& note);
  /// The driver has given `nodes` the parameters of those in `graph`.
  void adopt(std::span<Node> nodes, CUgraph graph);
  std::span<Node> descendants(Node& node) { return {&node + 1, node.shape.descendants}; }

  /// Throws a CannotProbe if the driver doesn't take the twin.
  void install(Node& node, const PlannedLaunch& plan);
  /// The node keeps its twin if the driver doesn't take the original.
  void put_back(Node& node);
  void put_back(std::span<Node> nodes);
  void drop_twin(Node& node);
  std::vector<KernelUse>& kernel_uses();

  const Driver& driver_;
  Modules& modules_;
  CUgraphExec handle_;
  CUcontext home_;  ///< The context that was current when it was made.
  bool is_device_launchable_;
  bool is_device_updatable_ = false;
  bool has_conditional_nodes_ = false;

  std::mutex mutex_;
  std::vector<Node> nodes_;  ///< Never resized.
  std::unordered_map<CUgraphNode, Node*> by_handle_;
  size_t twins_ = 0;
  bool was_updated_ = false;
  std::vector<KernelUse> kernel_uses_;  ///< Emptied by any change.
  CostMeter meter_;
};

}  // namespace ptxprobe::agent
