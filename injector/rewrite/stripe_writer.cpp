#include "injector/rewrite/stripe_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <ranges>
#include <vector>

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
    if (stripe < stripes_.in_registers) {
      const Operand count = state({ArgKind::Stripe, index_, stripe});
      const Operand own = b32("and.b32", {b32("shr.u32", {counted, lane()}), integer(1)});
      return add("mad.wide.u32", {count, own, integer(1), count});
    }
    const Operand grows =
        is_nonzero(b32("and.b32", {b32("mov.u32", {name("%lanemask_eq")}), counted}));
    if (const uint32_t bit = stripe - stripes_.in_registers; bit < stripes_.in_bits) {
      const Operand bits = state({ArgKind::StripeBits, index_});
      add_if(grows, "or.b32", {bits, bits, integer(1U << bit)});
    } else {
      add_to_cells(lane(), stripe, grows);
    }
  }

  void add_for_absent_lanes(uint32_t stripe, const Operand& counted, const Operand& lanes) {
    const Operand absent = b32("and.b32", {b32("not.b32", {lanes}), counted});
    const auto add_one = [&](const Operand& owner) {
      add_to_cells(owner, stripe, is_first_of(lanes));
    };
    const bool is_one =
        counted.kind == OperandKind::kInteger && std::has_single_bit(counted.bits());
    if_nonzero(absent, [&] {
      is_one ? add_one(integer(std::countr_zero(counted.bits()))) : for_each_bit(absent, add_one);
    });
  }

  /// Adds the bits that each lane has in `noted`. Most often no two lanes have the same one.
  void collect(uint32_t stripe, const Operand& noted, const Operand& lanes) {
    const Operand any = b32("redux.sync.or.b32", {noted, lanes});
    const Operand sum = b32("redux.sync.add.u32", {b32("popc.b32", {noted}), lanes});
    const Operand are_apart = test("setp.eq.u32", {sum, b32("popc.b32", {any})});
    const Operand counted = b32("selp.b32", {b32("and.b32", {any, lanes}), integer(0), are_apart});
    add_in_lanes(stripe, counted);
    const Operand rest = b32("xor.b32", {any, counted});
    if_nonzero(rest, [&] {
      for_each_bit(rest, [&](const Operand& owner) {
        const Operand own = b32("and.b32", {b32("shr.u32", {noted, owner}), integer(1)});
        add_to_cells(owner, stripe, is_nonzero(own));
      });
    });
  }

  void flush() {
    if (!stripes_.needs_flush()) return;
    const Targets to = targets(lane(), std::nullopt);
    for (const Target& target : to.each)
      only_if(target.condition, [&] { flush_to(to.address, target.offset); });
  }

  Operand is_first_of(const Operand& lanes) {
    const Operand lower = b32("and.b32", {b32("mov.u32", {name("%lanemask_lt")}), lanes});
    return test("setp.eq.u32", {lower, integer(0)});
  }

 private:
  struct Target {
    Operand condition;
    uint32_t offset = 0;  ///< In cells.
  };

  struct Targets {
    Operand address;
    std::vector<Target> each;
  };

  /// Where the counter that `owner` keeps in stripe 0 has its cells. Each probe that samples the
  /// warp has a target, unless all do: then the first target is the common cell.
  Targets targets(const Operand& owner, const std::optional<Operand>& condition) {
    const auto [first_probe, first_cell] = *stripes_.cells.begin();
    Targets to{.each = {{is_sampled(first_probe, condition)}}};
    Operand start = integer(first_cell);
    if (stripes_.common_cells) {
      auto others = stripes_.cells | std::views::drop(1);
      Operand by_all = is_sampled(first_probe, std::nullopt);
      for (const auto& [probe, cell] : others) by_all = is_sampled(probe, by_all);
      start = b32("selp.b32", {integer(*stripes_.common_cells), start, by_all});
      Operand apart = test("not.pred", {by_all});
      if (condition) apart = test("and.pred", {apart, *condition});
      for (const auto& [probe, cell] : others)
        to.each.push_back({is_sampled(probe, apart), cell - first_cell});
    }
    to.address = address_of_cell(b32("add.u32", {owner, start}));
    return to;
  }

  static Operand cell_at(const Operand& base, uint32_t offset, uint32_t stripe) {
    return address(base.name, (offset + stripe * Stripes::kLanes) * kCellBytes);
  }

  /// Adds 1 to the counter that `owner` keeps.
  void add_to_cells(const Operand& owner, uint32_t stripe, const Operand& condition) {
    const Targets to = targets(owner, condition);
    for (const Target& target : to.each) {
      add_if(target.condition, "red.global.add.u64",
             {cell_at(to.address, target.offset, stripe), integer(1)});
    }
  }

  void flush_to(const Operand& own, uint32_t offset) {
    const auto add_to = [&](const Operand& base, uint32_t stripe, const Operand& value) {
      add("red.global.add.u64", {cell_at(base, offset, stripe), value});
    };
    for (uint32_t i = 0; i < stripes_.in_registers; ++i) {
      const Operand count = state({ArgKind::Stripe, index_, i});
      only_if(test("setp.ne.u64", {count, integer(0)}), [&] { add_to(own, i, count); });
    }
    if (stripes_.in_bits == 0) return;
    const Operand bits = b32("mov.b32", {state({ArgKind::StripeBits, index_})});
    if_nonzero(bits, [&] {
      if (stripes_.in_bits == 1) return add_to(own, stripes_.in_registers, integer(1));
      for_each_bit(bits, [&](const Operand& stripe) {
        add_to(b64("mad.wide.u32", {stripe, integer(Stripes::kLanes * kCellBytes), own}),
               stripes_.in_registers, integer(1));
      });
    });
  }

  /// Clears `bits`, which must not be 0. `write` is given the number of each.
  void for_each_bit(const Operand& bits, const std::function<void(const Operand&)>& write) {
    repeat([&] {
      const Operand number = b32("bfind.u32", {bits});
      write(number);
      add("xor.b32", {bits, bits, b32("shl.b32", {integer(1), number})});
      return is_nonzero(bits);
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

Operand StripeWriter::waiting_counts(uint32_t index) const {
  return name('%' + context_.out.fresh_name(fmt::format("waiting{}", index)));
}

void StripeWriter::enter() {
  const std::vector<size_t>& points = context_.code.plan.waiting_counts;
  for (uint32_t index = 0; index < points.size(); ++index) {
    context_.out.declare(make_register("b32", waiting_counts(index).name));
    to_clear_.emplace(points[index], index);
  }
}

void StripeWriter::reach(size_t point) {
  const auto [first, end] = to_clear_.equal_range(point);
  for (auto own = first; own != end; ++own)
    context_.out.add("mov.b32", {waiting_counts(own->second), integer(0)});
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
  Operand counted = integer(run.always);
  const auto include = [&](const Operand& bits) { counted = code.b32("or.b32", {bits, counted}); };
  if (run.conditional != 0) include(conditions(last.run));
  if (run.takes_carried) include(waiting_counts(run.carried));
  if (run.end == Run::End::Carries)
    return code.add("mov.b32", {waiting_counts(run.carried), counted});
  if (run.takes_carried) code.add("mov.b32", {waiting_counts(run.carried), integer(0)});

  const Operand lanes = code.active_lanes();
  if (run.differs_by_lane) counted = code.b32("redux.sync.or.b32", {counted, lanes});
  if (run.end == Run::End::Adds) {
    code.add_in_lanes(last.stripe(), counted);
    if (!run.has_all_lanes) code.add_for_absent_lanes(last.stripe(), counted, lanes);
    return;
  }
  const Operand own = waiting_counts(run.noted);
  code.add("or.b32",
           {own, own, code.b32("selp.b32", {counted, integer(0), code.is_first_of(lanes)})});
  if (run.end == Run::End::Collects) code.collect(last.stripe(), own, lanes);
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
