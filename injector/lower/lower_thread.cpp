// The state that a thread keeps for its probes: accumulators, the generator for sampling, and the
// count of its warp's live lanes.
#include <cstddef>
#include <optional>

#include "injector/lower/lowering.h"
#include "injector/plan/plan.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;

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
  return b.per_lane(hash);
}

Value* warp_hash(WarpBuilder& b) { return b.read({ArgKind::WarpHash}); }

/// Whether a probe that was given a rate after it was compiled keeps what this warp has counted.
Value* is_warp_kept(WarpBuilder& b) {
  return b.CreateICmpULE(warp_hash(b), b.read({ArgKind::Threshold}));
}

Value* slot_address(WarpBuilder& b, Value* slot) {
  Value* scratch = b.CreateAdd(b.counters(), b.read({ArgKind::ScratchOffset}));
  return b.CreateAdd(scratch, b.widen(b.CreateShl(b.per_lane(slot), 2)));
}

}  // namespace

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const SnippetArg arg{ArgKind::Accumulator, i};
    Value* value = contribution(b, terms, action.updates[i], fires).front();
    b.write_state(arg, combine(b, action.updates[i].kind, b.read_state(arg), value));
  }
}

void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds) {
  Value* fired = b.ballot(holds);
  Value* fires = holds == b.getTrue() ? holds : b.CreateIsNotNull(fired);
  std::vector<Value*> values;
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
  // Under a rate, each warp speaks for itself.
  Value* threshold = b.read({ArgKind::Threshold});
  Value* is_sampled = b.CreateICmpNE(threshold, b.getInt32(UINT32_MAX));
  Value* is_first =
      b.CreateIsNull(b.CreateOr({b.special("%tid.x"), b.special("%tid.y"), b.special("%tid.z")}));
  b.branch(b.CreateIsNotNull(b.ballot(b.CreateOr(is_first, is_sampled))), [&] {
    Value* count =
        b.CreateMul(b.CreateMul(b.special("%ntid.x"), b.special("%ntid.y")), b.special("%ntid.z"));
    count = b.CreateSelect(is_sampled, b.popcount(b.entry_mask()), count);
    if (action.level == probes::Level::Warp)
      count = b.CreateLShr(b.CreateAdd(count, b.getInt32(31)), 5);
    Value* hash = make_warp_hash(b);
    add_at(b, shard_cell(b, {ArgKind::Cell}, hash), CellKind::Count, b.widen(count),
           b.CreateAnd(b.is_first_of(b.entry_mask()), b.CreateICmpULE(hash, threshold)));
  });
}

void lower_warp_hash(WarpBuilder& b) { b.write_state({ArgKind::WarpHash}, make_warp_hash(b)); }

void lower_drop_unsampled(WarpBuilder& b) {
  Value* is_others = b.CreateIsNull(b.CreateAnd(b.read({ArgKind::CounterLanes}), b.own_lane()));
  Value* value = b.read_state({ArgKind::Accumulator});
  b.write_state({ArgKind::Accumulator},
                b.CreateSelect(b.CreateOr(is_others, is_warp_kept(b)), value, b.getInt64(0)));
}

void lower_flush(WarpBuilder& b, CellKind kind, LaneUse lane_use) {
  Value* address = shard_cell(b, {ArgKind::Cell}, warp_hash(b));
  Value* value = b.read_state({ArgKind::Accumulator});
  if (lane_use == LaneUse::OneLane) {
    address = b.CreateAdd(address, b.widen(b.CreateShl(b.special("%laneid"), 3)));
  }
  if (lane_use != LaneUse::AllLanes) return add_at(b, address, kind, value, b.getTrue());
  if (kind != CellKind::Count) return merge_at(b, address, kind, value);
  // Most often all lanes have counted the same, which one shuffle shows.
  Value* first = b.widen(b.broadcast(b.low_half(value)));
  Value* is_uniform = b.all(b.CreateICmpEQ(value, first));
  // No branch comes first, so ptxas can work all this out while the program's loads are in flight.
  Value* total = b.CreateMul(first, b.widen(b.popcount(b.mask())));
  add_at(b, address, kind, total, b.CreateAnd(is_uniform, b.is_first_of(b.mask())));
  b.branch(b.CreateNot(is_uniform), [&] { merge_at(b, address, kind, value); });
}

void lower_seed(WarpBuilder& b) {
  Value* seed = b.context(offsetof(abi::LaunchContext, launch), 4);
  const auto stir = [&](std::initializer_list<const char*> specials) {
    for (const char* name : specials) {
      seed = b.CreateAdd(b.CreateMul(seed, b.getInt32(0x9E3779B1)), b.special(name));
    }
    seed = b.CreateMul(b.CreateAdd(seed, b.getInt32(0x632BE5AB)), b.getInt32(0x7FEB352D));
    seed = b.CreateXor(seed, b.CreateLShr(seed, 15));
  };
  stir({"%ctaid.z", "%ctaid.y", "%ctaid.x"});
  stir({"%tid.z", "%tid.y", "%tid.x"});
  b.write_state({ArgKind::Random}, seed);
}

void lower_draw(WarpBuilder& b) {
  Value* state = b.CreateMul(b.read_state({ArgKind::Random}), b.getInt32(747796405U));
  b.write_state({ArgKind::Random}, b.CreateAdd(state, b.getInt32(2891336453U)));
}

// Lanes that end early cannot wait for the rest, which may be waiting for them at a barrier. So
// they are counted in memory. The hardware's numbers only suggest a slot: they change under
// preemption.
void lower_warp_start(WarpBuilder& b) {
  Value* hint = b.CreateAdd(b.CreateShl(b.special("%smid"), 6), b.special("%warpid"));
  Value* lanes = b.popcount(b.mask());
  Value* slot = nullptr;
  b.repeat([&](Value* trip) {
    slot = b.CreateAdd(hint, b.CreateMul(trip, b.getInt32(kWarpSlots / 2 + 1)));
    slot = b.CreateAnd(slot, kWarpSlots - 1);
    Value* old = b.asm_if(b.is_first_of(b.mask()), b.getInt32(0),
                          "atom.global.cas.b32 $0, [$2], 0, $3", {slot_address(b, slot), lanes});
    return b.CreateAnd(b.CreateIsNotNull(old), b.CreateICmpULT(trip, b.getInt32(kWarpSlots)));
  });
  b.write_state({ArgKind::WarpSlot}, b.broadcast(slot));
}

void lower_warp_end(WarpBuilder& b) {
  Value* lanes = b.popcount(b.mask());
  Value* slot = b.read_state({ArgKind::WarpSlot});
  Value* old = b.asm_if(b.is_first_of(b.mask()), b.getInt32(0), "atom.global.add.u32 $0, [$2], $3",
                        {slot_address(b, slot), b.CreateNeg(lanes)});
  b.write_state({ArgKind::Guard}, b.CreateICmpEQ(old, lanes));
}

}  // namespace ptxprobe::injector
