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
    constexpr int kSecondWithoutFirst = 0x0c;
    const Operand absent =
        b32("lop3.b32", {lanes, counted, integer(0), integer(kSecondWithoutFirst)});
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

  void keep_cells(bool may_be_sampled) {
    for (uint32_t pair = 0; pair < stripes_.pairs.size(); ++pair) {
      const SnippetArg kept{ArgKind::StripeCells, index_, pair};
      if (!has_state(kept)) continue;
      const Stripes::Pair& own = stripes_.pairs[pair];
      const Operand usual = integer(own.second ? own.common_cell : own.first.cell);
      add("mov.b32", {state(kept), may_be_sampled ? find_cells(pair) : cell_in_shard(usual)});
    }
  }

  void flush() {
    if (!stripes_.needs_flush()) return;
    for (uint32_t pair = 0; pair < stripes_.pairs.size(); ++pair) {
      const Operand cells = cells_of(pair);
      only_if(test("setp.ge.s32", {cells, integer(0)}),
              [&] { flush_to(address_of(b32("add.u32", {cells, lane()}))); });
    }
  }

  Operand lanes(bool has_all) {
    return has_all ? b32("mov.b32", {integer(UINT32_MAX)}) : active_lanes();
  }

  Operand is_first_of(const Operand& lanes) {
    const Operand lower = b32("and.b32", {b32("mov.u32", {name("%lanemask_lt")}), lanes});
    return test("setp.eq.u32", {lower, integer(0)});
  }

 private:
  /// The index of this warp's cell for counter 0, or -1 if neither probe samples it.
  Operand find_cells(uint32_t pair) {
    const Stripes::Pair& own = stripes_.pairs[pair];
    const auto choose = [&](uint32_t probe, const Operand& sampled, const Operand& otherwise) {
      return b32("selp.b32", {sampled, otherwise, is_sampled(probe, std::nullopt)});
    };
    Operand with_first = cell_in_shard(integer(own.first.cell));
    Operand without = integer(-1);
    if (own.second) {
      with_first = choose(own.second->probe, cell_in_shard(integer(own.common_cell)), with_first);
      without = choose(own.second->probe, cell_in_shard(integer(own.second->cell)), without);
    }
    return choose(own.first.probe, with_first, without);
  }

  Operand cells_of(uint32_t pair) {
    const SnippetArg kept{ArgKind::StripeCells, index_, pair};
    return has_state(kept) ? state(kept) : find_cells(pair);
  }

  static Operand in_stripe(const Operand& base, uint32_t stripe, int64_t lane = 0) {
    return address(base.name, (int64_t{stripe} * Stripes::kLanes + lane) * kCellBytes);
  }

  /// Adds 1 to the counter that `owner` keeps.
  void add_to_cells(const Operand& owner, uint32_t stripe, const Operand& condition) {
    for (uint32_t pair = 0; pair < stripes_.pairs.size(); ++pair) {
      const Operand cells = cells_of(pair);
      const bool is_known = owner.kind == OperandKind::kInteger;
      const Operand base = address_of(is_known ? cells : b32("add.u32", {cells, owner}));
      add_if(test("setp.ge.and.s32", {cells, integer(0), condition}), "red.global.add.u64",
             {in_stripe(base, stripe, is_known ? owner.value : 0), integer(1)});
    }
  }

  void flush_to(const Operand& own) {
    const auto add_to = [&](const Operand& base, uint32_t stripe, const Operand& value) {
      add("red.global.add.u64", {in_stripe(base, stripe), value});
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
  // They follow from the hash, and then take its register.
  const bool keeps_cells = !code.state.has({ArgKind::WarpHash});
  for (uint32_t index = 0; index < code.plan.stripes.size(); ++index) {
    const Stripes& stripes = code.plan.stripes[index];
    code.state.require(ShardCode::kCounters);
    code.state.require({ArgKind::WarpHash});
    for (uint32_t i = 0; i < stripes.pairs.size(); ++i) {
      const Stripes::Pair& pair = stripes.pairs[i];
      code.state.require(code.threshold_of(pair.first.probe));
      if (pair.second) code.state.require(code.threshold_of(pair.second->probe));
      if (keeps_cells) code.state.require({ArgKind::StripeCells, index, i});
    }
    for (uint32_t i = 0; i < stripes.in_registers; ++i)
      code.state.require({ArgKind::Stripe, index, i});
    if (stripes.in_bits != 0) code.state.require({ArgKind::StripeBits, index});
  }
}

Operand StripeWriter::conditions(uint32_t run) const {
  return name('%' + context_.out.fresh_name(fmt::format("run{}", run)));
}

void StripeWriter::keep_cells(bool may_be_sampled) {
  for (uint32_t i = 0; i < context_.code.plan.stripes.size(); ++i)
    StripeCode(context_, i).keep_cells(may_be_sampled);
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
  if (run.conditional != 0) {
    const Operand held = conditions(last.run);
    counted = run.always == 0 ? held : code.b32("or.b32", {held, counted});
  }
  const Operand carried = context_.state.waiting_counts(run.carried);
  if (run.takes_carried) counted = code.b32("or.b32", {carried, counted});
  if (run.end == Run::End::Carries) return code.add("mov.b32", {carried, counted});
  if (run.takes_carried) code.add("mov.b32", {carried, integer(0)});

  const Operand lanes = code.lanes(run.has_all_lanes);
  if (run.differs_by_lane) counted = code.b32("redux.sync.or.b32", {counted, lanes});
  if (run.end == Run::End::Adds) {
    code.add_in_lanes(last.stripe(), counted);
    if (!run.has_all_lanes) code.add_for_absent_lanes(last.stripe(), counted, lanes);
    return;
  }
  const Operand own = context_.state.waiting_counts(run.noted);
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
    const bool has_all_lanes = steps.front().step->action.has_all_lanes;
    const Operand lanes = code.lanes(has_all_lanes);
    const UnusualCases found = find_unusual_cases(code, steps, lanes);
    const Operand counted = code.b32("xor.b32", {found.bits, integer(found.tested)});
    code.add_in_lanes(first.stripe(), counted);
    if (!found.needs_whole_warp && !has_all_lanes)
      code.add_for_absent_lanes(first.stripe(), counted, lanes);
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
