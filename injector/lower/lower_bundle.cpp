// Writes a bundle of records (runtime/abi/bundle.h) in line, or has the device runtime do so.
// runtime/abi/layout.h describes the ring protocol.
#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <utility>

#include "injector/lower/lowering.h"
#include "runtime/abi/bundle.h"

namespace ptxprobe::injector {
namespace {

using abi::Channel;
using abi::LaunchContext;
using abi::Ring;
using probes::Field;

constexpr uint32_t kAlignmentShift = 4;
static_assert(abi::kRecordAlignment == 1U << kAlignmentShift);
constexpr uint32_t kHeaderUnits = sizeof(abi::RecordHeader) / abi::kRecordAlignment;

/// The records of one pass, in registers.
struct Records {
  struct Word {
    Value* value;  ///< 64 bits, or the 32 of a shift.
    Value* fires;
    bool is_uniform = true;
    std::optional<uint32_t> base;  ///< If it is shifted.
  };

  Records(WarpBuilder& b, std::span<const BundledAction> actions) {
    std::vector<uint32_t> addresses;  // By action: the first word that is its `addr`.
    for (const BundledAction& own : actions) {
      const Action& action = *own.action;
      b.set_step(addresses.size());
      addresses.push_back(words.size() +
                          (std::ranges::find_if(action.words, is_address) - action.words.begin()));
      TermLowering terms(b, action);
      Value* fires = b.CreateAnd(terms.term(action.trigger, terms.is_active()), terms.is_active());
      if (action.level == probes::Level::Warp) fires = b.is_first_of(b.ballot(fires));
      firsts |= 1U << words.size();
      if (action.words.empty()) words.push_back({b.getInt64(0), fires});
      for (const probes::Term& term : action.words) {
        if (own.base && is_address(term)) {
          shifted |= 1U << words.size();
          words.push_back({b.read({ArgKind::Shift}), fires, true, addresses[*own.base]});
        } else {
          words.push_back({b.bits_of(terms.term(term, fires)), fires, is_warp_uniform(term)});
        }
      }
    }
  }

  std::vector<Word> words;
  uint32_t shifted = 0;  ///< As in abi::BundleRequest.
  uint32_t firsts = 0;
};

/// Space in this warp's ring, reserved by its first lane.
class Reservation {
 public:
  /// Starts to load the ring's state. That needs no branch, so the code that follows overlaps it.
  explicit Reservation(WarpBuilder& builder) : b_(builder) {
    Value* slot = b_.non_uniform(
        b_.CreateAdd(b_.CreateMul(b_.special("%smid"), field(offsetof(Channel, slots_per_sm), 32)),
                     b_.special("%warpid")));
    // A slot past the last ring loads that one's state, but leaves its records to the emitter.
    index_ = b_.CreateBinaryIntrinsic(
        llvm::Intrinsic::umin, slot,
        b_.CreateSub(field(offsetof(Channel, ring_count), 32), b_.getInt32(1)));
    has_ring_ = b_.CreateICmpEQ(index_, slot);
    ring_ = b_.CreateAdd(field(offsetof(Channel, rings), 64),
                         b_.CreateMul(b_.widen(index_), b_.getInt64(sizeof(Ring))));
    static_assert(offsetof(Ring, state) == 0 && offsetof(Ring, shipped) == 8);
    // Of two loads, ptxas may start the second only once the first is over.
    Value* both = b_.asm_volatile(llvm::StructType::get(b_.getInt64Ty(), b_.getInt64Ty()),
                                  "ld.relaxed.gpu.global.v2.u64 {$0, $1}, [$2]", {ring_});
    state_ = b_.CreateExtractValue(both, 0);
    shipped_ = b_.low_half(b_.CreateExtractValue(both, 1));
  }

