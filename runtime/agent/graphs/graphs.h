// The program's executable graphs, and the graphs that they were made from. Those are kept for as
// long as an executable needs their nodes' handles, even if the program destroys them.
#pragma once

#include <functional>
#include <memory>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "runtime/agent/graphs/executable.h"

namespace ptxprobe::agent {

/// Thread-safe. Members that are given the program's call return its result and never throw.
class Graphs {
 public:
  Graphs(const Driver& driver, Modules& modules)
      : driver_(driver),
        modules_(modules),
        plans_(std::pmr::pool_options{.largest_required_pool_block = 2 * sizeof(PlannedLaunch)}) {}

  Captures captured;

  /// Throws DriverError.
  void instantiated(CUgraphExec handle, CUgraph source, bool is_device_launchable) {
    release_source(remove(handle));
    auto executable = std::make_shared<ExecutableGraph>(driver_, modules_, captured, handle, source,
                                                        is_device_launchable);
    ++(*sources_.lock())[source].users;
    entries_->insert_or_assign(handle, Entry{std::move(executable), source});
  }

  /// Null if it is unknown.
  std::shared_ptr<ExecutableGraph> find(CUgraphExec handle) {
    return find_or_default(*entries_.lock(), handle).executable;
  }

  CUresult launch(Agent& agent, CUgraphExec handle, Stream stream, const Proceed& proceed);

  CUresult destroy(CUgraphExec handle, const Proceed& proceed) {
    // Once it is destroyed, another thread may be given the same handle.
    const Entry entry = remove(handle);
    const CUresult result = proceed();
    release_source(entry);
    return result;
  }

  CUresult destroy(CUgraph graph, const Proceed& proceed) {
    captured.forget(graph);
    if (const auto sources = sources_.lock(); sources->contains(graph)) {
      return std::exchange(sources->at(graph).is_destroyed, true) ? CUDA_ERROR_INVALID_VALUE
                                                                  : CUDA_SUCCESS;
    }
    // One of its child graphs may have been instantiated by itself.
    return destroy_nodes([&] { return nested_nodes(driver_, nodes_of(driver_, graph)); }, proceed);
  }

  CUresult destroy(CUgraphNode node, const Proceed& proceed) {
    captured.forget(node);
    const auto list = [&] {
      std::vector<CUgraphNode> nodes = nested_nodes(driver_, {node});
      nodes.push_back(node);
      return nodes;
    };
    return destroy_nodes(list, proceed);
  }

  /// The call gives `node` another child graph, and so destroys the one that it has.
  CUresult replace_child(CUgraphNode node, const Proceed& proceed) {
    return destroy_nodes([&] { return nested_nodes(driver_, {node}); }, proceed);
  }

  /// Replaces every twin by its original.
  void restore_all() {
    for (const auto& [handle, entry] : entries_.copy()) entry.executable->restore_all();
  }

  /// The context is about to be destroyed. Its graphs are restored and forgotten. Never throws.
  void leave(CUcontext context) {
    quietly([&] {
      for (const auto& [handle, entry] : entries_.copy()) {
        if (!entry.executable->uses(context)) continue;
        entry.executable->restore_all();
        release_source(remove(handle));
      }
    });
  }

 private:
  struct Entry {
    std::shared_ptr<ExecutableGraph> executable;
    CUgraph source = nullptr;
  };
  struct Source {
    size_t users = 0;
    bool is_destroyed = false;  ///< By the program; the agent has deferred that.
  };

  /// An empty entry if it is unknown.
  Entry remove(CUgraphExec handle) {
    auto removed = entries_->extract(handle);
    return removed ? std::move(removed.mapped()) : Entry{};
  }

  /// Follows remove(), once the driver has no more use for the entry's twins.
  void release_source(const Entry& entry) {
    {
      const auto sources = sources_.lock();
      const auto found = sources->find(entry.source);
      if (found == sources->end() || --found->second.users != 0) return;
      if (!sources->extract(found).mapped().is_destroyed) return;
    }
    destroy_nodes([&] { return nested_nodes(driver_, nodes_of(driver_, entry.source)); },
                  [&] { return driver_.destroy_graph(entry.source); });
  }

  /// Makes a call that, if it succeeds, destroys the nodes which `list` returns.
  CUresult destroy_nodes(const std::function<std::vector<CUgraphNode>()>& list,
                         const Proceed& proceed) {
    std::vector<std::pair<std::shared_ptr<ExecutableGraph>, ExecutableGraph::Released>> released;
    quietly([&] {
      const std::vector<CUgraphNode> nodes = list();
      if (nodes.empty()) return;
      for (const auto& [handle, entry] : entries_.copy()) {
        released.emplace_back(entry.executable, entry.executable->release(nodes));
      }
    });
    const CUresult result = proceed();
    if (result == CUDA_SUCCESS) return result;
    quietly([&] {
      for (const auto& [executable, nodes] : released) executable->reclaim(nodes);
    });
    return result;
  }

  const Driver& driver_;
  Modules& modules_;
  std::pmr::synchronized_pool_resource plans_;
  Guarded<std::unordered_map<CUgraphExec, Entry>> entries_;
  Guarded<std::unordered_map<CUgraph, Source>> sources_;
};

}  // namespace ptxprobe::agent
