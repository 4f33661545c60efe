// Writes the records of several steps inline, with one reservation and no local memory.
// runtime/abi/layout.h draws the protocol, and runtime/device/emit.cu handles all other cases.
#include <cstddef>

#include "injector/lower/lowering.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using abi::Channel;
using abi::Encoding;
using abi::LaunchContext;
using abi::Ring;
using llvm::Value;
using probes::Field;

constexpr uint32_t kAlignmentShift = 4;
static_assert(abi::kRecordAlignment == 1U << kAlignmentShift);

/// One step's record, while it is in registers.
class Record {
 public:
  Record(WarpBuilder& builder, const Action& action)
      : b_(builder), emitter_(b_.read({ArgKind::Emitter})) {
    TermLowering terms(b_, action);
    fires_ = b_.CreateAnd(terms.term(action.trigger, terms.is_active()), terms.is_active());
    fired_ = b_.ballot(fires_);
    if (action.level == probes::Level::Warp) {
      fires_ = b_.is_first_of(fired_);
      fired_ = b_.CreateAnd(fired_, b_.CreateNeg(fired_));
    }
    rank_ = b_.popcount(b_.CreateAnd(fired_, b_.lower_lanes()));
    Value* words = b_.getInt32(sizeof(abi::RecordHeader) / 8);
    for (const probes::Term& term : action.words) {
      Value* value = b_.bits_of(terms.term(term, fires_));
      const Word word = action.level == probes::Level::Warp
                            ? Word{value, code_of(Encoding::Uniform), b_.getInt32(1)}
                            : encode(value);
      encodings_ = b_.CreateOr(encodings_, b_.CreateShl(word.encoding, 2 * words_.size()));
      words = b_.CreateAdd(words, word.count);
      words_.push_back(word);
    }
    units_ = b_.CreateLShr(b_.CreateAdd(words, b_.getInt32(1)), 1);
    if (fires_ == b_.getTrue()) return;
    units_ = b_.CreateSelect(b_.CreateIsNull(fired_), b_.getInt32(0), units_);
  }

  /// Its size in units of abi::kRecordAlignment; 0 if no lane fired.
  Value* units() const { return units_; }
  Value* events() const { return b_.popcount(fired_); }

  /// `origin` and `block` are the header's words, but for the size.
  void write(Value* address, Value* origin, Value* block) const {
    Value* is_first = b_.CreateAnd(b_.CreateIsNull(rank_), fires_);
    Value* emitter = b_.CreateAdd(b_.context(offsetof(LaunchContext, first_emitter), 4), emitter_);
    b_.asm_volatile(
        b_.getVoidTy(),
        "@$0 st.global.cg.v2.u64 [$1], {$2, $3}; @$0 st.global.cg.v2.u64 [$1+16], {$4, $5}",
        {is_first, address, b_.pair(emitter, fired_),
         b_.CreateOr(origin, b_.CreateShl(b_.widen(units_), abi::kOriginSizeShift)), block,
         b_.widen(encodings_)});
    Value* index = b_.CreateAdd(rank_, b_.getInt32(sizeof(abi::RecordHeader) / 8));
    for (const Word& word : words_) {
      b_.asm_volatile(b_.getVoidTy(), "@$0 st.global.cg.u64 [$1], $2",
                      {b_.CreateAnd(b_.CreateICmpULT(rank_, word.count), fires_),
                       b_.CreateAdd(address, b_.CreateShl(b_.widen(index), 3)), word.own});
      index = b_.CreateAdd(index, word.count);
    }
  }

 private:
  struct Word {
    Value* own;  ///< What this lane stores, if it is among the first `count` that fired.
    Value* encoding;
    Value* count;
  };

  Value* code_of(Encoding encoding) const { return b_.getInt32(static_cast<uint32_t>(encoding)); }

  /// A step that needs more than 32 bits leaves the word raw.
  Word encode(Value* value) const {
    Value* step = b_.CreateSub(value, b_.shuffle(value, b_.previous(fired_)));
    // The last firing lane has a step unless it is alone, and then 0.
    Value* stride = b_.shuffle(
        b_.low_half(step), b_.highest(b_.CreateSelect(b_.CreateIsNull(fired_), b_.mask(), fired_)));
    Value* strays = b_.CreateICmpNE(step, b_.CreateSExt(stride, b_.getInt64Ty()));
    Value* is_regular =
        b_.all(b_.CreateNot(b_.CreateAnd({strays, b_.CreateIsNotNull(rank_), fires_})));
    // These two encodings are numbered by the words that they take.
    static_assert(static_cast<int>(Encoding::Uniform) == 1 &&
                  static_cast<int>(Encoding::Strided) == 2);
    Value* regular = b_.CreateSelect(b_.CreateIsNull(stride), b_.getInt32(1), b_.getInt32(2));
    return {b_.CreateSelect(b_.CreateAnd(is_regular, b_.CreateIsNotNull(rank_)), step, value),
            b_.CreateSelect(is_regular, regular, code_of(Encoding::Raw)),
            b_.CreateSelect(is_regular, regular, b_.popcount(fired_))};
  }

  WarpBuilder& b_;
  Value* emitter_;
  Value* fires_ = nullptr;
  Value* fired_ = nullptr;
  Value* rank_ = nullptr;
  Value* units_ = nullptr;
  Value* encodings_ = b_.getInt32(0);
  std::vector<Word> words_;
};

