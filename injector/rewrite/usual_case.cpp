#include "injector/rewrite/usual_case.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// A part of such an access is usual if the whole is.
bool is_narrow_shared(const ReadyStep& ready) {
  return ready.pass().passes == Passes::ConflictFree && ready.step->action.access.is_narrow();
}

/// Each test gives a predicate that holds in some lane unless the case is usual.
class Tests {
 public:
  Tests(CodeWriter& code, Operand lanes) : code_(code), lanes_(std::move(lanes)) {}

  const Operand& is_whole_warp() const { return is_whole_warp_; }

  Operand is_unusual(const ReadyStep& ready) {
    if (is_narrow_shared(ready)) return narrow_may_conflict(ready);
    const bool is_global = ready.pass().passes == Passes::Coalesced;
    Operand fails = is_global ? is_scattered(ready) : wide_may_conflict(ready);
    if (!ready.step->action.is_guarded) return fails;
    const Operand is_off = code_.test("not.pred", {ready.inputs->at({ArgKind::Guard})});
    return code_.test("or.pred", {fails, is_off});
  }

 private:
  // A sector's first lane is at its start, and not below the lane before. Each other lane follows
  // the one before it.
  Operand is_scattered(const ReadyStep& ready) {
    const AccessShape& access = ready.step->action.access;
    const Operand low = code_.fresh("b32");
    const Operand high = code_.fresh("b32");
    code_.add("mov.b64", {vector_of({low, high}), ready.inputs->at({ArgKind::Address})});
    const Operand earlier = in_lane_before(low);
    const Operand place =
        code_.b32("and.b32", {lane_, integer(kSectorBytes / access.lane_bytes - 1)});
    const Operand expected =
        code_.b32("selp.b32", {code_.b32("and.b32", {low, integer(~(kSectorBytes - 1))}),
                               code_.b32("add.u32", {earlier, integer(access.lane_bytes)}),
                               code_.test("setp.eq.u32", {place, integer(0)})});
    Operand fails = code_.test("setp.ne.u32", {low, expected});
    code_.add("setp.lt.or.u32", {fails, low, earlier, fails});
    code_.add("setp.ne.or.u32", {fails, high, in_lane_before(high), fails});
    if (access.is_copy) {
      code_.add("setp.ne.or.u64",
                {fails, ready.inputs->at({ArgKind::Size}), integer(access.lane_bytes), fails});
    }
    return fails;
  }

  // It is enough that each lane has a bank of its own, or that all are within 32 words.
  Operand narrow_may_conflict(const ReadyStep& ready) {
    const Operand word = unit_of(ready);
    Operand fails = shares_banks(ready.step->action.access, word);
    if (!ready.step->action.is_guarded) {
      const Operand lowest = code_.b32("redux.sync.min.u32", {word, lanes_});
      code_.add("setp.ge.and.u32",
                {fails, code_.b32("sub.u32", {word, lowest}), integer(Stripes::kLanes), fails});
      return fails;
    }
    const Operand& guard = ready.inputs->at({ArgKind::Guard});
    const Operand lowest = code_.b32(
        "redux.sync.min.u32", {code_.b32("selp.b32", {word, integer(UINT32_MAX), guard}), lanes_});
    const Operand distance =
        code_.b32("selp.b32", {code_.b32("sub.u32", {word, lowest}), integer(0), guard});
    code_.add("setp.ge.and.u32", {fails, distance, integer(Stripes::kLanes), fails});
    code_.add("setp.eq.or.u32", {fails, lowest, integer(UINT32_MAX), fails});
    return fails;
  }

  // It is enough that each lane has banks of its own, or that all load one address.
  Operand wide_may_conflict(const ReadyStep& ready) {
    const AccessShape& access = ready.step->action.access;
    const Operand unit = unit_of(ready);
    Operand fails = shares_banks(access, unit);
    if (access.is_plain_load)
      code_.add("setp.ne.and.u32", {fails, unit, in_lane_before(unit), fails});
    return fails;
  }

  /// The shared address, in units of the access's width.
  Operand unit_of(const ReadyStep& ready) {
    const AccessShape& access = ready.step->action.access;
    const Operand& address =
        ready.inputs->at({access.is_copy ? ArgKind::SharedAddress : ArgKind::Address});
    return code_.b32("shr.u32", {code_.b32("cvt.u32.u64", {address}),
                                 integer(std::countr_zero(access.bank_width()))});
  }

  /// Unless all 32 lanes differ in their banks, or in the half or quarter warp that is served.
  Operand shares_banks(const AccessShape& access, const Operand& unit) {
    const uint32_t part = Stripes::kLanes * kBankBytes / access.bank_width();
    Operand seat = code_.b32("bfi.b32", {unit, lane_, integer(0), integer(std::countr_zero(part))});
    if (access.lanes < Stripes::kLanes) {
      const Operand takes_part = code_.test("setp.lt.u32", {lane_, integer(access.lanes)});
      seat = code_.b32("selp.b32", {seat, lane_, takes_part});
    }
    const Operand seats =
        code_.b32("redux.sync.or.b32", {code_.b32("shl.b32", {integer(1), seat}), lanes_});
    return code_.test("setp.ne.u32", {seats, integer(UINT32_MAX)});
  }

  /// Lane 0 reads itself. So does each lane in part of a warp, since its neighbour may be inactive.
  Operand in_lane_before(const Operand& value) {
    if (!distance_) distance_ = code_.b32("selp.b32", {integer(1), integer(0), is_whole_warp_});
    return code_.b32("shfl.sync.up.b32", {value, *distance_, integer(0), lanes_});
  }

  CodeWriter& code_;
  const Operand lanes_;
  const Operand lane_ = code_.b32("mov.u32", {name("%laneid")});
  const Operand is_whole_warp_ = code_.test("setp.eq.u32", {lanes_, integer(UINT32_MAX)});
  std::optional<Operand> distance_;
};

}  // namespace

UnusualCases find_unusual_cases(CodeWriter& code, std::span<const ReadyStep> steps,
                                const Operand& lanes) {
  UnusualCases found;
  uint32_t of_whole_warps = 0;
  for (const ReadyStep& ready : steps) {
    const uint32_t bit = ready.pass().lane_bit();
    found.tested |= bit;
    if (!is_narrow_shared(ready)) of_whole_warps |= bit;
  }
  found.needs_whole_warp = of_whole_warps == found.tested;

  Tests tests(code, lanes);
  const Operand bits =
      code.b32("selp.b32", {integer(0), integer(of_whole_warps), tests.is_whole_warp()});
  for (const ReadyStep& ready : steps) {
    const Operand bit = integer(ready.pass().lane_bit());
    code.add("or.b32",
             {bits, bits, code.b32("selp.b32", {bit, integer(0), tests.is_unusual(ready)})});
  }
  found.bits = code.b32("redux.sync.or.b32", {bits, lanes});
  return found;
}

}  // namespace ptxprobe::injector
