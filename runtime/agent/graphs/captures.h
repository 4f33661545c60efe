// Where in the program each kernel node of a graph was captured, and with which tensors.
#pragma once

#include <span>
#include <unordered_map>

#include "runtime/agent/graphs/nodes.h"

namespace ptxprobe::agent {

/// Thread-safe.
class Captures {
 public:
  /// Follows a launch that the stream has captured, whose node is then all that it depends on.
  void add(const Driver& driver, Stream stream, Capture capture) {
    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    const CUgraphNode* nodes = nullptr;
    size_t count = 0;
    if (driver.capture_info.ok(stream.handle, &status, nullptr, &graph, &nodes, &count) &&
        status == CU_STREAM_CAPTURE_STATUS_ACTIVE && count == 1) {
      (*by_graph_.lock())[graph][nodes[0]] = std::move(capture);
    }
  }

  /// Gives the nodes that were read from `graph` their captures.
  void fill(CUgraph graph, std::span<GraphNode> nodes) {
    const auto all = by_graph_.lock();
    const auto own = all->find(graph);
    if (own == all->end()) return;
    for (GraphNode& node : nodes) {
      if (node.launch) node.launch->capture = find_or_default(own->second, node.handle);
    }
  }

  void forget(CUgraph graph) { by_graph_->erase(graph); }
  void forget(CUgraphNode node) {
    const auto all = by_graph_.lock();
    for (auto& [graph, nodes] : *all) nodes.erase(node);
  }

 private:
  Guarded<std::unordered_map<CUgraph, std::unordered_map<CUgraphNode, Capture>>> by_graph_;
};

}  // namespace ptxprobe::agent
