// Inserts the probes into one function.
//
//   @%p ld.global.f32 %f1, [%rd1+8];      mov.pred guard, %p;
//                                    =>   add.s64 address, %rd1, 8;
//                                         @%p ld.global.f32 %f1, [%rd1+8];
//                                         mov.b32 value, %f1;
//   add.f32 %f2, %f1, %product;           add.f32 %f2, %f1, %product;
//                                         <the probe's snippet, sunk past the add>
//
//   @%p ret;                         =>   @!%p bra skip;  <exit probes>  <flush>  ret;  skip:
#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <iterator>
#include <ranges>
#include <utility>

#include "injector/analysis/placement.h"
#include "injector/checks/check_code.h"
#include "injector/rewrite/step_writer.h"
#include "injector/rewrite/thread_ends.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Bounds the local memory that the notes of a batch take.
constexpr size_t kMaxNotedBytes = 512;

size_t weight_of(const Snippet& snippet) {
  size_t weight = 0;
  for (const SnippetArg& arg : snippet.args) {
    if (arg.kind == ArgKind::Guard) weight += kGuardWeight;
    if (arg.kind != ArgKind::Guard && arg.is_from_site()) ++weight;
  }
  return weight;
}

using When = KernelCode::When;

/// Saves each step's inputs at its site, and defers its code to the next point that is safe.
class StepScheduler {
 public:
  using Steps = std::span<const CompiledStep>;

  StepScheduler(const FunctionContext& context, const Placement& placement, StepWriter& writer,
                StepPoints& points)
      : context_(context), placement_(placement), writer_(writer), points_(points) {}

  /// Call these three for a statement's steps: before it, immediately before it, and after it.
  void begin(Steps steps, size_t statement) {
    save(steps, false);
    for (const CompiledStep& step : steps) schedule(step, statement);
    run_pending(statement);
  }

  void start_timers(Steps steps) {
    for (const CompiledStep& step : steps) {
      for (const SnippetArg& arg : step.inputs()) inputs_of(step)->start_timer(arg);
    }
  }

  void end(Steps steps) {
    save(steps, true);
    inputs_.clear();
  }

