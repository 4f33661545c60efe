#include "runtime/agent/graphs.h"

#include "runtime/agent/agent.h"
#include "runtime/agent/background.h"
#include "runtime/agent/graph_replay.h"
#include "runtime/agent/host/traced_call.h"

namespace ptxprobe::agent {

Graphs::Graphs(const Driver& driver, Modules& modules)
    : driver_(driver),
      modules_(modules),
      plans_(std::pmr::pool_options{.largest_required_pool_block = 2 * sizeof(PlannedLaunch)}) {}

void Graphs::instantiated(CUgraphExec handle, CUgraph source, bool is_device_launchable) {
  let_go(remove(handle));
  auto executable =
      std::make_shared<ExecutableGraph>(driver_, modules_, handle, source, is_device_launchable);
  const std::lock_guard lock(mutex_);
  ++sources_[source].users;
  entries_[handle] = {std::move(executable), source};
}

std::shared_ptr<ExecutableGraph> Graphs::find(CUgraphExec handle) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(handle);
  return found != entries_.end() ? found->second.executable : nullptr;
}

CUresult Graphs::launch(Agent& agent, CUgraphExec handle, Stream stream, const Proceed& proceed) {
  const std::shared_ptr<ExecutableGraph> executable = find(handle);
  if (agent.is_capturing(stream)) {
    // If the driver records it, it must record the program's own kernels.
    if (executable) executable->restore();
    return proceed();
  }
  std::optional<TracedCall> traced;
  if (HostTrace* trace = agent.host_trace()) {
    traced.emplace(*trace, abi::HostKind::GraphLaunch, name_of(Hook::cuGraphLaunch));
    traced->timed_in(stream);
  }
  const auto make = [&] { return traced ? traced->make(proceed) : proceed(); };
  std::optional<Replay> replay;
  if (executable) replay.emplace(agent, *executable, stream, plans_);
  const CUresult result = replay ? replay->run(std::cref(make)) : make();
  if (result != CUDA_SUCCESS) return result;
  if (!replay) report_unseen(agent, "(unknown)", "its nodes could not be listed");
  if (traced) {
    traced->event().was_probed = replay && replay->has_twins();
    traced->log();
  }
  return result;
}

CUresult Graphs::destroy(CUgraphExec handle, const Proceed& proceed) {
  // Once it is destroyed, another thread may be given the same handle.
  const Entry entry = remove(handle);
  const CUresult result = proceed();
  let_go(entry);
  return result;
}

CUresult Graphs::destroy(CUgraph graph, const Proceed& proceed) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = sources_.find(graph); found != sources_.end()) {
      return std::exchange(found->second.is_destroyed, true) ? CUDA_ERROR_INVALID_VALUE
                                                             : CUDA_SUCCESS;
    }
  }
  // One of its child graphs may have been instantiated by itself.
  return releasing([&] { return nested_nodes(driver_, graph); }, proceed);
}

CUresult Graphs::destroy(CUgraphNode node, const Proceed& proceed) {
  return releasing(
      [&] {
        std::vector<CUgraphNode> nodes = nested_nodes(driver_, node);
        nodes.push_back(node);
        return nodes;
      },
      proceed);
}

CUresult Graphs::replace_child(CUgraphNode node, const Proceed& proceed) {
  return releasing([&] { return nested_nodes(driver_, node); }, proceed);
}

void Graphs::leave(CUcontext context) {
  quietly([&] {
    for (const auto& [handle, entry] : entries()) {
      if (!entry.executable->uses(context)) continue;
      entry.executable->restore();
      let_go(remove(handle));
    }
  });
}

std::unordered_map<CUgraphExec, Graphs::Entry> Graphs::entries() {
  const std::lock_guard lock(mutex_);
  return entries_;
}

Graphs::Entry Graphs::remove(CUgraphExec handle) {
  const std::lock_guard lock(mutex_);
  auto removed = entries_.extract(handle);
  return removed ? std::move(removed.mapped()) : Entry{};
}

void Graphs::let_go(const Entry& entry) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = sources_.find(entry.source);
    if (found == sources_.end() || --found->second.users != 0) return;
    if (!sources_.extract(found).mapped().is_destroyed) return;
  }
  releasing([&] { return nested_nodes(driver_, entry.source); },
            [&] { return driver_.destroy_graph(entry.source); });
}

CUresult Graphs::releasing(const std::function<std::vector<CUgraphNode>()>& list,
                           const Proceed& proceed) {
  std::vector<std::pair<std::shared_ptr<ExecutableGraph>, ExecutableGraph::Released>> released;
  quietly([&] {
    const std::vector<CUgraphNode> nodes = list();
    if (nodes.empty()) return;
    for (const auto& [handle, entry] : entries()) {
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

}  // namespace ptxprobe::agent
