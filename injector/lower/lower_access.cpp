// Computes `sectors`, `sectors_needed`, `bank_conflicts` and `same_addr_lanes` across a warp.
//
// An access is aligned to its width, so it lies in one sector, and two are equal or disjoint.
// `match.any` costs a step for each distinct value, so common patterns are tested first without it.
#include <algorithm>
#include <bit>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;

constexpr uint32_t kSectorShift = std::countr_zero(kSectorBytes);
constexpr uint32_t kPassBytes = 128;

/// Some of the warp's lanes.
struct Lanes {
  Lanes(WarpBuilder& builder, Value* holds_here)
      : b(builder), has_this(holds_here), all(b.ballot(holds_here)) {}

  /// How many of them below this lane have the same key.
  Value* rank(Value* key) const {
    return b.popcount(b.CreateAnd({b.match(key), all, b.lower_lanes()}));
  }
  Lanes where(Value* holds) const { return {b, b.CreateAnd(holds, has_this)}; }
  /// One of them for each distinct key.
  Lanes distinct(Value* key) const { return where(b.CreateIsNull(rank(key))); }
  Value* count() const { return b.popcount(all); }
  Value* each(Value* holds) const { return b.all(b.CreateOr(holds, b.CreateNot(has_this))); }

  WarpBuilder& b;
  Value* has_this;
  Value* all;
};

/// The lanes in whose `value` that bit is as in this lane's.
Value* lanes_agreeing(WarpBuilder& b, Value* value, uint32_t bit) {
  Value* is_set = b.CreateIsNotNull(b.CreateAnd(value, bit));
  Value* set = b.ballot(is_set);
  return b.CreateSelect(is_set, set, b.CreateNot(set));
}

// ---- Sectors

/// Gives `sectors` and `sectors_needed`; 0 for one that the action does not read.
class SectorCounter {
 public:
  SectorCounter(const Lanes& lanes, Value* address, const Action& action)
      : b_(lanes.b), lanes_(lanes), address_(address), action_(action) {}

  Values run() const {
    if (!action_.has_fast_paths) return in_general();
    // If addresses ascend with the lane, count the lanes that differ from their predecessor.
    Value* earlier = b_.shuffle(address_, b_.previous_lane(lanes_.all));
    Value* changed = b_.CreateXor(address_, earlier);
    Value* rises = b_.CreateAnd(b_.CreateIsNull(b_.CreateLShr(changed, 32)),
                                b_.CreateICmpUGE(b_.low_half(address_), b_.low_half(earlier)));
    const auto count_above = [&](uint32_t shift) {
      const Lanes steps =
          lanes_.where(b_.CreateIsNotNull(b_.CreateLShr(b_.low_half(changed), shift)));
      Value* first =
          lanes_.has_this == b_.getTrue() ? b_.getTrue() : b_.CreateIsNotNull(lanes_.all);
      return b_.CreateAdd(steps.count(), b_.CreateZExt(first, b_.getInt32Ty()));
    };
    const Values counts = wanted([&] { return count_above(kSectorShift); },
                                 [&] { return sectors_for(whole_accesses(count_above(0))); });
    return b_.fast_path(lanes_.each(b_.CreateAnd(rises, is_whole())), counts,
                        [&] { return scattered(); });
  }

 private:
  Values wanted(const std::function<Value*()>& used, const std::function<Value*()>& needed) const {
    return {action_.reads(Field::Sectors) ? used() : b_.getInt32(0),
            action_.reads(Field::SectorsNeeded) ? needed() : b_.getInt32(0)};
  }
  Value* size() const { return b_.low_half(b_.read({ArgKind::Size})); }
  Value* is_whole() const {
    if (!action_.access.is_copy) return b_.getTrue();
    return b_.CreateICmpEQ(size(), b_.getInt32(action_.access.lane_bytes));
  }
  Value* whole_accesses(Value* count) const {
    return b_.CreateMul(count, b_.getInt32(action_.access.lane_bytes));
  }
  Value* sectors_for(Value* bytes) const {
    return b_.CreateLShr(b_.CreateAdd(bytes, b_.getInt32(kSectorBytes - 1)), kSectorShift);
  }

