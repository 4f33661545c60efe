#include "injector/rewrite/step_writer.h"

#include <algorithm>
#include <map>
#include <utility>

#include "injector/rewrite/flush.h"
#include "injector/rewrite/unusual_steps.h"
#include "runtime/abi/bundle.h"

namespace ptxprobe::injector {

using namespace ptxparse;

namespace {

uint32_t request_bytes(std::span<const CompiledStep> steps) {
  size_t bytes = 0;
  for (const CompiledStep& step : steps) {
    const Action& action = step.action;
    const size_t words = action.writes_inline ? abi::kMaxBundleWords : action.words.size();
    if (action.emits) bytes = std::max(bytes, sizeof(abi::EmitRequest) + 8 * words);
  }
  return bytes;
}

}  // namespace

StepWriter::StepWriter(const FunctionContext& context, size_t function)
    : context_(context),
      rejoins_lanes_(context.code.sites.is_lifted() &&
                     has_instruction(context.view.function,
                                     [](const Instruction& instruction) {
                                       return instruction.has("bulk") ||
                                              instruction.opcode == "mbarrier";
                                     })),
      code_{[this](const ReadyStep& ready, const SnippetArg& arg) { return bind(ready, arg); },
            [this](const CompiledStep& step, const BodyBuilder::Binder& binder) {
              write(step, step.snippet, binder);
            }},
      request_bytes_(request_bytes(context.code.by_function[function])) {}

void StepWriter::enter_kernel() {
  if (context_.code.hashes_at_entry) hash_warp();
  if (context_.code.seed != nullptr) run_common(*context_.code.seed);
}

void StepWriter::write_lent_key() {
  const KernelCode& kernel = context_.code;
  if (kernel.lent_key == nullptr) return;
  context_.out.inline_snippet(*kernel.lent_key, [&](const SnippetArg& arg) {
    return arg.kind == ArgKind::Group ? integer(kernel.sharded_group) : bind_common(arg);
  });
}

void StepWriter::hash_warp() {
  const KernelCode& kernel = context_.code;
  run_common(*kernel.warp_number);
  stripes_.keep_cells(false);
  CodeWriter code(context_.out);
  Operand thresholds = integer(UINT32_MAX);
  for (const uint32_t probe : kernel.plan.table.probes) {
    if (kernel.state.has(kernel.threshold_of(probe)))
      thresholds = code.b32("and.b32", {kernel.threshold(probe), thresholds});
  }
  code.only_if(code.test("setp.ne.u32", {thresholds, integer(UINT32_MAX)}), [&] {
    run_common(*kernel.warp_hash);
    stripes_.keep_cells(true);
  });
}

void StepWriter::flush() {
  if (context_.code.warp_hash != nullptr && !context_.code.hashes_at_entry) hash_warp();
  flush_accumulators(context_, [&](const SnippetArg& arg) { return bind_common(arg); });
  stripes_.flush();
}

void StepWriter::run_together(std::vector<ReadyStep> steps) {
  const auto may_split = [](const ReadyStep& ready) {
    return ready.step->gate != nullptr || ready.step->is_disruptive();
  };
  if (!rejoins_lanes_ || std::ranges::none_of(steps, may_split))
    return run_in_order(std::move(steps));
  Temporaries temporaries(context_.out);
  const Operand lanes = temporaries.take("b32");
  context_.out.add("activemask.b32", {lanes});
  run_in_order(std::move(steps));
  context_.out.add("bar.warp.sync", {lanes});
}

void StepWriter::write_notes(std::vector<ReadyStep>& steps) {
  for (const ReadyStep& ready : steps) {
    if (!ready.writes_note) continue;
    CodeWriter code(context_.out);
    const Operand has_fired = code.test("mov.pred", {integer(0)});
    run(ready, *ready.step->gate, has_fired);
    notes_.write(ready, has_fired);
  }
  std::erase_if(steps, [](const ReadyStep& ready) { return ready.writes_note; });
}

void StepWriter::run_passes(std::vector<ReadyStep>& steps) {
  std::map<std::pair<uint32_t, uint32_t>, std::vector<ReadyStep>> by_stripe;
  std::vector<ReadyStep> others;
  for (ReadyStep& ready : steps) {
    const std::optional<PassCounter>& pass = ready.step->step.pass;
    if (!pass) {
      others.push_back(std::move(ready));
    } else if (is_usual_case(pass->passes)) {
      by_stripe[{pass->stripes, pass->stripe()}].push_back(std::move(ready));
    } else if (pass->ends_run) {
      stripes_.end_run(*pass);
    }
  }
  for (const auto& entry : by_stripe) {
    stripes_.count_usual(entry.second, [&](const Operand& bits) {
      run_unusual_steps(context_, entry.second, bits, code_);
    });
  }
  steps = std::move(others);
}

void StepWriter::run_looped(std::vector<ReadyStep>& steps) {
  const auto looped = std::ranges::stable_partition(steps, [](const ReadyStep& ready) {
    return !ready.step->is_looped || ready.step->gate != nullptr;
  });
  for (const StepGroup& group : group_alike(looped, code_, &CompiledStep::is_looped, false))
    run_in_turn(context_.out, group, code_);
  steps.erase(looped.begin(), looped.end());
}

void StepWriter::run_in_order(std::vector<ReadyStep> steps) {
  write_notes(steps);
  CodeWriter noted_inputs(context_.out);
  for (const ReadyStep& ready : steps) {
    if (ready.note) FiringNotes::prepare(ready, noted_inputs);
  }
  run_passes(steps);
  run_looped(steps);
  // At most one of these holds steps, so that records stay in order.
  std::vector<ReadyStep> gated;
  Bundle bundle;
  const auto write_waiting = [&] {
    run_gated(std::exchange(gated, {}));
    write_bundle(std::exchange(bundle, {}));
  };
  for (const ReadyStep& ready : steps) {
    const CompiledStep& step = *ready.step;
    if (step.gate == nullptr) {
      if (!step.action.can_wait) write_waiting();
      run(ready, step.snippet);
    } else if (step.action.updates_after_record()) {
      write_waiting();
      CodeWriter code(context_.out);
      const Operand has_failed = code.fresh("pred");
      const Bundle alone(ready);
      run(alone, context_.code.compiler.bundle(alone.actions()), has_failed);
      run(ready, step.snippet, has_failed);
    } else if (!step.action.writes_inline) {
      write_bundle(std::exchange(bundle, {}));
      gated.push_back(ready);
    } else if (!bundle.try_add(ready)) {
      write_waiting();
      bundle = Bundle(ready);
    }
  }
  write_waiting();
}

void StepWriter::write_bundle(const Bundle& bundle) {
  if (bundle.actions().empty()) return;
  ProbeCompiler& compiler = context_.code.compiler;
  const Snippet& call = compiler.bundle_call(bundle.actions());
  if (bundle.step(0).step->is_called) return run(bundle, call);
  BodyBuilder& out = context_.out;
  CodeWriter code(out);
  const Operand has_failed = code.fresh("pred");
  run(bundle, compiler.bundle(bundle.actions()), has_failed);
  code.only_if(has_failed, [&] {
    const size_t start = out.position();
    run(bundle, call);
    cold_calls_.push_back({{start}, out.position()});
  });
}

void StepWriter::run_gated(std::span<const ReadyStep> steps) {
  if (steps.empty()) return;
  BodyBuilder& out = context_.out;
  CodeWriter code(out);
  const Operand gate = code.fresh("pred");
  test_gate(steps, gate);
  code.if_any(gate, [&] {
    ColdCalls cold;
    for (const StepGroup& group : group_alike(steps, code_, &CompiledStep::is_looped, true)) {
      cold.starts.push_back(out.position());
      for (const ReadyStep* ready : group) {
        if (ready->note) notes_.read(*ready);
      }
      run_in_turn(out, group, code_);
    }
    cold.end = out.position();
    const auto emits = [](const ReadyStep& ready) { return ready.step->action.emits; };
    if (std::ranges::any_of(steps, emits)) cold_calls_.push_back(std::move(cold));
  });
}

void StepWriter::test_gate(std::span<const ReadyStep> steps, const Operand& gate) {
  context_.out.add("mov.pred", {gate, integer(0)});
  bool has_drawn = false;                                // One draw serves them all.
  std::set<std::pair<const Snippet*, uint32_t>> tested;  // With their probes.
  notes_.test(steps, gate);
  for (const ReadyStep& ready : steps) {
    if (ready.note) continue;
    const Step& step = ready.step->step;
    if (step.action.sampling == Sampling::BeforeTrigger && !std::exchange(has_drawn, true))
      run_common(*context_.code.draw);
    const bool reads_site = std::ranges::any_of(ready.step->gate->args, &SnippetArg::is_from_site);
    if (!reads_site && !tested.emplace(ready.step->gate, step.probe).second) continue;
    run(ready, *ready.step->gate, gate);
  }
}

Operand StepWriter::bind(const ReadyStep& ready, const SnippetArg& arg, const Operand& gate) const {
  const abi::CellCounts& cells = context_.code.plan.table.cells;
  const Step& step = ready.step->step;
  switch (arg.kind) {
    case ArgKind::Gate: return gate;
    case ArgKind::Accumulator:
    case ArgKind::BitFields:
      return context_.code.state.register_of({arg.kind, step.targets[arg.index].accumulator});
    case ArgKind::Cell: return integer(step.targets[arg.index].cell);
    case ArgKind::CounterLane: return integer(step.targets[arg.index].lane);
    case ArgKind::CounterLanes: {
      uint32_t lanes = 0;
      for (const CellRef& target : step.targets) lanes |= 1U << target.lane;
      return integer(lanes);
    }
    case ArgKind::FieldUnit: {
      const CellRef& target = step.targets[0];
      const uint32_t bits = context_.code.plan.accumulators[target.accumulator].field_bits;
      return integer(1U << (target.lane * bits));
    }
    case ArgKind::EventCell: return integer(step.event_cell);
    case ArgKind::OverflowCell: return integer(step.overflow_cell);
    case ArgKind::Emitter: return integer(step.emitter);
    case ArgKind::Probe: return integer(step.probe);
    case ArgKind::Threshold: return context_.code.threshold(step.probe);
    case ArgKind::Group: return integer(step.group);
    case ArgKind::TableOffset:
      return integer(cells.slots_offset() + uint64_t{step.first_slot} * cells.slot_cells * 8);
    default: break;
  }
  return arg.is_from_site() ? ready.inputs->at(arg) : bind_common(arg);
}

void StepWriter::run(const ReadyStep& ready, const Snippet& snippet, const Operand& gate) {
  write(*ready.step, snippet, [&](const SnippetArg& arg) { return bind(ready, arg, gate); });
}

void StepWriter::run(const Bundle& bundle, const Snippet& snippet, const Operand& gate) {
  context_.out.inline_snippet(snippet, [&](SnippetArg arg) {
    const size_t index = std::exchange(arg.step, 0);
    if (arg.kind == ArgKind::Shift) return integer(bundle.actions()[index].shift);
    return bind(bundle.step(index), arg, gate);
  });
}

void StepWriter::write(const CompiledStep& step, const Snippet& snippet,
                       const BodyBuilder::Binder& binder) {
  if (step.is_called && &snippet != step.gate) return outliner_.call(snippet, binder);
  context_.out.inline_snippet(snippet, binder);
}

Operand StepWriter::bind_common(const SnippetArg& arg) const {
  const abi::CellCounts& cells = context_.code.plan.table.cells;
  switch (arg.kind) {
    case ArgKind::Request: return name(context_.out.fresh_name("request"));
    case ArgKind::LentShards: return context_.code.state.register_of(context_.code.lent_shards());
    case ArgKind::ShardBytes: return integer(cells.shard_bytes());
    case ArgKind::ShardMask: return integer(cells.shards - 1);
    case ArgKind::SlotBytes: return integer(int64_t{cells.slot_cells} * 8);
    case ArgKind::ScratchOffset: return integer(cells.scratch_offset());
    default: return context_.code.state.register_of(arg);
  }
}

void StepWriter::finish(Function& function, const std::set<std::string>& products) {
  BodyBuilder& out = context_.out;
  const std::string request = out.fresh_name("request");
  if (request_bytes_ != 0) out.declare(make_bytes(Space::kLocal, request, notes_.end(), 16));
  const size_t statements = out.position();
  function.body = out.finish();
  if (!function.is_kernel || cold_calls_.empty()) return;
  save_around(function, cold_calls_, function.body.size() - statements, request, products);
}

}  // namespace ptxprobe::injector
