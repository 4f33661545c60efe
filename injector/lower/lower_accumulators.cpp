#include "injector/lower/lower_accumulators.h"

#include <cstddef>
#include <optional>

#include "injector/lower/lower_cells.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using Kind = Port::Kind;

/// Its high bits are spread evenly over any run of warps, blocks or launches.
Value* make_warp_hash(WarpBuilder& b) {
  Value* hash = b.getInt32(0x632BE5AB);
  const auto add = [&](Value* number, uint32_t step) {
    hash = b.CreateAdd(b.CreateMul(number, b.getInt32(step)), hash);
  };
  add(b.context(offsetof(abi::LaunchContext, launch), 4), 0x6A09E667);
  add(b.special("%ctaid.x"), 0x9E3779B9);
  add(b.special("%ctaid.y"), 0xBB67AE85);
  add(b.CreateTrunc(lower_thread_field(b, probes::Field::Warp), b.getInt32Ty()), 0xA54FF53B);
  return b.as_own(hash);
}

Value* warp_hash(WarpBuilder& b) { return b.read({Kind::WarpHash}, b.getInt32Ty()); }

/// Whether a probe that was given a rate after it was compiled keeps what this warp has counted.
Value* is_warp_kept(WarpBuilder& b) {
  return b.CreateICmpULE(warp_hash(b), b.read({Kind::Threshold}, b.getInt32Ty()));
}

}  // namespace

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  for (uint32_t i = 0; i < action.updates.size(); ++i) {
    const Port port{Kind::Accumulator, i};
    Value* value = contribution(b, terms, action.updates[i], fires).front();
    b.write_state(port,
                  combine(b, action.updates[i].kind, b.read_state(port, b.getInt64Ty()), value));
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

  Value* absent = b.CreateAnd(b.read({Kind::Homes}, b.getInt32Ty()), b.CreateNot(b.first_mask()));
  Value* is_home = b.CreateIsNull(absent);
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    std::optional<Port> accumulator;
    Value* own = b.getInt64(0);
    for (uint32_t i = 0; i < values.size(); ++i) {
      if (merged_as(action.updates[i].kind) != kind) continue;
      accumulator = {Kind::Accumulator, i};
      Value* is_own = b.CreateICmpEQ(b.special("%laneid"), b.read({Kind::Home, i}, b.getInt32Ty()));
      own = b.CreateSelect(b.CreateAnd(is_own, is_home), values[i], own);
    }
    if (!accumulator) continue;
    b.write_state(*accumulator, combine(b, kind, b.read_state(*accumulator, b.getInt64Ty()), own));
  }
  b.branch(b.CreateNot(is_home), [&] {
    Value* adds = b.CreateAnd(b.is_first_of(b.first_mask()), is_warp_kept(b));
    for (uint32_t i = 0; i < values.size(); ++i) {
      add_at(b, shard_cell(b, {Kind::Cell, i}, warp_hash(b)), action.updates[i].kind, values[i],
             adds);
    }
  });
}

void update_for_block(WarpBuilder& b, const Action& action) {
  // Under a rate, each warp speaks for itself.
  Value* threshold = b.read({Kind::Threshold}, b.getInt32Ty());
  Value* is_sampled = b.CreateICmpNE(threshold, b.getInt32(UINT32_MAX));
  Value* is_first =
      b.CreateIsNull(b.CreateOr({b.special("%tid.x"), b.special("%tid.y"), b.special("%tid.z")}));
  b.branch(b.CreateIsNotNull(b.ballot(b.CreateOr(is_first, is_sampled))), [&] {
    Value* count =
        b.CreateMul(b.CreateMul(b.special("%ntid.x"), b.special("%ntid.y")), b.special("%ntid.z"));
    count = b.CreateSelect(is_sampled, b.popcount(b.first_mask()), count);
    if (action.level == probes::Level::Warp)
      count = b.CreateLShr(b.CreateAdd(count, b.getInt32(31)), 5);
    Value* hash = make_warp_hash(b);
    add_at(b, shard_cell(b, {Kind::Cell}, hash), CellKind::Count, b.widen(count),
           b.CreateAnd(b.is_first_of(b.first_mask()), b.CreateICmpULE(hash, threshold)));
  });
}

void lower_warp_hash(WarpBuilder& b) { b.write_state({Kind::WarpHash}, make_warp_hash(b)); }

void lower_thinning(WarpBuilder& b) {
  Value* is_others =
      b.CreateIsNull(b.CreateAnd(b.read({Kind::Homes}, b.getInt32Ty()), b.own_lane()));
  Value* value = b.read_state({Kind::Accumulator}, b.getInt64Ty());
  b.write_state({Kind::Accumulator},
                b.CreateSelect(b.CreateOr(is_others, is_warp_kept(b)), value, b.getInt64(0)));
}

void lower_flush(WarpBuilder& b, CellKind kind, Holders holders) {
  Value* address = shard_cell(b, {Kind::Cell}, warp_hash(b));
  Value* value = b.read_state({Kind::Accumulator}, b.getInt64Ty());
  if (holders == Holders::OneLane) {
    address = b.CreateAdd(address, b.widen(b.CreateShl(b.special("%laneid"), 3)));
  }
  if (holders != Holders::AllLanes) return add_at(b, address, kind, value, b.getTrue());
  if (kind != CellKind::Count) return merge_at(b, address, kind, value);
  // Most often all lanes have counted the same, which one shuffle shows.
  Value* first = b.widen(b.broadcast(b.CreateTrunc(value, b.getInt32Ty())));
  Value* is_uniform = b.all(b.CreateICmpEQ(value, first));
  // No branch comes first, so ptxas can work all this out while the program's loads are in flight.
  Value* total = b.CreateMul(first, b.widen(b.popcount(b.mask())));
  add_at(b, address, kind, total, b.CreateAnd(is_uniform, b.is_first_of(b.mask())));
  b.branch(b.CreateNot(is_uniform), [&] { merge_at(b, address, kind, value); });
}

}  // namespace ptxprobe::injector