  /// Only one match has many distinct values. Ballots tell the addresses in a sector apart.
  Values scattered() const {
    Value* sector = b_.CreateLShr(address_, kSectorShift);
    Value* peers = b_.CreateAnd({b_.match(b_.low_half(sector)),
                                 b_.match(b_.low_half(b_.CreateLShr(sector, 32))), lanes_.all,
                                 b_.lower_lanes()});
    const auto firsts = [&] { return lanes_.where(b_.CreateIsNull(peers)); };
    Value* used = action_.reads(Field::Sectors) ? firsts().count() : b_.getInt32(0);
    if (!action_.reads(Field::SectorsNeeded)) return {used, b_.getInt32(0)};
    const uint32_t width = action_.access.lane_bytes;
    for (uint32_t bit = std::has_single_bit(width) ? width : 1; bit < kSectorBytes; bit *= 2)
      peers = b_.CreateAnd(peers, lanes_agreeing(b_, b_.low_half(address_), bit));
    return {used, sectors_for(bytes_of(firsts()))};
  }

  Values in_general() const {
    return wanted([&] { return lanes_.distinct(b_.CreateLShr(address_, kSectorShift)).count(); },
                  [&] { return sectors_for(bytes_of(lanes_.distinct(address_))); });
  }

  Value* bytes_of(const Lanes& distinct) const {
    if (!action_.access.is_copy) return whole_accesses(distinct.count());
    // Sums the lanes' sizes with one ballot for each bit, of which there are few.
    Value* bytes = b_.getInt32(0);
    for (uint32_t bit = 1; bit <= action_.access.lane_bytes; bit *= 2) {
      Value* count = distinct.where(b_.CreateIsNotNull(b_.CreateAnd(size(), bit))).count();
      bytes = b_.CreateAdd(bytes, b_.CreateMul(count, b_.getInt32(bit)));
    }
    return bytes;
  }

  WarpBuilder& b_;
  const Lanes& lanes_;
  Value* address_;
  const Action& action_;
};

// ---- Banks

/// Shared memory serves 128 bytes in a pass, so wide accesses go by groups: half or quarter warps.
/// A group takes as many passes as it has distinct addresses in its fullest bank.
class ConflictCounter {
 public:
  ConflictCounter(const Lanes& lanes, Value* address, const AccessShape& shape)
      : b_(lanes.b),
        lanes_(lanes),
        shape_(shape),
        width_(shape.bank_width()),
        banks_(kPassBytes / width_),
        unit_(b_.CreateLShr(b_.low_half(address), std::countr_zero(width_))),
        group_lanes_(b_.getInt32(banks_)) {
    if (!shape.is_plain_load || width_ == kBankBytes) return;
    // If lanes load the same address in pairs, a group holds twice as many lanes.
    Value* near = neighbours_agree(1);
    group_lanes_ = b_.CreateSelect(b_.CreateOr(near, neighbours_agree(2)), b_.getInt32(2 * banks_),
                                   group_lanes_);
  }

  Value* run() const {
    Value* is_free = shape_.is_narrow() ? is_in_one_row() : is_alone_in_bank();
    return b_
        .fast_path(lanes_.each(is_free), {b_.getInt32(0)}, [&] { return Values{in_general()}; })
        .front();
  }

  Value* in_general() const {
    const auto in_group = [&](Value* key) {
      if (width_ == kBankBytes) return key;
      return b_.CreateOr(b_.CreateMul(key, b_.getInt32(32 / banks_)),
                         b_.CreateLShr(first_of_group(), std::countr_zero(banks_)));
    };
    // Copies to the same address are not combined.
    const Lanes addresses = shape_.is_copy ? lanes_ : lanes_.distinct(in_group(unit_));
    Value* pass = addresses.rank(in_group(b_.CreateAnd(unit_, banks_ - 1)));
    return addresses.where(b_.CreateIsNotNull(pass)).distinct(in_group(pass)).count();
  }

