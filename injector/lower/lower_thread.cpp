#include "injector/lower/lower_thread.h"

#include <cstddef>

#include "injector/plan/plan.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using Kind = Port::Kind;

Value* slot_address(WarpBuilder& b, Value* slot) {
  Value* scratch = b.CreateAdd(b.counters(), b.read({Kind::ScratchOffset}, b.getInt64Ty()));
  return b.CreateAdd(scratch, b.widen(b.CreateShl(b.as_own(slot), 2)));
}

}  // namespace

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
  b.write_state({Kind::Random}, seed);
}

void lower_draw(WarpBuilder& b) {
  Value* state = b.CreateMul(b.read_state({Kind::Random}, b.getInt32Ty()), b.getInt32(747796405U));
  b.write_state({Kind::Random}, b.CreateAdd(state, b.getInt32(2891336453U)));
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
    Value* old = b.fixed_if(b.is_first_of(b.mask()), b.getInt32(0),
                            "atom.global.cas.b32 $0, [$2], 0, $3", {slot_address(b, slot), lanes});
    return b.CreateAnd(b.CreateIsNotNull(old), b.CreateICmpULT(trip, b.getInt32(kWarpSlots)));
  });
  b.write_state({Kind::WarpSlot}, b.broadcast(slot));
}

void lower_warp_end(WarpBuilder& b) {
  Value* lanes = b.popcount(b.mask());
  Value* slot = b.read_state({Kind::WarpSlot}, b.getInt32Ty());
  Value* old =
      b.fixed_if(b.is_first_of(b.mask()), b.getInt32(0), "atom.global.add.u32 $0, [$2], $3",
                 {slot_address(b, slot), b.CreateNeg(lanes)});
  b.write_state({Kind::Guard}, b.CreateICmpEQ(old, lanes));
}

}  // namespace ptxprobe::injector