  /// One compare-and-swap, if `may` holds. It fails if the probe is sampled, if the ring must be
  /// shipped or wrap, or if another warp wins. Returns whether it succeeded.
  Value* take(Value* units, Value* may) {
    Value* ring_bytes = field(offsetof(Channel, ring_bytes), 32);
    Value* head = b_.low_half(b_.CreateLShr(state_, 32));
    Value* bytes = b_.CreateShl(units, kAlignmentShift);
    Value* offset = b_.CreateAnd(head, b_.CreateSub(ring_bytes, b_.getInt32(1)));
    Value* tries = b_.CreateAnd({is_leader_, has_ring_, b_.is_unsampled(), may,
                                 b_.CreateICmpULE(b_.CreateAdd(offset, bytes), ring_bytes),
                                 b_.CreateICmpULT(b_.CreateSub(b_.CreateAdd(head, bytes), shipped_),
                                                  field(offsetof(Channel, chunk_bytes), 32))});
    Value* seen = b_.asm_if(tries, state_, "atom.relaxed.gpu.global.cas.b64 $0, [$2], $3, $4",
                            {ring_, state_, b_.CreateAdd(state_, b_.pair(b_.getInt32(1), bytes))});

    Value* unit = b_.CreateAdd(b_.CreateMul(index_, b_.CreateLShr(ring_bytes, kAlignmentShift)),
                               b_.CreateLShr(offset, kAlignmentShift));
    Value* none = b_.getInt32(UINT32_MAX);
    unit_ = b_.broadcast(
        b_.CreateSelect(b_.CreateAnd(tries, b_.CreateICmpEQ(seen, state_)), unit, none));
    return b_.CreateICmpNE(unit_, none);
  }

  Value* address() const {
    return b_.CreateAdd(field(offsetof(Channel, data), 64),
                        b_.CreateShl(b_.widen(unit_), kAlignmentShift));
  }

  void commit(Value* events) const {
    b_.sync_warp();
    Value* shard = shard_offset(b_, index_);
    Value* cell = cell_offset(b_, {ArgKind::EventCell});
    b_.asm_volatile(b_.getVoidTy(),
                    "@$0 red.release.gpu.global.add.u64 [$1], -1; @$0 red.global.add.u64 [$2], $3",
                    {is_leader_, ring_, b_.CreateAdd(b_.CreateAdd(b_.counters(), shard), cell),
                     b_.widen(events)});
  }

 private:
  /// Loads a member of the Channel, which never changes.
  Value* field(size_t offset, unsigned bits) const {
    return b_.asm_pure(
        b_.getIntNTy(bits),
        "ld.global.nc.u" + std::to_string(bits) + " $0, [$1+" + std::to_string(offset) + ']',
        {b_.context(offsetof(LaunchContext, channel), 8)});
  }

