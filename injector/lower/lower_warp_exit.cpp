// Finds a warp's last lanes, for `warp.exit`.
//
// Most warps end all at once, which needs no memory. Lanes that end early cannot wait for the rest,
// which may be waiting for them at a barrier. So the parts of such a warp count their lanes in a
// slot of 64 bits:
//
//   the warp's tag (32) | lanes that have passed the slot (26) | lanes that have ended (6)
//
// The first part claims a slot that is all zero. A part that passes over a slot adds its lanes
// there, which keeps that from becoming free, so that the later parts go the same way. The last
// part takes back all that the warp has added.
#include <cstddef>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

constexpr uint32_t kPassedShift = 6;
constexpr uint32_t kEndedMask = (1U << kPassedShift) - 1;

Value* slot_address(WarpBuilder& b, Value* tag, Value* trip) {
  Value* slot =
      b.CreateAnd(b.CreateAdd(tag, b.CreateMul(trip, b.getInt32(0x9E37))), kWarpSlots - 1);
  Value* scratch = b.CreateAdd(b.counters(), b.read({ArgKind::ScratchOffset}));
  return b.CreateAdd(scratch, b.widen(b.CreateShl(b.non_uniform(slot), 3)));
}

/// Two warps of a launch differ unless they are billions apart.
Value* tag_of_warp(WarpBuilder& b) {
  Value* tag =
      b.CreateMul(b.context(offsetof(abi::LaunchContext, launch), 4), b.getInt32(0x9E3779B9));
  for (const std::string axis : {"z", "y", "x"}) {
    if (axis != "z") tag = b.CreateMul(tag, b.CreateOr(b.special("%nctaid." + axis), 1));
    tag = b.CreateAdd(tag, b.special("%ctaid." + axis));
  }
  Value* warp = b.low_half(lower_thread_field(b, probes::Field::Warp));
  return b.CreateAdd(b.CreateMul(tag, b.getInt32(33)), warp);
}

/// Fewer than 32 in the last warp of some blocks.
Value* lanes_of_warp(WarpBuilder& b) {
  Value* threads = b.block_threads();
  Value* first = b.CreateShl(b.low_half(lower_thread_field(b, probes::Field::Warp)), 5);
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, b.CreateSub(threads, first),
                                 b.getInt32(32));
}

/// Whether these lanes are the last. The answer is in the first of them.
Value* count_ended_lanes(WarpBuilder& b) {
  Value* lanes = b.popcount(b.entry_mask());
  Value* all_lanes = lanes_of_warp(b);
  Value* counts = b.CreateAnd(b.is_first_of(b.entry_mask()), b.CreateICmpNE(lanes, all_lanes));
  Value* tag = tag_of_warp(b);
  const auto swap = [&](Value* tries, Value* slot, Value* expected, Value* wanted) {
    return b.asm_if(tries, expected, "atom.global.cas.b64 $0, [$2], $3, $4",
                    {slot, expected, wanted});
  };

  Value* last_trip = nullptr;
  Value* ended = nullptr;
  Value* is_last = nullptr;
  b.repeat([&](Value* trip) {
    Value* slot = slot_address(b, tag, last_trip = trip);
    Value* is_own = nullptr;
    b.repeat([&](Value*) {
      Value* seen = swap(counts, slot, b.getInt64(0), b.pair(lanes, tag));
      Value* has_tag = b.CreateICmpEQ(b.low_half(b.CreateLShr(seen, 32)), tag);
      ended = b.CreateAnd(b.low_half(seen), kEndedMask);
      is_own = b.CreateOr(b.CreateIsNull(seen), b.CreateAnd(has_tag, b.CreateIsNotNull(ended)));
      is_last = b.CreateAnd(is_own, b.CreateICmpEQ(b.CreateAdd(ended, lanes), all_lanes));
      Value* added = b.CreateSelect(is_own, lanes, b.CreateShl(lanes, kPassedShift));
      Value* adds = b.CreateAnd(b.CreateIsNotNull(seen), b.CreateNot(is_last));
      return b.CreateICmpNE(swap(adds, slot, seen, b.CreateAdd(seen, b.widen(added))), seen);
    });
    return b.CreateAnd(b.CreateNot(is_own), b.CreateICmpULT(trip, b.getInt32(kWarpSlots)));
  });

  Value* takes_back = b.CreateAnd(counts, is_last);
  b.repeat([&](Value* trip) {
    Value* is_passed = b.CreateICmpULT(trip, last_trip);
    Value* added = b.CreateSelect(is_passed, b.widen(b.CreateShl(all_lanes, kPassedShift)),
                                  b.pair(ended, tag));
    b.asm_volatile(b.getVoidTy(), "@$0 red.global.add.u64 [$1], $2",
                   {takes_back, slot_address(b, tag, trip), b.CreateNeg(added)});
    return b.CreateAnd(takes_back, is_passed);
  });
  b.sync_warp();
  return b.CreateAnd(is_last, b.is_first_of(b.entry_mask()));
}

}  // namespace

void lower_warp_end(WarpBuilder& b) {
  const Values is_last = b.fast_path(b.is_whole_warp(), {b.CreateIsNull(b.special("%laneid"))},
                                     [&] { return Values{count_ended_lanes(b)}; });
  b.write_state({ArgKind::Guard}, is_last.front());
}

}  // namespace ptxprobe::injector
