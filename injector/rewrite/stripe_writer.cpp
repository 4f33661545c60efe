#include "injector/rewrite/stripe_writer.h"

#include <bit>
#include <set>
#include <vector>

#include "injector/rewrite/usual_case.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

constexpr int64_t kCellBytes = 8;
constexpr int64_t kStripeBytes = Stripes::kLanes * kCellBytes;
constexpr SnippetArg kCounters{ArgKind::Context, 0, offsetof(abi::LaunchContext, counters), 8};

class StripeWriter {
 public:
  StripeWriter(const FunctionContext& context, uint32_t index)
      : kernel_(context.code), out_(context.out), index_(index) {}

  void count(std::span<const ReadyStep> steps,
             const std::function<void(const ReadyStep&)>& run_action) {
    const uint32_t stripe = pass_of(steps.front()).stripe();
    const Operand lanes = code_.active_lanes();
    uint32_t always = 0;
    uint32_t usual = 0;
    for (const ReadyStep& ready : steps) {
      const PassCounter& pass = pass_of(ready);
      if (pass.usual != UsualCase::None) usual |= pass.lane_bit();
      if (!ready.guards) always |= pass.lane_bit();
    }
    const std::optional<Operand> flags = gather_flags(steps, lanes, usual);
    const Operand counted =
        flags ? code_.b32("xor.b32", {*flags, integer(always)}) : integer(always);
    add_in_lanes(stripe, counted);
    if (std::popcount(usual) != std::ssize(steps)) add_for_absent_lanes(stripe, counted, lanes);
    if (!flags || usual == 0) return;
    where_any(*flags, usual, [&] {
      for (const ReadyStep& ready : steps) {
        const uint32_t own = pass_of(ready).lane_bit() & usual;
        if (own == usual) {
          run_action(ready);
        } else if (own != 0) {
          where_any(*flags, own, [&] { run_action(ready); });
        }
      }
    });
  }

  void flush() {
    if (stripes_.in_registers + stripes_.in_bits == 0) return;
    const Operand own = cell_in_shard(lane());
    for (uint32_t i = 0; i < stripes_.in_registers; ++i) {
      const Operand count = kernel_.state.register_of({ArgKind::Stripe, index_, i});
      add_to_cells(own, i, count, code_.test("setp.ne.u64", {count, integer(0)}));
    }
    if (stripes_.in_bits == 0) return;
    const Operand bits = kernel_.state.register_of({ArgKind::StripeBits, index_});
    if (stripes_.in_bits == 1) {
      return add_to_cells(own, stripes_.in_registers, integer(1),
                          code_.test("setp.ne.u32", {bits, integer(0)}));
    }
    for_each_bit(bits, [&](const Operand& stripe) {
      add_to_cells(code_.b64("mad.wide.u32", {stripe, integer(kStripeBytes), own}),
                   stripes_.in_registers, integer(1), std::nullopt);
    });
  }

 private:
  static const PassCounter& pass_of(const ReadyStep& ready) {
    return ready.step->step.pass.value();
  }

  /// The same in all lanes. Nothing if all steps always count.
  std::optional<Operand> gather_flags(std::span<const ReadyStep> steps, const Operand& lanes,
                                      uint32_t usual) {
    std::optional<Operand> flags;
    const auto add = [&](const Operand& bits) {
      flags = flags ? code_.b32("or.b32", {*flags, bits}) : bits;
    };
    if (usual != 0) {
      const Operand is_part = code_.test("setp.ne.u32", {lanes, integer(UINT32_MAX)});
      add(code_.b32("selp.b32", {integer(usual), integer(0), is_part}));
    }
    UsualTests tests(code_, lanes);
    std::set<const GuardBits*> seen;
    bool differs_by_lane = false;
    for (const ReadyStep& ready : steps) {
      const PassCounter& pass = pass_of(ready);
      if (ready.guards && seen.insert(ready.guards.get()).second) add(ready.guards->bits);
      differs_by_lane |= ready.guards != nullptr;
      if (pass.usual == UsualCase::None) continue;
      add(code_.b32("selp.b32",
                    {integer(pass.lane_bit()), integer(0), tests.is_unusual(ready, pass.usual)}));
      differs_by_lane |= pass.usual != UsualCase::Uniform;
    }
    return flags && differs_by_lane ? code_.b32("redux.sync.or.b32", {*flags, lanes}) : flags;
  }

  void add_in_lanes(uint32_t stripe, const Operand& counted) {
    const Operand own = code_.b32("and.b32", {code_.b32("shr.u32", {counted, lane()}), integer(1)});
    if (stripe < stripes_.in_registers) {
      const Operand count = kernel_.state.register_of({ArgKind::Stripe, index_, stripe});
      code_.add("mad.wide.u32", {count, own, integer(1), count});
    } else if (const uint32_t bit = stripe - stripes_.in_registers; bit < stripes_.in_bits) {
      const Operand bits = kernel_.state.register_of({ArgKind::StripeBits, index_});
      code_.add("mad.lo.u32", {bits, own, integer(1U << bit), bits});
    } else {
      add_to_cells(cell_in_shard(lane()), stripe, integer(1),
                   code_.test("setp.ne.u32", {own, integer(0)}));
    }
  }