  WarpBuilder& b_;
  Value* is_leader_ = b_.is_first_of(b_.entry_mask());
  Value* index_ = nullptr;
  Value* has_ring_ = nullptr;
  Value* ring_ = nullptr;
  Value* state_ = nullptr;
  Value* shipped_ = nullptr;
  Value* unit_ = nullptr;  ///< From the start of all rings.
};

/// `origin` is that word of the header, less the launch and the warp.
void put_header(WarpBuilder& b, Value* is_writer, Value* address, Value* lanes, Value* origin,
                Value* encodings) {
  const auto field = [&](Field name, unsigned shift) {
    return b.CreateShl(lower_thread_field(b, name), shift);
  };
  Value* emitter =
      b.CreateAdd(b.context(offsetof(LaunchContext, first_emitter), 4), b.read({ArgKind::Emitter}));
  b.asm_volatile(
      b.getVoidTy(),
      "@$0 st.global.cg.v2.u64 [$1], {$2, $3}; @$0 st.global.cg.v2.u64 [$1+16], {$4, $5}",
      {is_writer, address, b.pair(emitter, lanes),
       b.CreateOr({field(Field::Launch, 0), field(Field::Warp, abi::kOriginWarpShift), origin}),
       b.CreateOr({field(Field::CtaidX, 0), field(Field::CtaidY, 32), field(Field::CtaidZ, 48)}),
       encodings});
}

/// `write(address)` stores so many units, unless no lane fired. Sets Gate if there is no room.
void reserve_and_write(WarpBuilder& b, Reservation& room, Value* units, Value* events,
                       const std::function<void(Value*)>& write) {
  Value* has_events = b.CreateIsNotNull(events);
  Value* has_room = room.take(units, has_events);
  b.branch(has_room, [&] {
    write(room.address());
    room.commit(events);
  });
  b.write_state({ArgKind::Gate}, b.CreateAnd(has_events, b.CreateNot(has_room)));
}

/// One lane's one record is shorter as it is than in a bundle.
void write_alone(WarpBuilder& b, Reservation& room, const Records& records, size_t words) {
  Value* fires = records.words.front().fires;
  Value* fired = b.ballot(fires);
  const uint64_t units = kHeaderUnits + (words + 1) / 2;
  uint64_t encodings = 0;
  for (size_t i = 0; i < words; ++i)
    encodings |= static_cast<uint64_t>(abi::Encoding::Uniform) << 2 * i;
  reserve_and_write(b, room, b.getInt32(units), b.popcount(fired), [&](Value* address) {
    put_header(b, fires, address, fired, b.getInt64(units << abi::kOriginSizeShift),
               b.getInt64(encodings));
    for (size_t i = 0; i < words; i += 2) {
      b.asm_volatile(b.getVoidTy(),
                     "@$0 st.global.cg.v2.u64 [$1+" +
                         std::to_string(sizeof(abi::RecordHeader) + 8 * i) + "], {$2, $3}",
                     {fires, address, records.words[i].value,
                      i + 1 < words ? records.words[i + 1].value : b.getInt64(0)});
    }
  });
}

/// A bundle, while it is in registers. The lane that is i-th among the active ones keeps the
/// abi::BundleWord i, so that one store writes them all. If the lanes are too few for that, the
/// first writes each in turn, and every half gets a plane.
class BundleWriter {
 public:
  BundleWriter(WarpBuilder& builder, const Records& records, bool has_redux)
      : b_(builder), records_(records), has_redux_(has_redux) {
    for (const Records::Word& word : records.words) fires_ = b_.CreateOr(word.fires, fires_);
    lanes_ = b_.ballot(fires_);
    rank_ = rank_in(lanes_);
    // With no lane to take a value from, nothing is written.
    Value* sources = or_else(lanes_, b_.entry_mask());
    first_lane_ = lowest_lane(sources);
    second_lane_ =
        lowest_lane(or_else(b_.CreateAnd(sources, b_.CreateSub(sources, b_.getInt32(1))), sources));
    for (const Records::Word& word : records.words) add(word);
    if (has_redux && !halves_.empty()) planes_ = b_.redux(planes_, "or");
    uint32_t all_planes = 0;
    for (const Half& half : halves_) all_planes |= half.bit;
    planes_ = b_.CreateSelect(has_keepers_, planes_, b_.getInt32(all_planes));
  }

  void write(Reservation& room) const {
    Value* words = b_.getInt32(records_.words.size());
    Value* plane_units =
        b_.CreateUDiv(b_.CreateAdd(b_.popcount(lanes_), b_.getInt32(abi::kPlaneLanes - 1)),
                      b_.getInt32(abi::kPlaneLanes));
    Value* units = b_.CreateAdd(b_.CreateMul(b_.popcount(planes_), plane_units),
                                b_.CreateAdd(words, b_.getInt32(kHeaderUnits)));
    reserve_and_write(b_, room, units, events_, [&](Value* address) {
      put_header(b_, b_.CreateIsNull(keeper_), address, lanes_,
                 b_.CreateOr(b_.CreateShl(b_.widen(units), abi::kOriginSizeShift), abi::kIsBundle),
                 b_.pair(planes_, b_.getInt32(records_.shifted | records_.words.size() << 16)));
      put_word(b_.CreateAnd(b_.CreateICmpULT(keeper_, words), has_keepers_),
               at(address, keeper_, abi::kRecordAlignment), 0, kept_);
      b_.branch(b_.CreateOr(b_.CreateIsNotNull(planes_), b_.CreateNot(has_keepers_)), [&] {
        write_planes(address, plane_units);
        if (has_keepers_ != b_.getTrue())
          b_.branch(b_.CreateNot(has_keepers_), [&] { write_words_in_turn(address); });
      });
    });
  }

