// Updates counters in registers, and adds those to their cells where a thread ends.
#include <cstddef>
#include <optional>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

/// Its high bits are spread evenly over any run of warps, blocks or launches.
Value* make_warp_hash(WarpBuilder& b) {
  Value* hash = b.getInt32(0x632BE5AB);
  const auto add = [&](Value* number, uint32_t step) {
    hash = b.CreateAdd(b.CreateMul(number, b.getInt32(step)), hash);
  };
  add(b.context(offsetof(abi::LaunchContext, launch), 4), 0x6A09E667);
  add(b.special("%ctaid.x"), 0x9E3779B9);
  add(b.special("%ctaid.y"), 0xBB67AE85);
  add(b.low_half(lower_thread_field(b, probes::Field::Warp)), 0xA54FF53B);
  return b.non_uniform(hash);
}

Value* warp_hash(WarpBuilder& b) { return b.read({ArgKind::WarpHash}); }

/// Whether this warp's counts are kept, under a sampling rate that was set after compiling.
Value* is_warp_kept(WarpBuilder& b) {
  return b.CreateICmpULE(warp_hash(b), b.read({ArgKind::Threshold}));
}

/// The n-th of the lanes that are here adds field n. If they are too few, they go round again.
void flush_bit_fields(WarpBuilder& b, const Accumulator& accumulator, Value* first_cell) {
  Value* totals = b.redux(b.read_state({ArgKind::BitFields}));
  const auto add_round = [&](Value* trip) {
    Value* lanes = b.popcount(b.entry_mask());
    Value* done = b.CreateMul(trip, lanes);
    Value* field = b.CreateAdd(done, b.popcount(b.CreateAnd(b.entry_mask(), b.lower_lanes())));
    // Unlike LLVM's shift, this gives 0 past the last field, and so nothing is added.
    Value* count = b.asm_pure(b.getInt32Ty(), "shr.u32 $0, $1, $2",
                              {totals, b.CreateMul(field, b.getInt32(accumulator.field_bits))});
    count = b.CreateAnd(count, (uint64_t{1} << accumulator.field_bits) - 1);
    add_at(b, b.CreateAdd(first_cell, b.widen(b.CreateShl(field, 3))), CellKind::Count,
           b.widen(count), b.getTrue());
    return b.CreateICmpULT(b.CreateAdd(done, lanes), b.getInt32(accumulator.fields));
  };
  b.branch(b.CreateAnd(b.CreateIsNotNull(totals), is_warp_kept(b)), [&] { b.repeat(add_round); });
}

/// One lane adds the low bits of all, whose sum fits 32 bits. Each adds its others, if it has any.
void flush_count(WarpBuilder& b, Value* cell, Value* count) {
  constexpr uint64_t kLowBits = (1U << 27) - 1;
  Value* total = b.redux(b.low_half(b.CreateAnd(count, kLowBits)));
  total = b.CreateSelect(b.is_first_of(b.entry_mask()), total, b.getInt32(0));
  add_at(b, cell, CellKind::Count, b.CreateAdd(b.CreateAnd(count, ~kLowBits), b.widen(total)),
         b.getTrue());
}

}  // namespace

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const SnippetArg arg{ArgKind::Accumulator, i};
    Value* value = contribution(b, terms, action.updates[i], fires).front();
    b.write_state(arg, combine(b, action.updates[i].kind, b.read_state(arg), value));
  }
}

void update_bit_field(WarpBuilder& b, Value* fires) {
  Value* unit = b.CreateSelect(fires, b.read({ArgKind::FieldUnit}), b.getInt32(0));
  b.write_state({ArgKind::BitFields}, b.CreateAdd(b.read_state({ArgKind::BitFields}), unit));
}

