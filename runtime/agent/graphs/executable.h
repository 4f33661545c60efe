// The agent's model of a CUgraphExec: what the program has put in each kernel node, and the twin
// that has replaced it.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/agent/graphs/captures.h"

namespace ptxprobe::agent {

/// Thread-safe. Members that are given the program's call make it, return its result and never
/// throw.
class ExecutableGraph {
 public:
  /// Nodes' indexes and handles.
  using Released = std::vector<std::pair<size_t, CUgraphNode>>;

  /// `source` has to outlive this, as its nodes name those of `handle`. Throws DriverError.
  ExecutableGraph(const Driver& driver, Modules& modules, Captures& captured, CUgraphExec handle,
                  CUgraph source, bool is_device_launchable)
      : driver_(driver),
        modules_(modules),
        captured_(captured),
        handle_(handle),
        creating_context_(current_context(driver)),
        is_device_launchable_(is_device_launchable) {
    GraphContents contents = read_graph(driver, modules, source);
    captured.fill(source, contents.nodes);
    is_device_updatable_ = contents.is_device_updatable;
    has_conditional_nodes_ = contents.has_conditional_nodes;
    for (GraphNode& node : contents.nodes) nodes_.push_back({std::move(node)});
    for (Node& node : nodes_) by_handle_[node.handle] = &node;
    allocates_ = std::ranges::any_of(
        nodes_, [](const Node& node) { return node.shape.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC; });
  }

  bool allocates() const { return allocates_; }

  // The program changes the executable.
  CUresult set_kernel(CUgraphNode handle, const CUDA_KERNEL_NODE_PARAMS& parameters,
                      const Proceed& proceed) {
    return change(handle, proceed, [&](Node& node) {
      drop_twin(node);
      node.is_known = false;
      Capture capture = node.launch ? node.launch->capture : Capture();
      node.launch = std::make_unique<NodeLaunch>(driver_, modules_, parameters);
      node.launch->capture = std::move(capture);
      node.is_known = true;
    });
  }

  CUresult set_enabled(CUgraphNode handle, bool is_enabled, const Proceed& proceed) {
    return change(handle, proceed, [&](Node& node) { node.is_enabled = is_enabled; });
  }

  CUresult set_child(CUgraphNode handle, CUgraph child, const Proceed& proceed) {
    restore_all();
    return change(handle, proceed, [&](Node& node) { adopt(descendants(node), child); });
  }

  CUresult update(CUgraph graph, const Proceed& proceed) {
    const std::lock_guard lock(mutex_);
    // The driver must compare the update with the program's own kernels.
    restore_original(nodes_);
    const CUresult result = proceed();
    if (result == CUDA_SUCCESS) quietly([&] { adopt(nodes_, graph); });
    return result;
  }

  /// These nodes are about to be destroyed, so any that are the source's get their originals back
  /// permanently.
  Released release(std::span<const CUgraphNode> handles) {
    const std::lock_guard lock(mutex_);
    Released released;
    for (CUgraphNode handle : handles) {
      const auto found = by_handle_.find(handle);
      if (found == by_handle_.end()) continue;
      restore_original(*found->second);
      released.emplace_back(found->second - nodes_.data(), handle);
      found->second->handle = nullptr;
      by_handle_.erase(found);
    }
    return released;
  }

  /// Undoes release() when the driver refuses to destroy them, as in a graph that allocates memory.
  void reclaim(const Released& released) {
    const std::lock_guard lock(mutex_);
    for (const auto& [place, handle] : released) {
      by_handle_[handle] = &nodes_[place];
      nodes_[place].handle = handle;
    }
  }

  /// Replaces every twin by its original.
  void restore_all() {
    const std::lock_guard lock(mutex_);
    restore_original(nodes_);
  }

  bool uses(CUcontext context) {
    const std::lock_guard lock(mutex_);
    return creating_context_ == context || std::ranges::count(nodes_, context, &Node::context) != 0;
  }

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
    const HostStack* captured_at = nullptr;  ///< One of them, if that is known.
    abi::Outcome selection{};
  };