 private:
  using Word = std::array<Value*, 4>;  ///< As abi::BundleWord. A part that is null is not used.

  /// Of a word that may differ by lane.
  struct Half {
    Value* own;
    uint32_t bit;
  };

  Value* or_else(Value* lanes, Value* others) const {
    return b_.CreateSelect(b_.CreateIsNull(lanes), others, lanes);
  }
  Value* lowest_lane(Value* lanes) const {
    return b_.highest_lane(b_.CreateAnd(lanes, b_.CreateNeg(lanes)));
  }
  Value* rank_in(Value* lanes) const {
    return b_.popcount(b_.CreateAnd(lanes, b_.special("%lanemask_lt")));
  }
  Value* at(Value* address, Value* index, uint64_t bytes) const {
    return b_.CreateAdd(address, b_.CreateMul(b_.widen(index), b_.getInt64(bytes)));
  }

  void add(const Records::Word& word) {
    const uint32_t index = &word - records_.words.data();
    if ((records_.firsts >> index & 1) != 0) {
      fired_ = b_.ballot(word.fires);
      events_ = b_.CreateAdd(events_, b_.popcount(fired_));
    }
    Word own = {word.value, nullptr, nullptr, fired_};
    if (word.base) {
      own[2] = b_.getInt32(*word.base);
    } else {
      own = {b_.low_half(word.value), b_.low_half(b_.CreateLShr(word.value, 32)), b_.getInt32(0),
             fired_};
    }
    fixed_parts_.push_back(word.is_uniform ? own : Word{nullptr, nullptr, nullptr, fired_});
    if (!word.is_uniform) {
      Value* low = std::exchange(own[0], b_.shuffle(own[0], first_lane_));
      own[2] = b_.CreateSub(b_.shuffle(low, second_lane_), own[0]);
      test(low, b_.CreateAdd(b_.CreateMul(own[2], rank_), own[0]), 2 * index);
      if (!llvm::isa<llvm::ZExtInst>(word.value)) {
        Value* high = std::exchange(own[1], b_.shuffle(own[1], first_lane_));
        test(high, own[1], 2 * index + 1);
      }
    }
    Value* keeps = b_.CreateICmpEQ(keeper_, b_.getInt32(index));
    for (size_t i = 0; i < own.size(); ++i) {
      if (index == 0) kept_[i] = own[i];
      if (own[i] == nullptr || own[i] == kept_[i]) continue;
      // LLVM would sink a `select` past the reservation, and keep all its operands until then.
      kept_[i] =
          b_.asm_volatile(b_.getInt32Ty(), "selp.b32 $0, $1, $2, $3", {own[i], kept_[i], keeps});
    }
  }

  /// Notes that the half needs a plane, unless it is as expected.
  void test(Value* own, Value* expected, uint32_t plane) {
    Value* strays = b_.CreateAnd(b_.CreateICmpNE(own, expected), fires_);
    if (!has_redux_) strays = b_.CreateNot(b_.all(b_.CreateNot(strays)));
    planes_ = b_.CreateSelect(strays, b_.CreateOr(planes_, 1U << plane), planes_);
    halves_.push_back({own, 1U << plane});
  }

  void put_word(Value* is_writer, Value* address, size_t index, Word word) const {
    std::ranges::replace(word, nullptr, b_.getInt32(0));
    const size_t offset = sizeof(abi::RecordHeader) + index * sizeof(abi::BundleWord);
    b_.asm_volatile(b_.getVoidTy(),
                    "@$0 st.global.cg.v4.u32 [$1+" + std::to_string(offset) + "], {$2, $3, $4, $5}",
                    {is_writer, address, word[0], word[1], word[2], word[3]});
  }

