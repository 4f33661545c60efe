#include "injector/rewrite/step_runner.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace ptxprobe::injector {

using namespace ptxparse;
using Kind = Port::Kind;

namespace {

/// Saved inputs hold registers while their step waits.
constexpr size_t kMaxBatchWeight = 16;

size_t weight_of(const Snippet& snippet) {
  size_t weight = 0;
  for (const Port& port : snippet.ports) {
    if (port.kind == Kind::Guard) weight += 3;  // A thread has only seven predicates.
    if (port.kind != Kind::Guard && port.is_from_site()) ++weight;
  }
  return weight;
}

uint32_t homes_of(const Step& step) {
  uint32_t lanes = 0;
  for (const Target& target : step.targets) lanes |= 1U << target.lane;
  return lanes;
}

}  // namespace

const std::shared_ptr<SiteInputs>& StepRunner::inputs_of(const CompiledStep& step) {
  const Site& site = step.step.site;
  std::shared_ptr<SiteInputs>& inputs = inputs_[{site.id, site.point}];
  if (!inputs) inputs = std::make_shared<SiteInputs>(context_, site);
  return inputs;
}

void StepRunner::save(Steps steps, bool results) {
  // What times the instruction comes first, so that it times nothing else.
  for (const bool timers : {true, false}) {
    for (const CompiledStep& step : steps) {
      SiteInputs& inputs = *inputs_of(step);
      for (const Port& port : step.snippet.ports) {
        const bool is_timer = port.kind == Kind::Latency || port.kind == Kind::Elapsed;
        if (!results) inputs.prepare(port);
        if (is_timer == timers && inputs.is_result(port) == results) inputs.save(port);
      }
    }
  }
}

void StepRunner::begin(Steps steps, size_t statement) {
  save(steps, false);
  for (const CompiledStep& step : steps) schedule(step, statement);
  run_pending(statement);
}

void StepRunner::start_timers(Steps steps) {
  for (const CompiledStep& step : steps) {
    for (const Port& port : step.snippet.ports) inputs_of(step)->start_timer(port);
  }
}

void StepRunner::end(Steps steps) {
  save(steps, true);
  inputs_.clear();
}

void StepRunner::schedule(const CompiledStep& step, size_t statement) {
  const std::shared_ptr<SiteInputs>& inputs = inputs_of(step);
  size_t gap = statement;
  for (const Port& port : step.snippet.ports) {
    if (inputs->is_result(port)) gap = std::max(gap, statement + 1);
    // It must not overtake a step that uses the same variable.
    if (port.kind == Kind::Variable) gap = std::max(gap, last_uses_[port.index]);
  }
  gap = placement_.sink(gap, step.snippet.is_disruptive);
  for (const Port& port : step.snippet.ports) {
    if (port.kind == Kind::Variable) last_uses_[port.index] = gap;
  }
  if (step.can_wait && step.snippet.is_disruptive) {
    if (gap > batch_.latest) close_batch();
    if (batch_.steps.empty()) batch_.latest = placement_.latest(statement, gap);
    batch_.steps.push_back({&step, inputs});
    batch_.earliest = std::max(batch_.earliest, gap);
    batch_.weight += weight_of(step.snippet);
    if (batch_.weight >= kMaxBatchWeight) {
      batch_.latest = batch_.earliest;
      close_batch();
    }
    return;
  }
  if (step.step.action.emits) {  // Nor may its events overtake others.
    batch_.latest = std::clamp(gap, batch_.earliest, batch_.latest);
    close_batch();
  }
  pending_.emplace(gap, Pending{&step, inputs});
}

void StepRunner::close_batch() {
  for (Pending& step : batch_.steps) pending_.emplace(batch_.latest, std::move(step));
  batch_ = {};
}

