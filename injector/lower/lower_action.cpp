// Translates a whole action to LLVM IR: which lanes fire and are sampled, then their variables,
// counters and records. The lanes that reach a probe together also leave it together.
//
// A record is written by the emitter (runtime/device/emit.cu) or, in the common case, inline.
// runtime/abi/layout.h describes the ring protocol.
#include <cstddef>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using abi::Channel;
using abi::EmitRequest;
using abi::Encoding;
using abi::LaunchContext;
using abi::Ring;
using probes::Field;

void put_in_request(WarpBuilder& b, size_t offset, Value* value) {
  const std::string address = b.declare({ArgKind::Request}) + '+' + std::to_string(offset);
  b.asm_volatile(b.getVoidTy(), "st.local.u64 [" + address + "], $0", {b.bits_of(value)});
}

/// Calls the emitter, which ends by reconverging the lanes. The captured words are in the request.
///
/// The emitter reads the special registers itself. If they were read here, ptxas would reuse the
/// program's copies, and spill those.
void emit_record(WarpBuilder& b, const Action& action, Value* fired, Value* threshold) {
  const auto put = [&](size_t offset, Value* value) { put_in_request(b, offset, value); };
  const auto number = [&](ArgKind kind) { return b.read({kind}); };
  const auto element = [&](Value* array, ArgKind index) {
    return b.CreateAdd(array, cell_offset(b, {index}));
  };
  Value* first_emitter = b.context(offsetof(LaunchContext, first_emitter), 4);
  put(offsetof(EmitRequest, channel), b.context(offsetof(LaunchContext, channel), 8));
  put(offsetof(EmitRequest, launch), b.context(offsetof(LaunchContext, launch), 8));
  put(offsetof(EmitRequest, emitter),
      b.pair(b.CreateAdd(first_emitter, number(ArgKind::Emitter)), threshold));
  put(offsetof(EmitRequest, word_count),
      b.pair(b.getInt32(action.words.size()), number(ArgKind::ShardBytes)));
  put(offsetof(EmitRequest, events), element(b.counters(), ArgKind::EventCell));
  put(offsetof(EmitRequest, limit), b.getInt64(action.limit));
  if (action.limit != 0) {
    put(offsetof(EmitRequest, admitted),
        element(b.context(offsetof(LaunchContext, admitted), 8), ArgKind::Probe));
  }

  b.note_divergence();  // In the emitter, which may be inlined.
  b.asm_volatile(b.getVoidTy(), "call.uni " + std::string(kEmitFunction) + ", ($0, $1, $2)",
                 {number(ArgKind::Request), b.mask(), fired});
}

Value* passes_draw(WarpBuilder& b) {
  return b.CreateICmpULE(b.read_state({ArgKind::Random}), b.read({ArgKind::Threshold}));
}

/// The lowest lane's draw decides for all.
Value* is_sampled(WarpBuilder& b) {
  return b.all(b.CreateOr(passes_draw(b), b.CreateNot(b.is_first_of(b.mask()))));
}

/// The same from a hash of the clock, which needs no register for a generator's state.
Value* is_sampled_by_clock(WarpBuilder& b, const Action& action) {
  const auto draw = [&] {
    Value* bits = b.asm_volatile(b.getInt32Ty(), "mov.u32 $0, %clock");
    bits = b.CreateAdd(b.CreateMul(b.special("%ctaid.x"), b.getInt32(0x9E3779B9)), bits);
    bits = b.CreateMul(b.CreateAdd(bits, b.getInt32(0x632BE5AB)), b.getInt32(0x7FEB352D));
    bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 15)), b.getInt32(0x846CA68B));
    return Values{b.all(b.CreateICmpULE(bits, b.read({ArgKind::Threshold})))};
  };
  // A branch makes later warp-wide operations cost more than it saves, but a plain count has none.
  const bool only_counts = !action.emits && action.key.empty() && action.updates.size() == 1;
  return (only_counts ? b.fast_path(b.is_unsampled(), {b.getTrue()}, draw) : draw()).front();
}