  void write_words_in_turn(Value* address) const {
    for (size_t i = 0; i < fixed_parts_.size(); ++i)
      put_word(b_.CreateIsNull(keeper_), address, i, fixed_parts_[i]);
  }

  void write_planes(Value* address, Value* plane_units) const {
    const size_t start =
        sizeof(abi::RecordHeader) + records_.words.size() * sizeof(abi::BundleWord);
    const std::string store = "@$0 st.global.cg.u32 [$1+" + std::to_string(start) + "], $2";
    Value* own = at(address, rank_, sizeof(uint32_t));
    Value* planes = b_.CreateSelect(fires_, planes_, b_.getInt32(0));
    for (const Half& half : halves_) {
      Value* bit =
          b_.asm_pure(b_.getInt32Ty(), "and.b32 $0, $1, $2", {planes, b_.getInt32(half.bit)});
      Value* is_stored = b_.CreateIsNotNull(bit);
      b_.asm_volatile(b_.getVoidTy(), store, {is_stored, own, half.own});
      own = at(own, b_.CreateSelect(is_stored, plane_units, b_.getInt32(0)), abi::kRecordAlignment);
    }
  }

  WarpBuilder& b_;
  const Records& records_;
  const bool has_redux_;
  Value* keeper_ = rank_in(b_.entry_mask());
  Value* has_keepers_ =
      records_.words.size() == 1 || llvm::isa<llvm::Constant>(b_.entry_mask())
          ? b_.getTrue()
          : b_.CreateICmpUGE(b_.popcount(b_.entry_mask()), b_.getInt32(records_.words.size()));
  Value* fires_ = b_.getFalse();  ///< In any record.
  Value* lanes_ = nullptr;
  Value* rank_ = nullptr;
  Value* first_lane_ = nullptr;
  Value* second_lane_ = nullptr;
  Value* fired_ = nullptr;  ///< Of the latest record.
  Value* events_ = b_.getInt32(0);
  Value* planes_ = b_.getInt32(0);
  Word kept_ = {};
  std::vector<Word> fixed_parts_;  ///< Of each word: those that no plane can replace.
  std::vector<Half> halves_;
};

}  // namespace

void lower_bundle(WarpBuilder& b, std::span<const BundledAction> actions) {
  const Action& first = *actions.front().action;
  const auto write = [&] {
    Reservation room(b);
    const Records records(b, actions);
    if (actions.size() == 1 && first.level == probes::Level::Warp)
      return write_alone(b, room, records, first.words.size());
    BundleWriter(b, records, first.has_redux).write(room);
  };
  if (first.has_all_lanes) b.assume_all_lanes();
  if (first.has_all_lanes || !first.is_converged) return write();
  // Code for a whole warp is much shorter. The rare one with fewer lanes makes the call.
  b.branch(
      b.is_whole_warp(), [&] { b.with_all_lanes(write); },
      [&] { b.write_state({ArgKind::Gate}, b.getTrue()); });
}

void lower_bundle_call(WarpBuilder& b, std::span<const BundledAction> actions) {
  const Records records(b, actions);
  Value* fires = b.getInt32(0);
  for (size_t i = 0; i < records.words.size(); ++i) {
    const Records::Word& word = records.words[i];
    put_in_request(b, sizeof(abi::EmitRequest) + 8 * i,
                   word.base ? b.pair(word.value, b.getInt32(*word.base)) : word.value);
    fires = b.CreateOr(fires, b.CreateSelect(word.fires, b.getInt32(1U << i), b.getInt32(0)));
  }
  put_in_request(b, offsetof(abi::EmitRequest, limit),
                 b.getInt64(records.shifted | uint64_t{records.firsts} << 32));
  call_emitter(b, kEmitBundleFunction, records.words.size(), b.read({ArgKind::Threshold}), fires);
}

}  // namespace ptxprobe::injector
