// One launch of an executable graph. Each of its kernel nodes is a launch with a number of its own.
#include <algorithm>
#include <list>

#include "runtime/agent/host/traced_call.h"
#include "runtime/agent/profile/context_profile.h"

namespace ptxprobe::agent {
namespace {

using abi::Outcome;

/// Counts a replay under `what`, for kernels in it that can't be named. Never throws.
void report_unseen(Agent& agent, const char* what, const char* detail) {
  quietly([&] { ++shared(agent.client().tally(what, Outcome::Graph, detail)); });
}

}  // namespace

/// Keeps the graph locked. Only introduce_kernels() throws.
class Replay : NonCopyable {
 public:
  /// `stream` must not be capturing. The plans, which are large, are kept in `memory`.
  Replay(Agent& agent, ExecutableGraph& graph, Stream stream, std::pmr::memory_resource& memory)
      : agent_(agent), graph_(graph), lock_(graph.mutex_), stream_(stream), steps_(&memory) {}
  ~Replay() { abandon(); }

  /// Returns the result of the program's call.
  CUresult run(const Proceed& proceed) {
    const CUresult result = is_wanted() ? run_wanted(proceed) : run_unwanted(proceed);
    if (result != CUDA_SUCCESS) return result;
    if (graph_.has_conditional_nodes_) {
      report_unseen(agent_, "(conditional node)", "kernels in its body are not seen");
    }
    if (graph_.twins_ > probed_) {
      report_unseen(agent_, "(unknown)", "a node kept the probes of an earlier replay");
    }
    return result;
  }

  bool has_twins() const { return probed_ != 0; }

  /// Throws as Profiler::profile_of() does.
  void introduce_kernels(Profiler& profiler) {
    const std::shared_ptr<ContextProfile> profile = profiler.profile_of(stream_);
    const std::lock_guard lock(profile->mutex);
    for (const ExecutableGraph::KernelUse& use : graph_.kernel_uses()) {
      if (const auto kernel = use.kernel.lock()) profile->introduce(kernel, use.captured_at);
    }
  }

 private:
  using Node = ExecutableGraph::Node;
  struct Step {
    Step(Node& planned, Agent& agent, Stream stream, const Decision& refusal)
        : node(planned), plan(agent, planned.launch->in(stream), refusal) {}

    Node& node;
    PlannedLaunch plan;
  };

  bool is_wanted() {
    bool is_wanted = true;
    quietly([&] {
      is_wanted = std::ranges::any_of(graph_.kernel_uses(), [&](ExecutableGraph::KernelUse& use) {
        const std::shared_ptr<Kernel> kernel = use.kernel.lock();
        if (!kernel) return true;  // A plan finds out what the handle means now.
        use.selection = kernel->select(agent_.client(), agent_.driver);
        return use.selection == Outcome::Probed;
      });
    });
    return is_wanted;
  }

  CUresult run_unwanted(const Proceed& proceed) {
    graph_.restore_original(graph_.nodes_);
    const CUresult result = proceed();
    if (result != CUDA_SUCCESS) return result;
    for (const ExecutableGraph::KernelUse& use : graph_.kernel_uses_) {
      const std::shared_ptr<Kernel> kernel = use.kernel.lock();
      if (!kernel) continue;
      agent_.process.launches += use.nodes;
      kernel->launches += use.nodes;
      quietly([&] { kernel->tally(agent_.client(), {use.selection}, use.nodes); });
    }
    return result;
  }

  CUresult run_wanted(const Proceed& proceed) {
    OverheadBudget::Charge charge;
    const bool is_planned = quietly([&] {
      charge = agent_.budget().ask(graph_.meter_, 1);
      plan(charge.refusal());
    });
    if (!is_planned) {
      abandon();
      graph_.restore_original(graph_.nodes_);
      report_unseen(agent_, "(unknown)", "its replay could not be prepared");
    }

    const auto wanted =
        std::ranges::find_if(steps_, [](const Step& step) { return !!step.plan.context(); });
    if (wanted != steps_.end()) charge.begin(wanted->plan.context(), stream_, probed_ != 0);
    CUresult result = proceed();
    if (result != CUDA_SUCCESS && probed_ != 0) {
      quietly([&] {
        const DriverError error("launching the probed graph", result);
        for (Step& step : steps_) fall_back(step, error);
        result = proceed();
      });
    }
    if (wanted != steps_.end()) charge.end();
    if (result == CUDA_SUCCESS) commit();
    return result;
  }