/// Writes the record, and updates the counters in memory. `fired` is the ballot of `fires`.
void report_firing(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires,
                   Value* fired) {
  const bool is_sampled_late = action.sampling == Sampling::AfterTrigger;
  const bool emitter_samples = is_sampled_late && action.updates.empty();
  const auto report = [&] {
    for (size_t i = 0; i < action.words.size(); ++i) {
      put_in_request(b, sizeof(EmitRequest) + 8 * i, terms.term(action.words[i], fires));
    }
    // The emitter's fence waits for earlier atomics. Calling it first avoids that but takes more
    // registers, which cost nothing where the thread ends.
    const bool emits_first = action.emits && action.ends_thread;
    Value* threshold = emitter_samples ? b.read({ArgKind::Threshold}) : b.getInt32(UINT32_MAX);
    const auto emit = [&] { emit_record(b, action, fired, threshold); };
    if (action.updates_after_record()) {
      // Another part of the warp may have joined since, whose record fared otherwise.
      Value* left = b.CreateAnd(fired, b.ballot(b.read_state({ArgKind::Gate})));
      b.branch(b.CreateIsNotNull(left), [&] { emit_record(b, action, left, threshold); });
    } else if (emits_first) {
      emit();
    }
    update_cells(b, terms, action, fires, fired);
    action.emits && !emits_first ? emit() : b.sync_warp();
  };
  const auto sample = [&] {
    is_sampled_late && !emitter_samples ? b.branch(is_sampled_by_clock(b, action), report)
                                        : report();
  };
  fires == b.getTrue() ? sample() : b.branch(b.CreateIsNotNull(fired), sample);
}

void fire_anywhere(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  Value* fired = nullptr;
  if (action.level == probes::Level::Warp) {
    Value* lanes = b.ballot(fires);
    fires = b.is_first_of(lanes);
    fired = b.CreateAnd(lanes, b.CreateNeg(lanes));
  }
  if (action.storage == Storage::Threads) return update_threads(b, terms, action, fires);
  if (action.storage == Storage::BitField) return update_bit_field(b, fires);
  report_firing(b, terms, action, fires, fired != nullptr ? fired : b.ballot(fires));
}

void fire(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds) {
  if (action.storage == Storage::Blocks) return update_for_block(b, action);
  if (action.storage == Storage::Lanes) return update_lanes(b, terms, action, holds);
  const auto anywhere = [&] { fire_anywhere(b, terms, action, holds); };
  if (!action.has_sharded_row || !can_update_row_at_once(action) || action.emits ||
      action.sampling != Sampling::AfterTrigger || action.calls_user_code())
    return anywhere();
  b.branch(
      b.CreateAnd({b.is_whole_warp(), b.is_unsampled(), has_lent_shards(b)}),
      [&] { update_lent_shard(b, terms, action, holds); }, anywhere);
}

