#include "injector/rewrite/usual_case.h"

#include <algorithm>
#include <bit>

namespace ptxprobe::injector {

using namespace ptxparse;

Operand UsualTests::is_unusual(const ReadyStep& ready, UsualCase usual) {
  if (usual == UsualCase::Uniform) {
    const Operand& taken = ready.inputs->at({ArgKind::Guard});
    return code_.test("not.pred", {code_.test("vote.sync.uni.pred", {taken, lanes_})});
  }
  Operand fails = usual == UsualCase::Coalesced ? is_scattered(ready) : may_conflict(ready);
  if (!ready.step->action.is_guarded) return fails;
  const Operand is_off = code_.test("not.pred", {ready.inputs->at({ArgKind::Guard})});
  return code_.test("or.pred", {fails, is_off});
}

// A sector's first lane is at its start, and not below the lane before. Each other lane follows the
// one before it.
Operand UsualTests::is_scattered(const ReadyStep& ready) {
  const AccessShape& access = ready.step->action.access;
  const Operand low = code_.fresh("b32");
  const Operand high = code_.fresh("b32");
  code_.add("mov.b64", {vector_of({low, high}), ready.inputs->at({ArgKind::Address})});
  const Operand before = code_.b32("sub.u32", {lane(), integer(1)});
  const Operand from = code_.b32("max.s32", {before, integer(0)});
  const Operand earlier = shuffle(low, from);
  const Operand place =
      code_.b32("and.b32", {lane(), integer(kSectorBytes / access.lane_bytes - 1)});
  const Operand expected =
      code_.b32("selp.b32", {code_.b32("and.b32", {low, integer(~(kSectorBytes - 1))}),
                             code_.b32("add.u32", {earlier, integer(access.lane_bytes)}),
                             code_.test("setp.eq.u32", {place, integer(0)})});
  Operand fails = code_.test("setp.ne.u32", {low, expected});
  code_.add("setp.lt.or.u32", {fails, low, earlier, fails});
  code_.add("setp.ne.or.u32", {fails, high, shuffle(high, from), fails});
  if (access.is_copy) {
    code_.add("setp.ne.or.u64",
              {fails, ready.inputs->at({ArgKind::Size}), integer(access.lane_bytes), fails});
  }
  return fails;
}

// Wide accesses are served by half or quarter warps. It is enough that each lane has banks of its
// own in its part, or that all are at one address or, if they are narrow, within 32 words.
Operand UsualTests::may_conflict(const ReadyStep& ready) {
  const AccessShape& access = ready.step->action.access;
  const uint32_t width =
      std::max(access.machine_bytes != 0 ? access.machine_bytes : access.lane_bytes, kBankBytes);
  const uint32_t part = Stripes::kLanes * kBankBytes / width;
  const Operand address =
      code_.b32("cvt.u32.u64",
                {ready.inputs->at({access.is_copy ? ArgKind::SharedAddress : ArgKind::Address})});
  const Operand unit = code_.b32("shr.u32", {address, integer(std::countr_zero(width))});
  Operand seat = code_.b32("bfi.b32", {unit, lane(), integer(0), integer(std::countr_zero(part))});
  if (access.lanes < Stripes::kLanes) {
    const Operand takes_part = code_.test("setp.lt.u32", {lane(), integer(access.lanes)});
    seat = code_.b32("selp.b32", {seat, lane(), takes_part});
  }
  const Operand seats =
      code_.b32("redux.sync.or.b32", {code_.b32("shl.b32", {integer(1), seat}), lanes_});
  Operand fails = code_.test("setp.ne.u32", {seats, integer(UINT32_MAX)});
  if (!access.is_plain_load) return fails;
  const Operand distance = code_.b32("sub.u32", {unit, shuffle(unit, integer(0))});
  code_.add("setp.ge.and.u32", {fails, distance, integer(width == kBankBytes ? part : 1), fails});
  return fails;
}

Operand UsualTests::lane() {
  if (!lane_) lane_ = code_.b32("mov.u32", {name("%laneid")});
  return *lane_;
}

/// In part of a warp each lane reads itself, since `from` may be inactive.
Operand UsualTests::shuffle(const Operand& value, const Operand& from) {
  if (!is_whole_) is_whole_ = code_.test("setp.eq.u32", {lanes_, integer(UINT32_MAX)});
  const Operand source = code_.b32("selp.b32", {from, lane(), *is_whole_});
  return code_.b32("shfl.sync.idx.b32", {value, source, integer(31), lanes_});
}

}  // namespace ptxprobe::injector
