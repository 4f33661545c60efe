#include "injector/rewrite/flush.h"

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "injector/rewrite/shard_code.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// The sum of 32 such counts fits a `redux`.
constexpr int64_t kSmallCount = 1 << 27;

class Flush {
 public:
  Flush(const FunctionContext& context, const BodyBuilder::Binder& bind_common)
      : context_(context), bind_common_(bind_common) {}

  void run() {
    std::map<uint32_t, std::vector<uint32_t>> counts;  // By probe.
    for (uint32_t i = 0; i < accumulators_.size(); ++i) {
      const Accumulator& own = accumulators_[i];
      if (kernel_.plan.has_redux && own.kind == CellKind::Count &&
          (own.lane_use == LaneUse::AllLanes || own.lane_use == LaneUse::BitFields)) {
        counts[own.lanes.begin()->first].push_back(i);
      } else if (own.lane_use == LaneUse::OneLane && !kernel_.plan.stripes.empty()) {
        // It has the unusual cases, and is most often 0.
        ShardCode code(context_);
        code.only_if(code.test("setp.ne.u64", {register_of(i), integer(0)}), [&] { flush_one(i); });
      } else {
        flush_one(i);
      }
    }
    for (const auto& [probe, indexes] : counts) flush_counts(probe, indexes);
  }

 private:
  Operand register_of(uint32_t index) const {
    return kernel_.state.register_of(kernel_.accumulator(index));
  }

  void flush_one(uint32_t index) const {
    const Accumulator& accumulator = accumulators_[index];
    const auto bind = [&](const SnippetArg& arg) {
      if (arg.kind == kernel_.accumulator(index).kind) return register_of(index);
      if (arg.kind == ArgKind::Threshold)
        return kernel_.threshold(accumulator.lanes.begin()->first);
      return arg.kind == ArgKind::Cell ? integer(accumulator.cell) : bind_common_(arg);
    };
    for (const auto& owner : accumulator.lanes) {
      if (accumulator.lane_use == LaneUse::BitFields) break;  // Its flush does this.
      context_.out.inline_snippet(*kernel_.drop_unsampled, [&](const SnippetArg& arg) {
        if (arg.kind == ArgKind::Threshold) return kernel_.threshold(owner.first);
        return arg.kind == ArgKind::CounterLanes ? integer(owner.second) : bind(arg);
      });
    }
    context_.out.inline_snippet(*kernel_.flushes[index], bind);
  }

  /// In a whole warp with small counts, each total goes to a lane, and one atomic adds them all.
  void flush_counts(uint32_t probe, const std::vector<uint32_t>& indexes) const {
    ShardCode code(context_);
    const Operand lanes = code.active_lanes();
    Operand is_simple = code.test("setp.eq.u32", {lanes, integer(UINT32_MAX)});
    std::optional<Operand> largest;
    for (const uint32_t index : indexes) {
      if (accumulators_[index].lane_use == LaneUse::BitFields) continue;
      largest = largest ? code.b64("or.b64", {*largest, register_of(index)}) : register_of(index);
    }
    if (largest) {
      code.add("setp.lt.and.u64", {is_simple, *largest, integer(kSmallCount), is_simple});
      is_simple = code.test("vote.sync.all.pred", {is_simple, lanes});
    }
    code.only_if(is_simple, [&] { add_at_once(code, probe, indexes); });
    code.only_if(code.test("not.pred", {is_simple}), [&] {
      for (const uint32_t index : indexes) flush_one(index);
    });
  }

  void add_at_once(ShardCode& code, uint32_t probe, const std::vector<uint32_t>& indexes) const {
    const Operand lane = code.lane();
    const uint32_t first_cell = accumulators_[indexes.front()].cell;
    Operand value = integer(0);
    Operand cell = code.b32("add.u32", {lane, integer(first_cell)});
    uint32_t next = 0;
    for (const uint32_t index : indexes) {
      const Accumulator& own = accumulators_[index];
      const bool has_fields = own.lane_use == LaneUse::BitFields;
      const uint32_t count = has_fields ? own.fields : 1;
      const Operand field = code.b32("sub.u32", {lane, integer(next)});
      const Operand bits =
          has_fields ? register_of(index) : code.b32("cvt.u32.u64", {register_of(index)});
      Operand total = code.b32("redux.sync.add.u32", {bits, integer(UINT32_MAX)});
      if (has_fields) {
        total =
            code.b32("shr.u32", {total, code.b32("mul.lo.u32", {field, integer(own.field_bits)})});
        total = code.b32("and.b32", {total, integer((int64_t{1} << own.field_bits) - 1)});
      }
      const Operand is_own = code.test("setp.lt.u32", {field, integer(count)});
      // Past the last field, the shift has left 0.
      value = has_fields && next == 0 ? total : code.b32("selp.b32", {total, value, is_own});
      if (own.cell != first_cell + next)
        cell =
            code.b32("selp.b32", {code.b32("add.u32", {field, integer(own.cell)}), cell, is_own});
      next += count;
    }
    const Operand own = code.address_of(code.cell_in_shard(cell));
    const Operand wide = code.b64("cvt.u64.u32", {value});
    code.add_if(code.is_sampled(probe, code.is_nonzero(value)), "red.global.add.u64",
                {address(own.name), wide});
  }

  const FunctionContext& context_;
  const BodyBuilder::Binder& bind_common_;
  const KernelCode& kernel_ = context_.code;
  const std::vector<Accumulator>& accumulators_ = kernel_.plan.accumulators;
};

}  // namespace

void flush_accumulators(const FunctionContext& context, const BodyBuilder::Binder& bind_common) {
  Flush(context, bind_common).run();
}

}  // namespace ptxprobe::injector