  /// Makes the call that changes a node. If it succeeds, runs `note(node)`.
  CUresult change(CUgraphNode handle, const Proceed& proceed,
                  const std::function<void(Node&)>& note) {
    const std::lock_guard lock(mutex_);
    const auto found = by_handle_.find(handle);
    // A handle from outside the source is in a conditional node's body, or else the driver may take
    // it to mean any of the nodes.
    const bool is_foreign = found == by_handle_.end() && (was_updated_ || !has_conditional_nodes_);
    if (is_foreign) restore_original(nodes_);
    const CUresult result = proceed();
    if (result != CUDA_SUCCESS) return result;
    kernel_uses_.clear();
    if (found != by_handle_.end()) quietly([&] { note(*found->second); });
    if (is_foreign) {
      for (Node& node : nodes_) node.is_known = false;
    }
    return result;
  }

  /// The driver has given `nodes` the parameters of those in `graph`.
  void adopt(std::span<Node> nodes, CUgraph graph) {
    was_updated_ = true;
    kernel_uses_.clear();
    for (Node& node : nodes) {
      drop_twin(node);
      node.is_known = false;
    }
    GraphContents fresh = read_graph(driver_, modules_, graph);
    captured_.fill(graph, fresh.nodes);
    const bool is_paired =
        !fresh.is_ambiguous &&
        std::ranges::equal(nodes, fresh.nodes, {}, &Node::shape, &GraphNode::shape);
    // Even if the nodes cannot be paired, they say which kernels run.
    std::erase_if(fresh.nodes, [](const GraphNode& node) { return !node.launch; });
    auto next = fresh.nodes.begin();
    for (Node& node : nodes) {
      if (!node.launch || next == fresh.nodes.end()) continue;
      node.launch = std::move(next++->launch);
      node.is_known = is_paired;
    }
  }

  std::span<Node> descendants(Node& node) { return {&node + 1, node.shape.descendants}; }

  /// Throws a CannotProbe if the driver doesn't take the twin.
  void install(Node& node, const PlannedLaunch& plan) {
    const ContextScope scope(driver_, plan.context()->handle());
    const CUDA_KERNEL_NODE_PARAMS parameters = node.launch->parameters_for(plan);
    const CUresult result = driver_.set_node_kernel(handle_, node.handle, &parameters);
    if (result != CUDA_SUCCESS) {
      throw CannotProbe(abi::Outcome::Graph,
                        DriverError("putting the probed kernel in its node", result).what());
    }
    if (!node.twin) ++twins_;
    node.twin = plan.twin();
    node.context = plan.context()->handle();
  }

  /// The node keeps its twin if the driver doesn't take the original.
  void restore_original(Node& node) {
    if (!node.twin || node.handle == nullptr || !node.is_known || node.launch->kernel.expired()) {
      return;
    }
    quietly([&] {
      const ContextScope scope(driver_, node.context);  // A CUkernel is taken to be in this one.
      driver_.set_node_kernel.must(handle_, node.handle, &node.launch->parameters());
      drop_twin(node);
    });
  }

  void restore_original(std::span<Node> nodes) {
    if (twins_ == 0) return;
    for (Node& node : nodes) restore_original(node);
  }

  void drop_twin(Node& node) {
    if (std::exchange(node.twin, nullptr)) --twins_;
  }

  std::vector<KernelUse>& kernel_uses() {
    if (!kernel_uses_.empty()) return kernel_uses_;
    std::map<std::weak_ptr<Kernel>, KernelUse, std::owner_less<>> uses;
    for (const Node& node : nodes_) {
      if (!node.launch || !node.is_enabled) continue;
      KernelUse& use = uses[node.launch->kernel];
      use = {node.launch->kernel, use.nodes + 1, node.launch->capture.stack};
    }
    kernel_uses_.reserve(uses.size());
    for (const auto& [kernel, use] : uses) kernel_uses_.push_back(use);
    return kernel_uses_;
  }

  const Driver& driver_;
  Modules& modules_;
  Captures& captured_;
  CUgraphExec handle_;
  CUcontext creating_context_;  ///< The context that was current when it was made.
  bool is_device_launchable_;
  bool is_device_updatable_ = false;
  bool has_conditional_nodes_ = false;
  bool allocates_ = false;

  std::mutex mutex_;
  std::vector<Node> nodes_;  ///< Never resized.
  std::unordered_map<CUgraphNode, Node*> by_handle_;
  size_t twins_ = 0;
  bool was_updated_ = false;
  std::vector<KernelUse> kernel_uses_;  ///< Emptied by any change.
  CostMeter meter_;
};

}  // namespace ptxprobe::agent