 private:
  /// Whether every lane's neighbour at `distance` takes no part or has its address.
  Value* neighbours_agree(uint32_t distance) const {
    Value* self = b_.special("%laneid");
    Value* neighbour = b_.CreateXor(self, distance);
    Value* takes_part = b_.CreateTrunc(b_.CreateLShr(lanes_.all, neighbour), b_.getInt1Ty());
    Value* theirs = b_.shuffle(unit_, b_.CreateSelect(takes_part, neighbour, self));
    return lanes_.each(b_.CreateICmpEQ(theirs, unit_));
  }

  Value* first_of_group() const {
    return b_.CreateAnd(b_.special("%laneid"), b_.CreateNeg(group_lanes_));
  }

  /// Whether it is within 128 bytes of the first lane's address.
  Value* is_in_one_row() const {
    return b_.CreateICmpULT(b_.CreateSub(unit_, b_.broadcast(unit_)), b_.getInt32(banks_));
  }

  /// Whether no earlier lane of its group has another address in its bank.
  Value* is_alone_in_bank() const {
    Value* peers =
        b_.CreateAnd(lanes_.all, b_.CreateShl(b_.getInt32(UINT32_MAX), first_of_group()));
    for (uint32_t bit = 1; bit < banks_; bit *= 2)
      peers = b_.CreateAnd(peers, lanes_agreeing(b_, unit_, bit));
    if (!shape_.is_plain_load) return b_.CreateIsNull(b_.CreateAnd(peers, b_.lower_lanes()));
    return b_.CreateICmpEQ(b_.shuffle(unit_, b_.previous_lane(peers)), unit_);
  }

  WarpBuilder& b_;
  const Lanes& lanes_;
  const AccessShape& shape_;
  uint32_t width_;
  uint32_t banks_;
  Value* unit_;
  Value* group_lanes_;
};

}  // namespace

std::map<Field, Value*> lower_access_field(WarpBuilder& b, Field field, const Action& action,
                                           Value* is_active) {
  const AccessShape& shape = action.access;
  const bool is_shared_side = field == Field::BankConflicts;
  Value* address =
      b.read({is_shared_side && shape.is_copy ? ArgKind::SharedAddress : ArgKind::Address});
  Value* takes_part = is_active;
  const auto require = [&](Value* condition) { takes_part = b.CreateAnd(takes_part, condition); };
  if (shape.lanes < 32) require(b.CreateICmpULT(b.special("%laneid"), b.getInt32(shape.lanes)));
  if (shape.is_copy && !is_shared_side) {
    require(b.CreateIsNotNull(b.read({ArgKind::Size})));
  }
  if (shape.is_generic && field != Field::SameAddrLanes) {
    require(is_in_space(b, is_shared_side ? "shared" : "global"));
  }

  const Lanes lanes(b, takes_part);
  if (field == Field::BankConflicts) {
    const ConflictCounter counter(lanes, address, shape);
    // For a narrow access, the test that it has failed covers the fast path.
    const bool is_tested = action.is_unusual && shape.is_narrow();
    return {{field,
             b.widen(action.has_fast_paths && !is_tested ? counter.run() : counter.in_general())}};
  }
  if (field != Field::SameAddrLanes) {
    const Values counts = SectorCounter(lanes, address, action).run();
    return {{Field::Sectors, b.widen(counts[0])}, {Field::SectorsNeeded, b.widen(counts[1])}};
  }
  Value* rank = lanes.rank(address);
  if (shape.is_generic) rank = b.CreateSelect(is_in_space(b, "local"), b.getInt32(0), rank);
  return {{field, b.widen(lanes.distinct(rank).count())}};
}

}  // namespace ptxprobe::injector
