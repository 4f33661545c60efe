#include "injector/rewrite/step_runner.h"

#include <algorithm>
#include <ranges>

namespace ptxprobe::injector {

using namespace ptxparse;

namespace {

/// Saved inputs hold registers while their step waits.
constexpr size_t kMaxBatchWeight = 16;

size_t weight_of(const Snippet& snippet) {
  size_t weight = 0;
  for (const SnippetArg& arg : snippet.args) {
    if (arg.kind == ArgKind::Guard) weight += 3;  // A thread has only seven predicates.
    if (arg.kind != ArgKind::Guard && arg.is_from_site()) ++weight;
  }
  return weight;
}

}  // namespace

const std::shared_ptr<SiteInputs>& StepRunner::inputs_of(const CompiledStep& step) {
  const CodeSite& site = step.site;
  std::shared_ptr<SiteInputs>& inputs = inputs_[{site.id, site.point}];
  if (!inputs) inputs = std::make_shared<SiteInputs>(context_, site);
  return inputs;
}

void StepRunner::save(Steps steps, bool results) {
  // What times the instruction comes first, so that it times nothing else.
  for (const bool timers : {true, false}) {
    for (const CompiledStep& step : steps) {
      SiteInputs& inputs = *inputs_of(step);
      for (const SnippetArg& arg : step.snippet.args) {
        const bool is_timer = arg.kind == ArgKind::Latency || arg.kind == ArgKind::Elapsed;
        if (!results) inputs.prepare(arg);
        if (is_timer == timers && inputs.is_result(arg) == results) inputs.save(arg);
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
    for (const SnippetArg& arg : step.snippet.args) inputs_of(step)->start_timer(arg);
  }
}

void StepRunner::end(Steps steps) {
  save(steps, true);
  inputs_.clear();
}

void StepRunner::schedule(const CompiledStep& step, size_t statement) {
  const std::shared_ptr<SiteInputs>& inputs = inputs_of(step);
  size_t point = statement;
  for (const SnippetArg& arg : step.snippet.args) {
    if (inputs->is_result(arg)) point = std::max(point, statement + 1);
    // It must not overtake a step that uses the same variable.
    if (arg.kind == ArgKind::Variable) point = std::max(point, last_uses_[arg.index]);
  }
  point = placement_.sink(point, step.snippet.is_disruptive);
  for (const SnippetArg& arg : step.snippet.args) {
    if (arg.kind == ArgKind::Variable) last_uses_[arg.index] = point;
  }
  if (step.action.can_wait && step.snippet.is_disruptive) {
    const size_t latest = placement_.latest(statement, point);
    if (point > batch_.latest || latest < batch_.earliest) close_batch();
    batch_.latest = batch_.steps.empty() ? latest : std::min(batch_.latest, latest);
    batch_.steps.push_back({&step, inputs});
    batch_.earliest = std::max(batch_.earliest, point);
    batch_.weight += weight_of(step.snippet);
    if (batch_.weight >= kMaxBatchWeight) {
      batch_.latest = batch_.earliest;
      close_batch();
    }
    return;
  }
  if (step.action.emits) {  // Nor may its events overtake others.
    batch_.latest = std::clamp(point, batch_.earliest, batch_.latest);
    close_batch();
  }
  pending_.emplace(point, ReadyStep{&step, inputs});
}

void StepRunner::close_batch() {
  for (ReadyStep& step : batch_.steps) pending_.emplace(batch_.latest, std::move(step));
  batch_ = {};
}

void StepRunner::run_pending(size_t point) {
  if (batch_.latest <= point) close_batch();
  const auto end = pending_.upper_bound(point);
  if (end == pending_.begin()) return;
  const bool is_disruptive = std::any_of(pending_.begin(), end, [](const auto& entry) {
    return entry.second.step->snippet.is_disruptive;
  });
  BodyBuilder& out = context_.out;
  Temporaries temporaries(out);
  std::optional<Operand> carry;
  if (is_disruptive && point < context_.view.function.body.size() &&
      context_.view.liveness().carry_live_before(point)) {
    carry = temporaries.take("b32");
    out.add("addc.u32", {*carry, integer(0), integer(0)});
  }
  std::vector<ReadyStep> due;
  for (auto entry = pending_.begin(); entry != end; entry = pending_.erase(entry)) {
    points_[&entry->second.step->step] = point;
    due.push_back(std::move(entry->second));
  }
  writer_.run_together(std::move(due));
  if (carry) out.add("add.cc.u32", {*carry, *carry, integer(UINT32_MAX)});
}

bool StepRunner::has_pending_event() const {
  const auto emits = [](const ReadyStep& pending) { return pending.step->action.emits; };
  return std::ranges::any_of(std::views::values(pending_), emits) ||
         std::ranges::any_of(batch_.steps, emits);
}

void StepRunner::run_in_place(Steps steps) {
  save(steps, false);
  std::vector<ReadyStep> due;
  due.reserve(steps.size());
  for (const CompiledStep& step : steps) due.push_back({&step, inputs_of(step)});
  writer_.run_together(std::move(due));
  inputs_.clear();
}

void StepRunner::run_at_end(Steps steps) {
  const KernelCode& code = context_.code;
  Temporaries temporaries(context_.out);
  if (code.warp_end != nullptr) {
    Operand is_last = temporaries.take("pred");
    for (const CompiledStep& step : steps) {
      if (step.site.point != probes::AttachPoint::WarpExit) continue;
      inputs_of(step)->provide({ArgKind::Guard}, is_last);
    }
    context_.out.inline_snippet(*code.warp_end, [&](const SnippetArg& arg) {
      return arg.kind == ArgKind::Guard ? is_last : writer_.bind_common(arg);
    });
  }
  run_in_place(steps);
  writer_.flush_accumulators();
}

}  // namespace ptxprobe::injector
