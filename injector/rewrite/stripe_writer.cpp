#include "injector/rewrite/stripe_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>

#include "injector/rewrite/shard_code.h"
#include "injector/rewrite/usual_case.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Writes updates of one Stripes.
class StripeCode : public ShardCode {
 public:
  StripeCode(const FunctionContext& context, uint32_t index)
      : ShardCode(context), index_(index), stripes_(context.code.plan.stripes[index]) {}

  /// Each lane adds its bit of `counted`.
  void add_in_lanes(uint32_t stripe, const Operand& counted) {
    const Operand own = b32("and.b32", {b32("shr.u32", {counted, lane()}), integer(1)});
    if (stripe < stripes_.in_registers) {
      const Operand count = state({ArgKind::Stripe, index_, stripe});
      add("mad.wide.u32", {count, own, integer(1), count});
    } else if (const uint32_t bit = stripe - stripes_.in_registers; bit < stripes_.in_bits) {
      const Operand bits = state({ArgKind::StripeBits, index_});
      add("mad.lo.u32", {bits, own, integer(1U << bit), bits});
    } else {
      add_to_cells(address_of_cell(lane()), stripe, integer(1), is_nonzero(own));
    }
  }

  void add_for_absent_lanes(uint32_t stripe, const Operand& counted, const Operand& lanes) {
    const Operand absent = b32("and.b32", {b32("not.b32", {lanes}), counted});
    const auto add_one = [&](const Operand& owner) {
      add_to_cells(address_of_cell(owner), stripe, integer(1), is_first_of(lanes));
    };
    if (counted.kind != OperandKind::kInteger || !std::has_single_bit(counted.bits()))
      return for_each_bit(absent, add_one);
    if_nonzero(absent, [&] { add_one(integer(std::countr_zero(counted.bits()))); });
  }

  /// Adds the bits that each lane has in `noted`. Most often no two lanes have the same one.
  void collect(uint32_t stripe, const Operand& noted, const Operand& lanes) {
    const Operand any = b32("redux.sync.or.b32", {noted, lanes});
    const Operand sum = b32("redux.sync.add.u32", {b32("popc.b32", {noted}), lanes});
    const Operand are_apart = test("setp.eq.u32", {sum, b32("popc.b32", {any})});
    const Operand counted = b32("selp.b32", {b32("and.b32", {any, lanes}), integer(0), are_apart});
    add_in_lanes(stripe, counted);
    for_each_bit(b32("xor.b32", {any, counted}), [&](const Operand& owner) {
      const Operand own = b32("and.b32", {b32("shr.u32", {noted, owner}), integer(1)});
      add_to_cells(address_of_cell(owner), stripe, integer(1), is_nonzero(own));
    });
  }

  void flush() {
    if (!stripes_.needs_flush()) return;
    const Operand own = address_of_cell(lane());
    for (uint32_t i = 0; i < stripes_.in_registers; ++i) {
      const Operand count = state({ArgKind::Stripe, index_, i});
      add_to_cells(own, i, count, test("setp.ne.u64", {count, integer(0)}));
    }
    if (stripes_.in_bits == 0) return;
    const Operand bits = state({ArgKind::StripeBits, index_});
    if (stripes_.in_bits == 1)
      return add_to_cells(own, stripes_.in_registers, integer(1), is_nonzero(bits));
    for_each_bit(bits, [&](const Operand& stripe) {
      add_to_cells(b64("mad.wide.u32", {stripe, integer(Stripes::kLanes * kCellBytes), own}),
                   stripes_.in_registers, integer(1), std::nullopt);
    });
  }

  Operand is_first_of(const Operand& lanes) {
    const Operand lower = b32("and.b32", {b32("mov.u32", {name("%lanemask_lt")}), lanes});
    return test("setp.eq.u32", {lower, integer(0)});
  }

 private:
  /// `cell` is the address that the counter's cell would have, if its stripe began the shard.
  void add_to_cells(const Operand& cell, uint32_t stripe, const Operand& value,
                    const std::optional<Operand>& condition) {
    for (const auto& [probe, first] : stripes_.cells)
      add_to_cell(probe, cell, first + stripe * Stripes::kLanes, value, condition);
  }

  /// Clears `bits`. `write` is given the number of each.
  void for_each_bit(const Operand& bits, const std::function<void(const Operand&)>& write) {
    if_nonzero(bits, [&] {
      repeat([&] {
        const Operand number = b32("bfind.u32", {bits});
        write(number);
        add("xor.b32", {bits, bits, b32("shl.b32", {integer(1), number})});
        return is_nonzero(bits);
      });
    });
  }

  const uint32_t index_;
  const Stripes& stripes_;
};

}  // namespace