  void add_for_absent_lanes(uint32_t stripe, const Operand& counted, const Operand& lanes) {
    const Operand absent = code_.b32("and.b32", {code_.b32("not.b32", {lanes}), counted});
    const auto add = [&](const Operand& owner) {
      const Operand lower = code_.b32("mov.u32", {name("%lanemask_lt")});
      add_to_cells(cell_in_shard(owner), stripe, integer(1),
                   code_.test("setp.eq.u32", {code_.b32("and.b32", {lower, lanes}), integer(0)}));
    };
    if (counted.kind != OperandKind::kInteger || !std::has_single_bit(counted.bits()))
      return for_each_bit(absent, add);
    where_nonzero(absent, [&] { add(integer(std::countr_zero(counted.bits()))); });
  }

  /// Of the first stripe, as if it began the warp's shard.
  Operand cell_in_shard(const Operand& owner) {
    const abi::CellCounts& cells = kernel_.plan.table.cells;
    const Operand shard = code_.b32("and.b32", {warp_hash(), integer(cells.shards - 1)});
    const Operand cell =
        code_.b32("mad.lo.u32", {shard, integer(cells.shard_bytes() / kCellBytes), owner});
    return code_.b64("mad.wide.u32",
                     {cell, integer(kCellBytes), kernel_.state.register_of(kCounters)});
  }

  /// For each probe that samples this warp.
  void add_to_cells(const Operand& cell, uint32_t stripe, const Operand& value,
                    const std::optional<Operand>& condition) {
    for (const auto& [probe, first] : stripes_.cells) {
      CodeWriter::Operands sources = {warp_hash(),
                                      kernel_.state.register_of(kernel_.threshold_of(probe))};
      if (condition) sources.push_back(*condition);
      const Operand adds = code_.test(condition ? "setp.le.and.u32" : "setp.le.u32", sources);
      code_.add_if(adds, "red.global.add.u64",
                   {address(cell.name, first * kCellBytes + stripe * kStripeBytes), value});
    }
  }

  void where_nonzero(const Operand& bits, const std::function<void()>& write) {
    const std::string after = out_.fresh_label();
    code_.add_if(code_.test("setp.eq.u32", {bits, integer(0)}), "bra", {name(after)});
    write();
    code_.add(make_label(after));
  }

  void where_any(const Operand& flags, uint32_t bits, const std::function<void()>& write) {
    where_nonzero(code_.b32("and.b32", {flags, integer(bits)}), write);
  }

  /// Clears `bits`. `write` is given the number of each.
  void for_each_bit(const Operand& bits, const std::function<void(const Operand&)>& write) {
    where_nonzero(bits, [&] {
      const std::string again = out_.fresh_label();
      code_.add(make_label(again));
      const Operand number = code_.b32("bfind.u32", {bits});
      write(number);
      code_.add("xor.b32", {bits, bits, code_.b32("shl.b32", {integer(1), number})});
      code_.add_if(code_.test("setp.ne.u32", {bits, integer(0)}), "bra", {name(again)});
    });
  }

  Operand lane() { return code_.b32("mov.u32", {name("%laneid")}); }
  Operand warp_hash() const { return kernel_.state.register_of({ArgKind::WarpHash}); }

  const KernelCode& kernel_;
  BodyBuilder& out_;
  const uint32_t index_;
  const Stripes& stripes_ = kernel_.plan.stripes[index_];
  CodeWriter code_{out_};
};

}  // namespace

void require_stripe_state(KernelCode& code) {
  for (uint32_t index = 0; index < code.plan.stripes.size(); ++index) {
    const Stripes& stripes = code.plan.stripes[index];
    code.state.require(kCounters);
    code.state.require({ArgKind::WarpHash});
    for (const auto& [probe, cell] : stripes.cells) code.state.require(code.threshold_of(probe));
    for (uint32_t i = 0; i < stripes.in_registers; ++i)
      code.state.require({ArgKind::Stripe, index, i});
    if (stripes.in_bits != 0) code.state.require({ArgKind::StripeBits, index});
  }
}

void set_guard_bit(BodyBuilder& out, GuardBits& guards, const Guard& guard, uint32_t bit) {
  CodeWriter code(out);
  const Operand own = guards.is_set ? code.fresh("b32") : guards.bits;
  code.add("selp.b32", {own, integer(guard.negated ? 0 : bit), integer(guard.negated ? bit : 0),
                        name(guard.predicate)});
  if (guards.is_set) code.add("or.b32", {guards.bits, guards.bits, own});
  guards.is_set = true;
}

void count_passes(const FunctionContext& context, std::span<const ReadyStep> steps,
                  const std::function<void(const ReadyStep&)>& run_action) {
  StripeWriter(context, steps.front().step->step.pass.value().stripes).count(steps, run_action);
}

void flush_stripes(const FunctionContext& context) {
  for (uint32_t i = 0; i < context.code.plan.stripes.size(); ++i) StripeWriter(context, i).flush();
}

}  // namespace ptxprobe::injector