void StepRunner::run_pending(size_t gap) {
  if (batch_.latest <= gap) close_batch();
  const auto end = pending_.upper_bound(gap);
  if (end == pending_.begin()) return;
  const bool is_disruptive = std::any_of(pending_.begin(), end, [](const auto& entry) {
    return entry.second.step->snippet.is_disruptive;
  });
  BodyBuilder& out = context_.out;
  Temporaries temporaries(out);
  std::optional<Operand> carry;
  if (is_disruptive && gap < context_.view.function.body.size() &&
      context_.view.liveness().carry_live_before(gap)) {
    carry = temporaries.take("b32");
    out.add("addc.u32", {*carry, integer(0), integer(0)});
  }
  std::vector<Pending> due;
  for (auto entry = pending_.begin(); entry != end; entry = pending_.erase(entry)) {
    due.push_back(std::move(entry->second));
  }
  run_together(std::move(due));
  if (carry) out.add("add.cc.u32", {*carry, *carry, integer(UINT32_MAX)});
}

bool StepRunner::has_pending_event() const {
  const auto emits = [](const Pending& pending) { return pending.step->step.action.emits; };
  return std::ranges::any_of(std::views::values(pending_), emits) ||
         std::ranges::any_of(batch_.steps, emits);
}

void StepRunner::run_in_place(Steps steps) {
  save(steps, false);
  std::vector<Pending> due;
  due.reserve(steps.size());
  for (const CompiledStep& step : steps) due.push_back({&step, inputs_of(step)});
  run_together(std::move(due));
  inputs_.clear();
}

void StepRunner::run_at_end(Steps steps) {
  const KernelCode& code = context_.code;
  Temporaries temporaries(context_.out);
  if (code.warp_end != nullptr) {
    Operand is_last = temporaries.take("pred");
    for (const CompiledStep& step : steps) {
      if (step.step.site.point != probes::AttachPoint::WarpExit) continue;
      inputs_of(step)->provide({Kind::Guard}, is_last);
    }
    context_.out.inline_snippet(*code.warp_end, [&](const Port& port) {
      return port.kind == Kind::Guard ? is_last : bind_common(port);
    });
  }
  run_in_place(steps);
  flush_accumulators();
}

void StepRunner::flush_accumulators() {
  const KernelCode& code = context_.code;
  for (uint32_t i = 0; i < code.flushes.size(); ++i) {
    const Accumulator& accumulator = code.plan.accumulators[i];
    const auto bind = [&](const Port& port) {
      if (port.kind == Kind::Accumulator) return code.state.register_of({port.kind, i});
      return port.kind == Kind::Cell ? integer(accumulator.cell) : bind_common(port);
    };
    for (const auto& owner : accumulator.lanes) {
      context_.out.inline_snippet(*code.thinning, [&](const Port& port) {
        if (port.kind == Kind::Threshold) return threshold(owner.first);
        return port.kind == Kind::Homes ? integer(owner.second) : bind(port);
      });
    }
    context_.out.inline_snippet(*code.flushes[i], bind);
  }
}

void StepRunner::run_common(const Snippet& snippet) {
  context_.out.inline_snippet(snippet, [&](const Port& port) { return bind_common(port); });
}

void StepRunner::run_together(std::vector<Pending> steps) {
  std::vector<Pending> gated;
  size_t words = 0;
  for (Pending& pending : steps) {
    const CompiledStep& step = *pending.step;
    if (step.gate == nullptr) {
      if (!step.can_wait) run_gated(std::exchange(gated, {}));
      run(pending);
      continue;
    }
    const size_t own_words = std::max<size_t>(step.step.action.words.size(), 1);
    if (!gated.empty() && (step.is_dense || gated.front().step->is_dense)) {
      const CompiledStep& first = *gated.front().step;
      if (step.is_dense != first.is_dense || step.step.probe != first.step.probe ||
          words + own_words > kMaxDenseWords) {
        run_gated(std::exchange(gated, {}));
      }
    }
    words = own_words + (gated.empty() ? 0 : words);
    gated.push_back(std::move(pending));
  }
  run_gated(gated);
}