void require_stripe_state(KernelCode& code) {
  for (uint32_t index = 0; index < code.plan.stripes.size(); ++index) {
    const Stripes& stripes = code.plan.stripes[index];
    code.state.require(ShardCode::kCounters);
    code.state.require({ArgKind::WarpHash});
    for (const auto& [probe, cell] : stripes.cells) code.state.require(code.threshold_of(probe));
    for (uint32_t i = 0; i < stripes.in_registers; ++i)
      code.state.require({ArgKind::Stripe, index, i});
    if (stripes.in_bits != 0) code.state.require({ArgKind::StripeBits, index});
  }
}

Operand StripeWriter::conditions(uint32_t run) const {
  return name('%' + context_.out.fresh_name(fmt::format("run{}", run)));
}

Operand StripeWriter::noted(const PassCounter& pass) const {
  return name('%' +
              context_.out.fresh_name(fmt::format("noted{}_{}", pass.stripes, pass.stripe())));
}

void StripeWriter::enter() {
  const Plan& plan = context_.code.plan;
  for (const Step& step : plan.steps) {
    if (!step.pass || !step.pass->ends_run) continue;
    if (plan.runs[step.pass->run].end == Run::End::Adds) continue;
    const Operand own = noted(*step.pass);
    if (!declared_.insert(own.name).second) continue;
    context_.out.declare(make_register("b32", own.name));
    context_.out.add("mov.b32", {own, integer(0)});
  }
}

void StripeWriter::note_condition(const Step& step) {
  const PassCounter& pass = step.pass.value();
  if (is_usual_case(pass.passes) ||
      (context_.code.plan.runs[pass.run].conditional & pass.lane_bit()) == 0)
    return;
  CodeWriter code(context_.out);
  const Guard& guard = step.site.instruction->guard.value();
  Operand holds = name(guard.predicate);
  uint32_t if_true = guard.negated ? 0 : pass.lane_bit();
  uint32_t if_false = guard.negated ? pass.lane_bit() : 0;
  if (pass.passes == Passes::ByWay) {
    holds = code.test("vote.sync.uni.pred", {holds, code.active_lanes()});
    if_true = pass.lane_bit();
    if_false = 2 * pass.lane_bit();
  }
  const Operand bits = conditions(pass.run);
  const bool is_first = declared_.insert(bits.name).second;
  if (is_first) context_.out.declare(make_register("b32", bits.name));
  const Operand own = is_first ? bits : code.fresh("b32");
  code.add("selp.b32", {own, integer(if_true), integer(if_false), holds});
  if (!is_first) code.add("or.b32", {bits, bits, own});
}

void StripeWriter::end_run(const PassCounter& last) {
  const Run& run = context_.code.plan.runs[last.run];
  StripeCode code(context_, last.stripes);
  const Operand lanes = code.active_lanes();
  Operand counted = integer(run.always);
  if (run.conditional != 0) {
    Operand held = conditions(last.run);
    if (run.differs_by_lane) held = code.b32("redux.sync.or.b32", {held, lanes});
    counted = run.always == 0 ? held : code.b32("or.b32", {held, counted});
  }
  if (run.end == Run::End::Adds) {
    code.add_in_lanes(last.stripe(), counted);
    if (!run.has_all_lanes) code.add_for_absent_lanes(last.stripe(), counted, lanes);
    return;
  }
  const Operand own = noted(last);
  code.add("or.b32",
           {own, own, code.b32("selp.b32", {counted, integer(0), code.is_first_of(lanes)})});
  if (run.end == Run::End::Defers) return;
  code.collect(last.stripe(), own, lanes);
  code.add("mov.b32", {own, integer(0)});
}

void StripeWriter::count_usual(std::span<const ReadyStep> steps,
                               const std::function<void(const Operand&)>& run_actions) {
  const PassCounter& first = steps.front().pass();
  StripeCode code(context_, first.stripes);
  const auto guard_of = [](const ReadyStep& ready) { return ready.inputs->at({ArgKind::Guard}); };
  const auto count = [&] {
    const Operand lanes = code.active_lanes();
    const UnusualCases found = find_unusual_cases(code, steps, lanes);
    const Operand counted = code.b32("xor.b32", {found.bits, integer(found.tested)});
    code.add_in_lanes(first.stripe(), counted);
    if (!found.needs_whole_warp) code.add_for_absent_lanes(first.stripe(), counted, lanes);
    code.if_nonzero(found.bits, [&] { run_actions(found.bits); });
  };

  // A guard on an access to shared memory often leaves whole warps out.
  const auto may_be_skipped = [](const ReadyStep& ready) {
    return ready.step->action.is_guarded && ready.pass().passes == Passes::ConflictFree;
  };
  if (!std::ranges::all_of(steps, may_be_skipped)) return count();
  Operand is_active = guard_of(steps.front());
  for (const ReadyStep& ready : steps.subspan(1))
    is_active = code.test("or.pred", {is_active, guard_of(ready)});
  code.if_any(is_active, count);
}

void StripeWriter::flush() {
  for (uint32_t i = 0; i < context_.code.plan.stripes.size(); ++i) StripeCode(context_, i).flush();
}

}  // namespace ptxprobe::injector
