// One launch of an executable graph. Each of its kernel nodes is a launch with a number of its own.
#pragma once

#include <list>
#include <memory_resource>

#include "runtime/agent/graphs/executable.h"

namespace ptxprobe::agent {

/// Counts a replay under `what`, for kernels in it that can't be named. Never throws.
void report_unseen(Agent& agent, const char* what, const char* detail);

/// Keeps the graph locked. Nothing here throws.
class Replay : NonCopyable {
 public:
  /// `stream` must not be capturing. The plans, which are large, are kept in `memory`.
  Replay(Agent& agent, ExecutableGraph& graph, Stream stream, std::pmr::memory_resource& memory)
      : agent_(agent), graph_(graph), lock_(graph.mutex_), stream_(stream), steps_(&memory) {}
  ~Replay() { abandon(); }

  /// Returns the result of the program's call.
  CUresult run(const Proceed& proceed);
  bool has_twins() const { return probed_ != 0; }

 private:
  using Node = ExecutableGraph::Node;
  struct Step {
    Step(Node& planned, Agent& agent, Stream stream, const Decision& refusal)
        : node(planned), plan(agent, planned.launch->in(stream), refusal) {}

    Node& node;
    PlannedLaunch plan;
  };

  bool is_wanted();
  CUresult run_unwanted(const Proceed& proceed);
  CUresult run_wanted(const Proceed& proceed);
  void plan(abi::Outcome allowance);
  /// Why the node has to stay as it is, or null.
  const char* obstacle(const Node& node, CUcontext context) const;
  void fall_back(Step& step, const std::exception& error);
  void commit();
  void abandon();

  Agent& agent_;
  ExecutableGraph& graph_;
  std::lock_guard<std::mutex> lock_;
  Stream stream_;
  std::pmr::list<Step> steps_;
  size_t probed_ = 0;  ///< Of the steps.
};

}  // namespace ptxprobe::agent