/// It reads the clock itself, so that the probes before it at the site are not in the region.
void open_region(WarpBuilder& b, const Action& action) {
  const SnippetArg start{ArgKind::Variable, action.region_variable};
  Value* old = b.read_state(start);
  Value* now = b.asm_volatile(b.getInt64Ty(), "mov.u64 $0, %clock64");
  now = b.CreateOr(now, uint64_t{1} << 63);
  b.write_state(start,
                action.is_region_known ? now : b.CreateSelect(b.CreateIsNull(old), now, old));
}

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

  /// `origin` and `block` are the header's words, without the size.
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

  /// As one value, as a base and a 32-bit stride, or else raw.
  Word encode(Value* value) const {
    Value* step = b_.CreateSub(value, b_.shuffle(value, b_.previous_lane(fired_)));
    // Take the stride from the last firing lane. It is 0 if that lane is the only one.
    Value* stride =
        b_.shuffle(b_.low_half(step),
                   b_.highest_lane(b_.CreateSelect(b_.CreateIsNull(fired_), b_.mask(), fired_)));
    Value* strays = b_.CreateICmpNE(step, b_.CreateSExt(stride, b_.getInt64Ty()));
    Value* is_regular =
        b_.all(b_.CreateNot(b_.CreateAnd({strays, b_.CreateIsNotNull(rank_), fires_})));
    // These two encodings' numbers equal their lengths in words.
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

/// Space in this warp's ring, reserved by its first lane.
class Reservation {
 public:
  /// One compare-and-swap. It fails if the ring must be shipped or wrap, or if another warp wins.
  Reservation(WarpBuilder& builder, Value* units) : b_(builder) {
    index_ =
        b_.CreateAdd(b_.CreateMul(b_.special("%smid"), field(offsetof(Channel, slots_per_sm), 32)),
                     b_.special("%warpid"));
    index_ = b_.non_uniform(index_);
    ring_ = b_.CreateAdd(field(offsetof(Channel, rings), 64),
                         b_.CreateMul(b_.widen(index_), b_.getInt64(sizeof(Ring))));
    Value* ring_bytes = field(offsetof(Channel, ring_bytes), 32);
    Value* chunk_bytes = field(offsetof(Channel, chunk_bytes), 32);
    Value* tries =
        b_.CreateAnd({is_leader_, b_.is_unsampled(),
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
    b_.sync_warp();
    Value* shard = shard_offset(b_, index_);
    Value* cell = cell_offset(b_, {ArgKind::EventCell});
    b_.asm_volatile(b_.getVoidTy(),
                    "@$0 red.release.gpu.global.add.u64 [$1], -1; @$0 red.global.add.u64 [$2], $3",
                    {is_leader_, ring_, b_.CreateAdd(b_.CreateAdd(b_.counters(), shard), cell),
                     b_.widen(events)});
  }

 private:
  static constexpr uint32_t kNone = UINT32_MAX;

  /// Loads a member of the Channel, which never changes.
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

void lower_action(WarpBuilder& b, const Action& action) {
  if (action.region_role == RegionRole::Opens) return open_region(b, action);
  TermLowering terms(b, action);
  if (action.is_noted) return fire(b, terms, action, b.read({ArgKind::Guard}));
  Value* is_active = terms.is_active();
  Value* holds = nullptr;
  const auto trigger = [&] {
    if (holds == nullptr) holds = b.CreateAnd(terms.term(action.trigger, is_active), is_active);
    return holds;
  };

  for (const Store& store : action.stores) {
    terms.set_variable(store.variable, trigger(), b.bits_of(terms.term(store.value, trigger())));
  }
  if (action.region_role == RegionRole::Closes) {
    terms.set_variable(action.region_variable, b.getTrue(), b.getInt64(0));
  }
  if (!action.emits && action.updates.empty()) return;
  if (action.sampling != Sampling::BeforeTrigger) return fire(b, terms, action, trigger());
  if (!action.is_gated) lower_draw(b);
  b.branch(is_sampled(b), [&] { fire(b, terms, action, trigger()); });
}

void lower_gate(WarpBuilder& b, const Action& action) {
  TermLowering terms(b, action);
  Value* may_fire =
      action.sampling == Sampling::BeforeTrigger
          ? b.CreateAnd(passes_draw(b), b.is_first_of(b.mask()))
          : b.CreateAnd(terms.term(action.trigger, terms.is_active()), terms.is_active());
  b.write_state({ArgKind::Gate}, b.CreateOr(b.read_state({ArgKind::Gate}), may_fire));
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

void lower_records(WarpBuilder& b, std::span<const Action* const> actions) {
  std::vector<Record> records;
  records.reserve(actions.size());
  Value* units = b.getInt32(0);
  for (const Action* action : actions) {
    b.set_step(records.size());
    units = b.CreateAdd(units, records.emplace_back(b, *action).units());
  }
  const Values failed = b.fast_path(b.CreateIsNull(units), {b.getFalse()}, [&] {
    const Reservation room(b, units);
    b.branch(room.is_made(), [&] { write_all(b, records, room); });
    return Values{b.CreateNot(room.is_made())};
  });
  b.write_state({ArgKind::Gate}, failed.front());
}

}  // namespace ptxprobe::injector
