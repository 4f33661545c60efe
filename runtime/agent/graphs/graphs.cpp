#include "runtime/agent/graphs/graphs.h"

#include "runtime/agent/agent.h"
#include "runtime/agent/background.h"
#include "runtime/agent/graphs/replay.h"
#include "runtime/agent/host/traced_call.h"

namespace ptxprobe::agent {

Graphs::Graphs(const Driver& driver, Modules& modules)
    : driver_(driver),
      modules_(modules),
      plans_(std::pmr::pool_options{.largest_required_pool_block = 2 * sizeof(PlannedLaunch)}) {}

void Graphs::instantiated(CUgraphExec handle, CUgraph source, bool is_device_launchable) {
  release_source(remove(handle));
  auto executable =
      std::make_shared<ExecutableGraph>(driver_, modules_, handle, source, is_device_launchable);
  ++(*sources_.lock())[source].users;
  entries_->insert_or_assign(handle, Entry{std::move(executable), source});
}

std::shared_ptr<ExecutableGraph> Graphs::find(CUgraphExec handle) {
  return find_or_default(*entries_.lock(), handle).executable;
}

CUresult Graphs::launch(Agent& agent, CUgraphExec handle, Stream stream, const Proceed& proceed) {
  const std::shared_ptr<ExecutableGraph> executable = find(handle);
  if (agent.is_capturing(stream)) {
    // If the driver records it, it must record the program's own kernels.
    if (executable) executable->restore();
    return proceed();
  }
  TracedCall traced(agent.host_trace(), abi::HostKind::GraphLaunch, "cuGraphLaunch");
  traced.timed_in(stream);
  const auto make = [&] { return traced.make(proceed); };
  std::optional<Replay> replay;
  if (executable) replay.emplace(agent, *executable, stream, plans_);
  const CUresult result = replay ? replay->run(std::cref(make)) : make();
  if (result != CUDA_SUCCESS) return result;
  if (!replay) report_unseen(agent, "(unknown)", "its nodes could not be listed");
  traced.event().was_probed = replay && replay->has_twins();
  traced.log();
  return result;
}

CUresult Graphs::destroy(CUgraphExec handle, const Proceed& proceed) {
  // Once it is destroyed, another thread may be given the same handle.
  const Entry entry = remove(handle);
  const CUresult result = proceed();
  release_source(entry);
  return result;
}

CUresult Graphs::destroy(CUgraph graph, const Proceed& proceed) {
  if (const auto sources = sources_.lock(); sources->contains(graph)) {
    return std::exchange(sources->at(graph).is_destroyed, true) ? CUDA_ERROR_INVALID_VALUE
                                                                : CUDA_SUCCESS;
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
    for (const auto& [handle, entry] : entries_.copy()) {
      if (!entry.executable->uses(context)) continue;
      entry.executable->restore();
      release_source(remove(handle));
    }
  });
}

Graphs::Entry Graphs::remove(CUgraphExec handle) {
  auto removed = entries_->extract(handle);
  return removed ? std::move(removed.mapped()) : Entry{};
}

void Graphs::release_source(const Entry& entry) {
  {
    const auto sources = sources_.lock();
    const auto found = sources->find(entry.source);
    if (found == sources->end() || --found->second.users != 0) return;
    if (!sources->extract(found).mapped().is_destroyed) return;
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

}  // namespace ptxprobe::agent