  void plan(abi::Outcome budget_outcome) {
    CUcontext context = nullptr;
    agent_.driver.stream_context(stream_.handle, &context);
    for (Node& node : graph_.nodes_) {
      if (!node.launch || !node.is_enabled) {
        graph_.restore_original(node);
        continue;
      }
      const char* detail = why_unprobed(node, context);
      const Decision refusal =
          detail != nullptr ? Decision{Outcome::Graph, std::make_shared<const std::string>(detail)}
                            : Decision{budget_outcome};
      Step& step = steps_.emplace_back(node, agent_, stream_, refusal);
      if (node.launch->kernel.expired()) {
        node.launch->kernel = step.plan.handle().kernel;
        graph_.kernel_uses_.clear();
      }
      if (!step.plan.twin()) {
        graph_.restore_original(node);
        continue;
      }
      ++probed_;
      try {
        graph_.install(node, step.plan);
      } catch (const std::exception& error) {
        fall_back(step, error);
      }
    }
  }

  /// Why the node has to stay as it is, or null.
  const char* why_unprobed(const Node& node, CUcontext context) const {
    if (agent_.process.hooks.misses_graph_changes())
      return "the program uses a newer way to change graphs";
    if (graph_.is_device_launchable_) return "the graph can be launched from the device";
    if (graph_.is_device_updatable_) return "the graph can be updated from the device";
    if (node.handle == nullptr) return "its node was removed from the graph that was instantiated";
    if (!node.is_known) return "after an update, its node could not be told from the others";
    if (!node.launch->has_arguments()) return "its node's arguments could not be read";
    if (node.context != nullptr && node.context != context) {
      return "its node and the stream belong to different contexts";
    }
    return nullptr;
  }

  void fall_back(Step& step, const std::exception& error) {
    if (!step.plan.twin()) return;
    step.plan.fall_back(error);
    graph_.restore_original(step.node);
    --probed_;
  }

  void commit() {
    const PlannedLaunch* last_probed = nullptr;
    for (Step& step : steps_) {
      step.plan.commit();
      const std::shared_ptr<LoadedTwin>& twin = step.plan.twin();
      if (twin && (last_probed == nullptr || twin->emits_events())) last_probed = &step.plan;
    }
    if (last_probed != nullptr) agent_.after_launch(*last_probed);
  }

  void abandon() {
    while (!steps_.empty()) steps_.pop_back();
    probed_ = 0;
  }

  Agent& agent_;
  ExecutableGraph& graph_;
  std::lock_guard<std::mutex> lock_;
  Stream stream_;
  std::pmr::list<Step> steps_;
  size_t probed_ = 0;  ///< Of the steps.
};

CUresult Graphs::launch(Agent& agent, CUgraphExec handle, Stream stream, const Proceed& proceed) {
  const std::shared_ptr<ExecutableGraph> executable = find(handle);
  if (executable && executable->allocates()) {
    agent.memory_facts.mark_incomplete("a graph allocates memory");
    agent.buffers.note_untracked();
  }
  if (!agent.is_attached() || agent.is_capturing(stream)) {
    // If the driver records it, it must record the program's own kernels.
    if (executable) executable->restore_all();
    return proceed();
  }
  TracedCall traced(agent.host_trace(), abi::HostKind::GraphLaunch, "cuGraphLaunch");
  traced.timed_in(stream);
  std::optional<Replay> replay;
  if (executable) replay.emplace(agent, *executable, stream, plans_);
  const auto make = [&] {
    std::unique_ptr<PendingTwin> twin;
    if (Profiler* profiler = agent.profiler()) {
      if (replay) quietly([&] { replay->introduce_kernels(*profiler); });
      twin = profiler->admit_graph(stream, replay && replay->has_twins());
    }
    return traced.make(proceed);
  };
  const CUresult result = replay ? replay->run(std::cref(make)) : make();
  if (result != CUDA_SUCCESS) return result;
  if (!replay) report_unseen(agent, "(unknown)", "its nodes could not be listed");
  traced.event().was_probed = replay && replay->has_twins();
  traced.log();
  return result;
}

}  // namespace ptxprobe::agent