void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds) {
  Value* fired = b.ballot(holds);
  Value* fires = holds == b.getTrue() ? holds : b.CreateIsNotNull(fired);
  Values values;
  values.reserve(action.updates.size());
  for (const Update& own : action.updates) {
    values.push_back(action.level == probes::Level::Warp
                         ? contribution(b, terms, own, fires).front()
                         : b.widen(b.popcount(fired)));
  }

  Value* absent = b.CreateAnd(b.read({ArgKind::CounterLanes}), b.CreateNot(b.entry_mask()));
  Value* has_all_lanes = b.CreateIsNull(absent);
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    std::optional<SnippetArg> accumulator;
    Value* own = b.getInt64(0);
    for (uint32_t i = 0; i < values.size(); ++i) {
      if (merged_as(action.updates[i].kind) != kind) continue;
      accumulator = {ArgKind::Accumulator, i};
      Value* is_own = b.CreateICmpEQ(b.special("%laneid"), b.read({ArgKind::CounterLane, i}));
      own = b.CreateSelect(b.CreateAnd(is_own, has_all_lanes), values[i], own);
    }
    if (!accumulator) continue;
    b.write_state(*accumulator, combine(b, kind, b.read_state(*accumulator), own));
  }
  b.branch(b.CreateNot(has_all_lanes), [&] {
    Value* adds = b.CreateAnd(b.is_first_of(b.entry_mask()), is_warp_kept(b));
    for (uint32_t i = 0; i < values.size(); ++i) {
      add_at(b, shard_cell(b, {ArgKind::Cell, i}, warp_hash(b)), action.updates[i].kind, values[i],
             adds);
    }
  });
}

void update_for_block(WarpBuilder& b, const Action& action) {
  // If the probe is sampled, each warp counts its own lanes.
  Value* threshold = b.read({ArgKind::Threshold});
  Value* is_sampled = b.CreateNot(b.is_unsampled());
  Value* is_first =
      b.CreateIsNull(b.CreateOr({b.special("%tid.x"), b.special("%tid.y"), b.special("%tid.z")}));
  b.branch(b.CreateIsNotNull(b.ballot(b.CreateOr(is_first, is_sampled))), [&] {
    Value* count = b.block_threads();
    count = b.CreateSelect(is_sampled, b.popcount(b.entry_mask()), count);
    if (action.level == probes::Level::Warp)
      count = b.CreateLShr(b.CreateAdd(count, b.getInt32(31)), 5);
    Value* hash = make_warp_hash(b);
    add_at(b, shard_cell(b, {ArgKind::Cell}, hash), CellKind::Count, b.widen(count),
           b.CreateAnd(b.is_first_of(b.entry_mask()), b.CreateICmpULE(hash, threshold)));
  });
}

void lower_warp_number(WarpBuilder& b) { b.write_state({ArgKind::WarpHash}, warp_number(b)); }

void lower_warp_hash(WarpBuilder& b) { b.write_state({ArgKind::WarpHash}, make_warp_hash(b)); }

void lower_drop_unsampled(WarpBuilder& b) {
  Value* is_others = b.CreateIsNull(b.CreateAnd(b.read({ArgKind::CounterLanes}), b.own_lane()));
  Value* value = b.read_state({ArgKind::Accumulator});
  b.write_state({ArgKind::Accumulator},
                b.CreateSelect(b.CreateOr(is_others, is_warp_kept(b)), value, b.getInt64(0)));
}

void lower_flush(WarpBuilder& b, const Accumulator& accumulator, bool has_redux) {
  const CellKind kind = accumulator.kind;
  const LaneUse lane_use = accumulator.lane_use;
  Value* address = shard_cell(b, {ArgKind::Cell}, warp_hash(b));
  if (lane_use == LaneUse::BitFields) return flush_bit_fields(b, accumulator, address);
  Value* value = b.read_state({ArgKind::Accumulator});
  if (lane_use == LaneUse::OneLane) {
    address = b.CreateAdd(address, b.widen(b.CreateShl(b.special("%laneid"), 3)));
  }
  if (lane_use != LaneUse::AllLanes) return add_at(b, address, kind, value, b.getTrue());
  if (kind != CellKind::Count) return merge_at(b, address, kind, value);
  if (has_redux) return flush_count(b, address, value);
  // Most often all lanes have counted the same, which one shuffle shows.
  Value* first = b.widen(b.broadcast(b.low_half(value)));
  Value* is_uniform = b.all(b.CreateICmpEQ(value, first));
  // With no branch before it, ptxas can overlap this with the program's outstanding loads.
  Value* total = b.CreateMul(first, b.widen(b.popcount(b.mask())));
  add_at(b, address, kind, total, b.CreateAnd(is_uniform, b.is_first_of(b.mask())));
  b.branch(b.CreateNot(is_uniform), [&] { merge_at(b, address, kind, value); });
}

}  // namespace ptxprobe::injector