/// Room in this warp's ring, taken by its first lane.
class Reservation {
 public:
  /// It is made only if the ring need not be shipped or wrap, and nobody else is as quick.
  Reservation(WarpBuilder& builder, Value* units) : b_(builder) {
    index_ =
        b_.CreateAdd(b_.CreateMul(b_.special("%smid"), field(offsetof(Channel, slots_per_sm), 32)),
                     b_.special("%warpid"));
    index_ = b_.per_lane(index_);
    ring_ = b_.CreateAdd(field(offsetof(Channel, rings), 64),
                         b_.CreateMul(b_.widen(index_), b_.getInt64(sizeof(Ring))));
    Value* ring_bytes = field(offsetof(Channel, ring_bytes), 32);
    Value* chunk_bytes = field(offsetof(Channel, chunk_bytes), 32);
    Value* is_unsampled = b_.CreateICmpEQ(b_.read({ArgKind::Threshold}), b_.getInt32(UINT32_MAX));
    Value* tries =
        b_.CreateAnd({is_leader_, is_unsampled,
                      b_.CreateICmpULT(index_, field(offsetof(Channel, ring_count), 32))});

    static_assert(offsetof(Ring, state) == 0 && offsetof(Ring, shipped) == 8);
    Value* state = b_.asm_if(tries, b_.getInt64(0), "ld.relaxed.gpu.global.u64 $0, [$2]", {ring_});
    Value* shipped =
        b_.asm_if(tries, b_.getInt32(0), "ld.relaxed.gpu.global.u32 $0, [$2+8]", {ring_});
    Value* head = b_.low_half(b_.CreateLShr(state, 32));
    Value* bytes = b_.CreateShl(units, kAlignmentShift);
    Value* offset = b_.CreateAnd(head, b_.CreateSub(ring_bytes, b_.getInt32(1)));
    tries = b_.CreateAnd(
        {tries, b_.CreateICmpULE(b_.CreateAdd(offset, bytes), ring_bytes),
         b_.CreateICmpULT(b_.CreateSub(b_.CreateAdd(head, bytes), shipped), chunk_bytes)});
    Value* seen = b_.asm_if(tries, state, "atom.relaxed.gpu.global.cas.b64 $0, [$2], $3, $4",
                            {ring_, state, b_.CreateAdd(state, b_.pair(b_.getInt32(1), bytes))});

    Value* unit = b_.CreateAdd(b_.CreateMul(index_, b_.CreateLShr(ring_bytes, kAlignmentShift)),
                               b_.CreateLShr(offset, kAlignmentShift));
    unit_ = b_.broadcast(b_.CreateSelect(b_.CreateAnd(tries, b_.CreateICmpEQ(seen, state)), unit,
                                         b_.getInt32(kNone)));
  }

  Value* is_made() const { return b_.CreateICmpNE(unit_, b_.getInt32(kNone)); }
  Value* address() const {
    return b_.CreateAdd(field(offsetof(Channel, data), 64),
                        b_.CreateShl(b_.widen(unit_), kAlignmentShift));
  }

  void commit(Value* events) const {
    b_.reconverge();
    Value* shard = shard_offset(b_, index_);
    Value* cell = cell_offset(b_, {ArgKind::EventCell});
    b_.asm_volatile(b_.getVoidTy(),
                    "@$0 red.release.gpu.global.add.u64 [$1], -1; @$0 red.global.add.u64 [$2], $3",
                    {is_leader_, ring_, b_.CreateAdd(b_.CreateAdd(b_.counters(), shard), cell),
                     b_.widen(events)});
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  /// Of the Channel. These never change.
  Value* field(size_t offset, unsigned bits) const {
    return b_.asm_volatile(
        b_.getIntNTy(bits),
        "ld.global.nc.u" + std::to_string(bits) + " $0, [$1+" + std::to_string(offset) + ']',
        {b_.context(offsetof(LaunchContext, channel), 8)});
  }

  WarpBuilder& b_;
  Value* is_leader_ = b_.is_first_of(b_.entry_mask());
  Value* index_ = nullptr;
  Value* ring_ = nullptr;
  Value* unit_ = nullptr;  ///< From the start of all rings.
};

void write_all(WarpBuilder& b, const std::vector<Record>& records, const Reservation& room) {
  const auto field = [&](Field name, unsigned shift) {
    return b.CreateShl(lower_thread_field(b, name), shift);
  };
  Value* origin = b.CreateOr(field(Field::Launch, 0), field(Field::Warp, abi::kOriginWarpShift));
  Value* block =
      b.CreateOr({field(Field::CtaidX, 0), field(Field::CtaidY, 32), field(Field::CtaidZ, 48)});
  Value* address = room.address();
  Value* events = b.getInt32(0);
  for (const Record& record : records) {
    record.write(address, origin, block);
    address = b.CreateAdd(address, b.CreateShl(b.widen(record.units()), kAlignmentShift));
    events = b.CreateAdd(events, record.events());
  }
  room.commit(events);
}

}  // namespace

void lower_records(WarpBuilder& b, std::span<const Action* const> actions) {
  std::vector<Record> records;
  records.reserve(actions.size());
  Value* units = b.getInt32(0);
  for (const Action* action : actions) {
    b.set_step(records.size());
    units = b.CreateAdd(units, records.emplace_back(b, *action).units());
  }
  const WarpBuilder::Values failed = b.fast_path(b.CreateIsNull(units), {b.getFalse()}, [&] {
    const Reservation room(b, units);
    b.branch(room.is_made(), [&] { write_all(b, records, room); });
    return WarpBuilder::Values{b.CreateNot(room.is_made())};
  });
  b.write_state({ArgKind::Gate}, failed.front());
}

}  // namespace ptxprobe::injector
