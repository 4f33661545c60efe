#include "injector/rewrite/instrument.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "injector/refusal.h"
#include "injector/rewrite/step_runner.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using When = KernelCode::When;

ProductCopies product_copies_for(const KernelCode& code, size_t function, const Fusion& fusion,
                                 BodyBuilder& out) {
  const FunctionView& view = code.sites.slice().functions[function];
  if (std::ranges::none_of(code.by_function[function], &CompiledStep::reads_registers)) {
    return {view, {}, {}, out};
  }
  return {view, fusion.carriers, code.state.register_of(kOpaqueZero), out};
}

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
        product_copies_(product_copies_for(code, index, fusion, out_)),
        steps_(context_, placement_, writer_, points),
        warnings_(warnings) {
    for (const auto& [at, callee] : view_.calls) {
      if (!code.takes_state[callee]) continue;
      store_points_.insert(placement_.before_call(at));
      load_points_.insert(placement_.sink(at + 1, false));
    }
  }

  void run() {
    enter();
    const size_t end = function_.body.size();
    for (size_t at = 0; at < end; ++at) {
      catch_up(at);
      rewrite(at);
    }
    catch_up(end);
    if (view_.cfg.blocks().back().falls_off_end) {
      steps_.run_in_place(steps_at(end));
      function_.is_kernel ? end_thread({end}, std::nullopt) : code_.state.store(out_);
    }

    const std::string request = writer_.declare_request();
    const size_t statements = out_.position();
    function_.body = out_.finish();
    if (function_.is_kernel) {
      function_.params.push_back(code_.state.context_parameter());
    } else {  // First, since the last may be an array of any size.
      function_.params.insert(function_.params.begin(), code_.state.frame_parameter());
    }
    if (function_.is_kernel && !writer_.cold_calls().empty()) {
      save_around(function_, writer_.cold_calls(), function_.body.size() - statements, request,
                  products());
    }
  }

 private:
  StepRunner::Steps steps_at(size_t statement, When when = When::AtStatement) const {
    return code_.steps(index_, statement, when);
  }

  /// The registers that hold a product which may be fused. Another read of one would undo that.
  std::set<std::string> products() const {
    std::set<std::string> names;
    for (const size_t at : fusion_.carriers) {
      for_each_write(*view_.instruction(at), [&](const Operand& own) { names.insert(own.name); });
    }
    return names;
  }

  void enter() {
    if (function_.is_kernel) {
      code_.state.enter_kernel(out_, function_, !store_points_.empty());
      for (const Snippet* snippet : code_.starts) writer_.run_common(*snippet);
    } else {
      code_.state.enter_callee(out_);
    }
    product_copies_.enter();
    steps_.run_in_place(steps_at(0, When::AtEntry));
    own_state_.enter();
  }

  /// Adds what belongs at the start of the point.
  void catch_up(size_t point) {
    if (load_points_.contains(point)) code_.state.load(out_);
    steps_.run_pending(point);
    own_state_.reach(point);
  }

  void rewrite(size_t at) {
    const StepRunner::Steps steps = steps_at(at);
    steps_.begin(steps, at);
    if (store_points_.contains(at)) code_.state.store(out_);

    auto* instruction = std::get_if<Instruction>(&function_.body[at]);
    if (instruction != nullptr) {
      if (const std::vector<size_t> way = path_to_exit(at); !way.empty()) {
        steps_.end(steps);
        return end_thread(way, instruction->guard);
      }
      if (is_return(*instruction) && !function_.is_kernel) code_.state.store(out_);
      if (is_call(*instruction)) prepare_call(*instruction, at);
      if (code_.plan.delivery == Delivery::Immediate) check_event_is_out(*instruction);
    }
    product_copies_.before(at);
    steps_.start_timers(steps);
    out_.add(std::move(function_.body[at]));
    if (reads_clocks_) await_barrier(at);
    product_copies_.after(at);
    steps_.end(steps);
  }

  /// A warp runs on past a barrier, and would read the clock too, until it meets an instruction
  /// with an effect. This one takes 14 cycles on an H100, but would undo a fusion as a branch does.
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

  void check_event_is_out(const Instruction& instruction) {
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
    if (callee == view_.calls.end() || !code_.takes_state[callee->second]) return;
    const std::optional<size_t> arguments = call_parts(call)->arguments_operand;
    if (!arguments) call.operands.push_back(list_of({}));
    std::vector<Operand>& list =
        call.operands[arguments.value_or(call.operands.size() - 1)].elements;
    list.insert(list.begin(), name(code_.state.frame_parameter().name));
  }

  bool ends_thread(size_t at) const {
    const Instruction* instruction = view_.instruction(at);
    if (instruction == nullptr) return function_.is_kernel && at == function_.body.size();
    return is_exit(*instruction) || (is_return(*instruction) && function_.is_kernel);
  }

  /// The instructions from `at` to the thread's end, if that is an exit with code; else none. A
  /// branch to a bare exit counts as that exit in a kernel whose lanes wait for one another: with
  /// code at the shared exit, the lanes that leave early would wait there for the rest, which wait
  /// at a barrier for them.
  std::vector<size_t> path_to_exit(size_t at) const {
    constexpr size_t kMaxJumps = 8;
    std::vector<size_t> way;
    bool has_code = code_.ends_threads();
    while (way.size() < kMaxJumps) {
      const Instruction* instruction = view_.instruction(at);
      if (!way.empty() && instruction != nullptr && instruction->guard) break;
      has_code |= !way.empty() && !steps_at(at).empty();
      if (ends_thread(at)) {
        way.push_back(at);
        if (has_code || !steps_at(at, When::AtThreadEnd).empty()) return way;
        break;
      }
      if (instruction == nullptr || instruction->opcode != "bra" ||
          !code_.sites.slice().synchronises) {
        break;
      }
      way.push_back(at);
      at = branch_destinations(view_.function, view_.symbols, at).front();
      while (at < function_.body.size() && view_.instruction(at) == nullptr) ++at;
    }
    return {};
  }

  /// The steps of the way's first statement have run.
  void end_thread(const std::vector<size_t>& way, const std::optional<Guard>& guard) {
    const std::string skip = out_.fresh_label();
    if (guard) {
      out_.add(guarded(guard->predicate, make_instruction("bra", {name(skip)}), !guard->negated));
    }
    for (size_t i = 1; i < way.size(); ++i) steps_.run_in_place(steps_at(way[i]));
    steps_.run_at_end(steps_at(way.back(), When::AtThreadEnd));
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
  BodyBuilder out_;
  const FunctionState own_state_;
  const ProductCopies product_copies_;
  const FunctionContext context_{code_, view_, out_, own_state_, product_copies_};
  StepWriter writer_{context_};
  StepRunner steps_;
  std::set<size_t> store_points_;  ///< Where the state goes to the frame, for a call,
  std::set<size_t> load_points_;   ///< and where it comes back.
  std::vector<std::string>& warnings_;
  bool has_late_events_ = false;
};

}  // namespace

void instrument(Function& function, size_t index, const KernelCode& code, const Fusion& fusion,
                StepPoints& points, std::vector<std::string>& warnings) {
  Instrumenter(function, index, code, fusion, points, warnings).run();
}

}  // namespace ptxprobe::injector