  /// Runs the steps that have sunk as far as the point.
  void run_pending(size_t point) {
    if (batch_.latest <= point) close_batch();
    const auto end = pending_.upper_bound(point);
    if (end == pending_.begin()) return;
    const bool is_disruptive = std::any_of(pending_.begin(), end, [](const auto& entry) {
      return entry.second.step->is_disruptive();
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

  bool has_pending() const { return !pending_.empty() || !batch_.steps.empty(); }
  bool has_pending_event() const {
    const auto emits = [](const ReadyStep& pending) { return pending.step->action.emits; };
    return std::ranges::any_of(std::views::values(pending_), emits) ||
           std::ranges::any_of(batch_.steps, emits);
  }

  /// Runs steps that need no result, here and now.
  void run_in_place(Steps steps) {
    save(steps, false);
    std::vector<ReadyStep> due;
    due.reserve(steps.size());
    for (const CompiledStep& step : steps) due.push_back({&step, inputs_of(step)});
    writer_.run_together(std::move(due));
    inputs_.clear();
  }

  /// The same where a thread ends.
  void run_at_end(Steps steps) {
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
  }

 private:
  const std::shared_ptr<SiteInputs>& inputs_of(const CompiledStep& step) {
    const CodeSite& site = step.site;
    std::shared_ptr<SiteInputs>& inputs = inputs_[{site.id, site.point}];
    if (!inputs) inputs = std::make_shared<SiteInputs>(context_, site);
    return inputs;
  }

  void save(Steps steps, bool results) {
    // Stop the timers first, so that they do not time the other saves.
    for (const bool timers : {true, false}) {
      for (const CompiledStep& step : steps) {
        SiteInputs& inputs = *inputs_of(step);
        for (const SnippetArg& arg : step.inputs()) {
          const bool is_timer = arg.kind == ArgKind::Latency || arg.kind == ArgKind::Elapsed;
          if (!results) inputs.prepare(arg);
          if (is_timer == timers && inputs.is_result(arg) == results) inputs.save(arg);
        }
      }
    }
  }

  void schedule(const CompiledStep& step, size_t statement) {
    if (step.step.pass) writer_.stripes().note_condition(step.step);
    const std::shared_ptr<SiteInputs>& inputs = inputs_of(step);
    size_t point = statement;
    for (const SnippetArg& arg : step.inputs()) {
      if (inputs->is_result(arg)) point = std::max(point, statement + 1);
      // It must not overtake a step that uses the same variable.
      if (arg.kind == ArgKind::Variable) point = std::max(point, last_uses_[arg.index]);
    }
    point = placement_.sink(point, step.is_disruptive());
    for (const SnippetArg& arg : step.inputs()) {
      if (arg.kind == ArgKind::Variable) last_uses_[arg.index] = point;
    }
    if (step.action.can_wait && step.is_disruptive()) {
      const size_t latest = placement_.latest(
          statement, point, step.action.is_noted && step.action.level == probes::Level::Lane);
      if (point > batch_.latest || latest < batch_.earliest) close_batch();
      batch_.latest = batch_.steps.empty() ? latest : std::min(batch_.latest, latest);
      step.action.is_noted ? add_noted(step, point) : add_to_batch(step);
      batch_.earliest = std::max(batch_.earliest, point);
      if (batch_.weight >= kMaxBatchWeight || batch_.noted_bytes >= kMaxNotedBytes) {
        batch_.latest = batch_.earliest;
        close_batch();
      }
      return;
    }
    if (step.action.emits) {  // Events must stay in order too.
      batch_.latest = std::clamp(point, batch_.earliest, batch_.latest);
      close_batch();
    }
    pending_.emplace(point, ReadyStep{&step, inputs});
  }

  void add_to_batch(const CompiledStep& step) {
    const std::shared_ptr<SiteInputs>& inputs = inputs_of(step);
    // Each batch has a loop of its own, so for those it pays not to weigh an input twice.
    if (!step.is_looped || batch_.steps.empty() || batch_.steps.back().inputs != inputs)
      batch_.weight += weight_of(step.snippet);
    batch_.steps.push_back({&step, inputs});
  }

  void add_noted(const CompiledStep& step, size_t point) {
    const auto note = std::make_shared<FiringNote>();
    pending_.emplace(point, ReadyStep{&step, inputs_of(step), note, true});
    batch_.steps.push_back({&step, std::make_shared<SiteInputs>(context_, step.site), note});
    batch_.noted_bytes += std::max(note_bytes(step), 8U);
  }

  void close_batch() {
    for (ReadyStep& step : batch_.steps) pending_.emplace(batch_.latest, std::move(step));
    batch_ = {};
  }

  const FunctionContext& context_;
  const Placement& placement_;
  StepWriter& writer_;
  StepPoints& points_;
  /// Of the current statement, by site and attach point.
  std::map<std::pair<uint32_t, probes::AttachPoint>, std::shared_ptr<SiteInputs>> inputs_;
  std::multimap<size_t, ReadyStep> pending_;  ///< By point.
  /// Steps that are deferred to run together, at one point from `earliest` to `latest`.
  struct Batch {
    std::vector<ReadyStep> steps;
    size_t earliest = 0;
    size_t latest = 0;
    size_t weight = 0;  ///< Of their inputs.
    size_t noted_bytes = 0;
  } batch_;
  std::map<uint32_t, size_t> last_uses_;  ///< The point of the latest step to use each variable.
};

class Instrumenter {
 public:
  Instrumenter(Function& function, size_t index, const KernelCode& code, const Fusion& fusion,
               StepPoints& points, std::vector<std::string>& warnings)
      : function_(function),
        index_(index),
        code_(code),
        view_(code.sites.slice().functions[index]),
        fusion_(fusion),
        reads_clocks_(std::ranges::any_of(code.by_function[index], &CompiledStep::times_inside)),
        placement_(view_, fusion.pairs, code.plan.delivery == Delivery::Immediate),
        out_(code.sites.slice().fresh_stem),
        own_state_(code, index, out_),
        product_copies_(code, index, fusion, out_),
        steps_(context_, placement_, writer_, points),
        warnings_(warnings) {
    for (const auto& [at, callee] : view_.calls) {
      if (!code.needs_state.contains(callee)) continue;
      store_points_.insert(placement_.before_call(at));
      load_points_.insert(placement_.sink(at + 1, false));
    }
    for (const std::shared_ptr<const Check>& check : code.plan.checks)
      checks_.push_back(
          check->rewrite(check_code_.emplace_back(context_, index, fusion, checks_.size())));
  }

  std::vector<Function> run() {
    constexpr size_t kStatementsOfAStep = 16;  // In a kernel so large that memory matters.
    const size_t end = view_.function.body.size();
    out_.reserve(end + kStatementsOfAStep * code_.by_function[index_].size());
    // Unlike a vector, this frees the old body while the new one grows.
    std::deque<Statement> rest;
    std::ranges::move(std::exchange(function_.body, {}), std::back_inserter(rest));
    enter();
    for (size_t at = 0; at < end; ++at, rest.pop_front()) {
      start_point(at);
      rewrite(at, rest.front());
    }
    start_point(end);
    if (view_.cfg.blocks().back().falls_off_end) {
      steps_.run_in_place(steps_at(end));
      function_.is_kernel ? end_thread({end}, std::nullopt) : code_.state.store(out_);
    }

    if (function_.is_kernel) {
      function_.params.push_back(code_.state.context_parameter());
    } else {  // First, since the last parameter may be an unsized array.
      function_.params.insert(function_.params.begin(), code_.state.frame_parameter());
    }
    std::set<std::string> products;
    for (const size_t at : fusion_.product_writers) {
      for_each_write(*view_.instruction(at),
                     [&](const Operand& own) { products.insert(own.name); });
    }
    writer_.finish(function_, products);
    std::vector<Function> added;
    for (const auto& check : checks_) check->take_functions(added);
    if (!added.empty()) save_around_cold_functions(function_, out_.fresh_name(kColdFrame));
    std::ranges::move(writer_.take_functions(), std::back_inserter(added));
    return added;
  }

 private:
  StepScheduler::Steps steps_at(size_t statement, When when = When::AtStatement) const {
    return code_.steps(index_, statement, when);
  }

  void enter() {
    if (function_.is_kernel) {
      code_.state.enter_kernel(out_, function_, !store_points_.empty());
      writer_.enter_kernel();
    } else {
      code_.state.enter_callee(out_);
    }
    product_copies_.enter();
    steps_.run_in_place(steps_at(0, When::AtEntry));
    if (function_.is_kernel) writer_.write_lent_key();
    own_state_.enter();
    for (const auto& check : checks_) check->enter();
  }

  /// Adds the code that is due at the point, before any of its statement's own steps.
  void start_point(size_t point) {
    if (load_points_.contains(point)) code_.state.load(out_);
    steps_.run_pending(point);
    own_state_.reach(point);
    for (const auto& check : checks_) check->before(point);
  }

  void rewrite(size_t at, Statement& statement) {
    const StepScheduler::Steps steps = steps_at(at);
    steps_.begin(steps, at);
    if (store_points_.contains(at)) code_.state.store(out_);

    auto* instruction = std::get_if<Instruction>(&statement);
    if (instruction != nullptr) {
      if (const ThreadEnds::Path path = ends_.path_from(at); !path.empty()) {
        steps_.end(steps);
        return end_thread(path, instruction->guard);
      }
      if (is_return(*instruction) && !function_.is_kernel) code_.state.store(out_);
      if (is_call(*instruction)) prepare_call(*instruction, at);
      if (code_.plan.delivery == Delivery::Immediate) warn_of_late_event(*instruction);
    }
    product_copies_.before(at);
    steps_.start_timers(steps);
    if (std::ranges::none_of(checks_, [&](const auto& check) { return check->postpones(at); }))
      out_.add(std::move(statement));
    if (reads_clocks_) await_barrier(at);
    product_copies_.after(at);
    for (const auto& check : checks_) check->after(at);
    steps_.end(steps);
  }

  /// A warp keeps issuing past a barrier, clock reads too, up to an instruction with a side effect.
  /// An empty `pmevent` is one (14 cycles on an H100), but like a branch it would prevent a fusion.
  void await_barrier(size_t at) {
    const Instruction* barrier = view_.instruction(at);
    if (barrier == nullptr || !barrier->opcode.starts_with("bar") || barrier->has("warp") ||
        barrier->has("arrive")) {
      return;
    }
    const auto spans = [&](const Span& pair) { return pair.first < at && at < pair.last; };
    if (std::ranges::none_of(fusion_.pairs, spans)) return out_.add("pmevent.mask", {integer(0)});
    warnings_.push_back(fmt::format(
        "the wait at the barrier on PTX line {} may be timed as part of the code after it, because "
        "a multiply before it is fused with an add after it",
        barrier->position.line));
  }

  void warn_of_late_event(const Instruction& instruction) {
    const auto access = memory_access(instruction);
    if (!access || access->space == Space::kParam || !steps_.has_pending_event()) return;
    if (std::exchange(has_late_events_, true)) return;
    warnings_.push_back(fmt::format(
        "if the access on PTX line {} or one like it faults, --flight-recorder misses its event: "
        "the probe needs its result, or it lies inside a fused multiply-add or a wgmma group",
        instruction.position.line));
  }

  void prepare_call(Instruction& call, size_t at) {
    if (steps_.has_pending() && code_.sites.slice().exits_in_callee) {
      throw Refusal(abi::Outcome::UnsupportedPtx,
                    "a probed instruction lies among the arguments of a call that may not return",
                    call.position);
    }
    const auto callee = view_.calls.find(at);
    if (callee == view_.calls.end() || !code_.needs_state.contains(callee->second)) return;
    const std::optional<size_t> arguments = call_parts(call)->arguments_operand;
    if (!arguments) call.operands.push_back(list_of({}));
    std::vector<Operand>& list =
        call.operands[arguments.value_or(call.operands.size() - 1)].elements;
    list.insert(list.begin(), name(code_.state.frame_parameter().name));
  }

  /// The steps of the path's first statement have already run.
  void end_thread(const ThreadEnds::Path& path, const std::optional<Guard>& guard) {
    if (const std::optional<size_t> shared = ends_.shared_exit(path.front())) {
      const auto [label, is_new] = shared_exits_.try_emplace(*shared);
      if (is_new) label->second = out_.fresh_label();
      return CodeWriter(out_).add_if(guard, "bra", {name(label->second)});
    }
    const std::string skip = out_.fresh_label();
    if (guard) {
      out_.add(guarded(guard->predicate, make_instruction("bra", {name(skip)}), !guard->negated));
    }
    for (size_t i = 1; i < path.size(); ++i) {
      own_state_.reach(path[i]);
      steps_.run_in_place(steps_at(path[i]));
    }
    if (const auto label = shared_exits_.extract(path.front()))
      out_.add(make_label(label.mapped()));
    steps_.run_at_end(steps_at(path.back(), When::AtThreadEnd));
    if (ends_.needs_flush(path)) writer_.flush();
    for (const auto& check : checks_) check->end_thread();
    out_.add("exit", {});
    if (guard) out_.add(make_label(skip));
  }

  Function& function_;
  const size_t index_;
  const KernelCode& code_;
  const FunctionView& view_;
  const Fusion& fusion_;
  const bool reads_clocks_;
  const Placement placement_;
  const ThreadEnds ends_{code_, index_};
  BodyBuilder out_;
  const FunctionState own_state_;
  const ProductCopies product_copies_;
  const FunctionContext context_{code_, view_, out_, own_state_, product_copies_};
  StepWriter writer_{context_, index_};
  StepScheduler steps_;
  std::deque<CheckCode> check_code_;
  std::vector<std::unique_ptr<FunctionCheck>> checks_;
  std::set<size_t> store_points_;  ///< Where the state is stored to the frame for a call.
  std::set<size_t> load_points_;   ///< Where it is loaded again.
  std::map<size_t, std::string> shared_exits_;  ///< The labels of their code, until it is written.
  std::vector<std::string>& warnings_;
  bool has_late_events_ = false;
};

}  // namespace

std::vector<Function> instrument(Function& function, size_t index, const KernelCode& code,
                                 const Fusion& fusion, StepPoints& points,
                                 std::vector<std::string>& warnings) {
  return Instrumenter(function, index, code, fusion, points, warnings).run();
}

}  // namespace ptxprobe::injector
