// The program's executable graphs, and the graphs that they were made from. Those are kept for as
// long as an executable needs their nodes' handles, even if the program destroys them.
#pragma once

#include <functional>
#include <memory>
#include <memory_resource>
#include <unordered_map>
#include <vector>

#include "runtime/agent/launch/contexts.h"
#include "runtime/agent/launch/modules.h"

namespace ptxprobe::agent {

class Agent;
class ExecutableGraph;

/// Thread-safe. Members that are given the program's call return its result and never throw.
class Graphs {
 public:
  Graphs(const Driver& driver, Modules& modules);

  /// Throws DriverError.
  void instantiated(CUgraphExec handle, CUgraph source, bool is_device_launchable);
  /// Null if it is unknown.
  std::shared_ptr<ExecutableGraph> find(CUgraphExec handle);
  CUresult launch(Agent& agent, CUgraphExec handle, Stream stream, const Proceed& proceed);

  CUresult destroy(CUgraphExec handle, const Proceed& proceed);
  CUresult destroy(CUgraph graph, const Proceed& proceed);
  CUresult destroy(CUgraphNode node, const Proceed& proceed);
  /// The call gives `node` another child graph, and so destroys the one that it has.
  CUresult replace_child(CUgraphNode node, const Proceed& proceed);

  /// The context is about to be destroyed. Its graphs are restored and forgotten. Never throws.
  void leave(CUcontext context);

 private:
  struct Entry {
    std::shared_ptr<ExecutableGraph> executable;
    CUgraph source = nullptr;
  };
  struct Source {
    size_t users = 0;
    bool is_destroyed = false;  ///< As far as the program knows.
  };

  /// An empty entry if it is unknown.
  Entry remove(CUgraphExec handle);
  /// Follows remove(), once the driver has no more use for the entry's twins.
  void release_source(const Entry& entry);
  /// Makes a call that, if it succeeds, destroys the nodes which `list` returns.
  CUresult releasing(const std::function<std::vector<CUgraphNode>()>& list, const Proceed& proceed);

  const Driver& driver_;
  Modules& modules_;
  std::pmr::synchronized_pool_resource plans_;
  Guarded<std::unordered_map<CUgraphExec, Entry>> entries_;
  Guarded<std::unordered_map<CUgraph, Source>> sources_;
};

}  // namespace ptxprobe::agent