void StepRunner::run_gated(std::span<const Pending> steps) {
  if (steps.empty()) return;
  BodyBuilder& out = context_.out;
  const std::string after = out.fresh_label();
  {
    Temporaries temporaries(out);
    const Operand gate = temporaries.take("pred");
    steps.front().step->is_dense ? try_in_line(steps, gate) : test(steps, gate);
    out.add(guarded(gate.name, make_instruction("bra", {name(after)}), true));
  }
  ColdCalls cold;
  for (const Pending& pending : steps) {
    cold.starts.push_back(out.position());
    run(pending);
  }
  cold.end = out.position();
  out.add(make_label(after));
  const auto emits = [](const Pending& pending) { return pending.step->step.action.emits; };
  if (std::ranges::any_of(steps, emits)) cold_calls_.push_back(std::move(cold));
}

void StepRunner::test(std::span<const Pending> steps, const Operand& gate) {
  BodyBuilder& out = context_.out;
  out.add("mov.pred", {gate, integer(0)});
  std::set<uint32_t> sampled;  // One draw serves them all.
  for (const Pending& pending : steps) {
    const Step& step = pending.step->step;
    if (step.action.sampling == Sampling::First) {
      if (sampled.empty()) run_common(*context_.code.draw);
      if (!sampled.insert(step.probe).second) continue;
    }
    run({&pending, 1}, *pending.step->gate, gate);
  }
  Temporaries temporaries(out);
  const Operand mask = temporaries.take("b32");
  out.add("activemask.b32", {mask});
  out.add("vote.sync.any.pred", {gate, gate, mask});
}

void StepRunner::try_in_line(std::span<const Pending> steps, const Operand& gate) {
  std::vector<const Action*> actions;
  actions.reserve(steps.size());
  for (const Pending& pending : steps) actions.push_back(&pending.step->step.action);
  run(steps, context_.code.compiler.records(actions), gate);
}

void StepRunner::run(std::span<const Pending> steps, const Snippet& snippet, const Operand& gate) {
  const abi::CellCounts& cells = context_.code.plan.table.cells;
  if (const Action& action = steps.front().step->step.action; action.emits) {
    request_bytes_ = std::max(request_bytes_, sizeof(abi::EmitRequest) + 8 * action.words.size());
  }
  context_.out.inline_snippet(snippet, [&](Port port) {
    const Pending& pending = steps[std::exchange(port.step, 0)];
    const Step& step = pending.step->step;
    switch (port.kind) {
      case Kind::Gate: return gate;
      case Kind::Accumulator:
        return context_.code.state.register_of({port.kind, step.targets[port.index].accumulator});
      case Kind::Cell: return integer(step.targets[port.index].cell);
      case Kind::Home: return integer(step.targets[port.index].lane);
      case Kind::Homes: return integer(homes_of(step));
      case Kind::EventCell: return integer(step.event_cell);
      case Kind::OverflowCell: return integer(step.overflow_cell);
      case Kind::Emitter: return integer(step.emitter);
      case Kind::Probe: return integer(step.probe);
      case Kind::Threshold: return threshold(step.probe);
      case Kind::Group: return integer(step.group);
      case Kind::TableOffset:
        return integer(cells.slots_offset() + uint64_t{step.first_slot} * cells.slot_cells * 8);
      default: break;
    }
    const std::optional<Operand> saved = pending.inputs->find(port);
    return saved ? *saved : bind_common(port);
  });
}

Operand StepRunner::threshold(uint32_t probe) const {
  return context_.code.state.register_of(context_.code.threshold_of(probe));
}

Operand StepRunner::bind_common(const Port& port) const {
  const abi::CellCounts& cells = context_.code.plan.table.cells;
  switch (port.kind) {
    case Kind::Request: return name(context_.out.fresh_name("request"));
    case Kind::ShardBytes: return integer(cells.shard_bytes());
    case Kind::SlotBytes: return integer(int64_t{cells.slot_cells} * 8);
    case Kind::ScratchOffset: return integer(cells.scratch_offset());
    default: return context_.code.state.register_of(port);
  }
}

std::string StepRunner::declare_request() const {
  std::string request = context_.out.fresh_name("request");
  if (request_bytes_ != 0) {
    context_.out.declare(make_bytes(Space::kLocal, request, request_bytes_, 8));
  }
  return request;
}

}  // namespace ptxprobe::injector
