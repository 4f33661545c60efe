// The tags that cross checkpoints, and their places in memory.
#include "injector/checks/nan/stretches.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// The numbers whose tags, if they have any, are not in memory.
using Untested = std::map<FlowNode, FloatType>;

void follow_statement(Untested& untested, size_t at, const FunctionView& view,
                      const FloatFlow& flow, const ReplayRule& rule) {
  Untested results;
  for (const FloatFlow::Edge& edge : FloatFlow::at(flow.edges, at)) {
    const auto from = untested.find(edge.from);
    if (from != untested.end() && !edge.is_cut)
      results.emplace(edge.to, edge.changes_type ? flow.sources[edge.to].type : from->second);
  }
  for (const FlowStep& step : FloatFlow::at(flow.steps, at)) {
    if (!flow.is_output(step)) results[step.result.node] = step.result.type;
  }
  for (const RegisterId id : rule.written) {
    if (may_keep_old_values(*view.instruction(at))) break;
    for (const FlowNode node : flow.nodes_of(id)) untested.erase(node);
  }
  for (const auto& [node, type] : results) {
    if (flow.traced[node]) untested[node] = type;
  }
}

bool is_live_at(const FunctionView& view, RegisterId id, size_t point) {
  return point < view.function.body.size() && view.liveness().is_live_before(id, point);
}

struct Points {
  size_t begin = SIZE_MAX;
  size_t end = 0;

  void include(size_t point) {
    begin = std::min(begin, point);
    end = std::max(end, point);
  }
};

}  // namespace

void add_carried_numbers(std::vector<Stretch>& stretches, const FunctionView& view,
                         const FloatFlow& flow, const std::vector<ReplayRule>& rules) {
  std::vector<Untested> at_begin(stretches.size());
  std::vector<Untested> carried(stretches.size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (StretchId id = 0; id < stretches.size(); ++id) {
      Untested untested = at_begin[id];
      for (size_t at = stretches[id].begin; at < stretches[id].end; ++at)
        follow_statement(untested, at, view, flow, rules[at]);
      for (const StretchId next : stretches[id].successors) {
        const bool is_checkpoint = stretches[next].checkpoint == next;
        for (const auto& entry : untested) {
          if (!is_live_at(view, flow.registers[entry.first], stretches[next].begin)) continue;
          grew |= (is_checkpoint ? carried[id] : at_begin[next]).insert(entry).second &&
                  next <= id && !is_checkpoint;
        }
      }
    }
  }
  for (StretchId id = 0; id < stretches.size(); ++id) {
    for (const auto& [node, type] : carried[id]) {
      const RegisterId holder = flow.registers[node];
      if (!view.symbols.is_visible(holder, stretches[id].end)) continue;
      const Number number{name(view.symbols.register_info(holder).name),
                          node - flow.first_nodes[holder], type, node};
      stretches[id].carried.push_back({number, flow.webs[node]});
    }
  }
}

TagSlots choose_tag_slots(const std::vector<Stretch>& stretches, const FunctionView& view,
                          const FloatFlow& flow) {
  constexpr uint32_t kMostInFrame = 112;
  TagSlots slots;
  for (const FlowNode web : flow.block_webs) {
    const uint32_t others = abi::kSharedTags - FloatFlow::kFirstRegister;
    slots.by_web.emplace(web, web < FloatFlow::kFirstRegister
                                  ? web
                                  : FloatFlow::kFirstRegister + slots.by_web.size() % others);
  }

  // Webs whose uses don't overlap share a slot. Any search from the same checkpoint may be a use.
  std::map<StretchId, Points> replays;
  std::map<FlowNode, Points> uses;
  for (const Stretch& stretch : stretches) {
    replays[stretch.checkpoint].include(stretch.begin);
    replays[stretch.checkpoint].include(stretch.end);
    for (const Carried& own : stretch.carried) {
      if (!slots.by_web.contains(own.web)) uses[own.web].include(stretch.end);
    }
  }
  for (const Stretch& stretch : stretches) {
    const auto last = flow.steps.upper_bound(stretch.end);
    for (auto entry = flow.steps.lower_bound(stretch.begin); entry != last; ++entry) {
      for (const Number& input : entry->second.inputs) {
        const auto use = input.node != kNoNode ? uses.find(flow.webs[input.node]) : uses.end();
        if (use == uses.end()) continue;
        use->second.include(replays[stretch.checkpoint].begin);
        use->second.include(replays[stretch.checkpoint].end);
      }
    }
  }
  std::vector<std::pair<FlowNode, Points>> in_order(uses.begin(), uses.end());
  for (const Loop& loop : view.loops.loops()) {
    const Points own{view.cfg.block(loop.blocks.front()).begin,
                     view.cfg.block(loop.blocks.back()).end};
    for (auto& [web, span] : in_order) {
      const bool is_inside = own.begin <= span.begin && span.end <= own.end;
      if (is_inside || span.end < own.begin || own.end < span.begin) continue;
      span.include(own.begin);
      span.include(own.end);
    }
  }
  std::ranges::stable_sort(in_order, {}, [](const auto& entry) { return entry.second.begin; });
  std::vector<size_t> ends;
  for (const auto& [web, span] : in_order) {
    auto free = std::ranges::min_element(ends);
    if (ends.size() < kMostInFrame && (ends.empty() || *free >= span.begin))
      free = ends.insert(ends.end(), 0);
    *free = std::max(*free, span.end);
    slots.by_web[web] = free - ends.begin();
  }
  slots.frame_bytes = 8 * ends.size();
  return slots;
}

}  // namespace ptxprobe::injector
