// Translates a whole action to LLVM IR: which lanes fire and are sampled, then their variables,
// counters and records. The lanes that reach a probe together also leave it together.
//
// Here a record is written by the emitter (runtime/device/emit.cu). lower_bundle.cpp has the way
// for those that are written at every pass.
#include <cstddef>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using abi::EmitRequest;
using abi::LaunchContext;

/// The captured words are in the request.
void emit_record(WarpBuilder& b, const Action& action, Value* fired, Value* threshold) {
  put_in_request(b, offsetof(EmitRequest, limit), b.getInt64(action.limit));
  if (action.limit != 0) {
    put_in_request(b, offsetof(EmitRequest, admitted),
                   b.CreateAdd(b.context(offsetof(LaunchContext, admitted), 8),
                               cell_offset(b, {ArgKind::Probe})));
  }
  call_emitter(b, kEmitFunction, action.words.size(), threshold, fired);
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

}  // namespace

void put_in_request(WarpBuilder& b, size_t offset, Value* value) {
  const std::string address = b.declare({ArgKind::Request}) + '+' + std::to_string(offset);
  b.asm_volatile(b.getVoidTy(), "st.local.u64 [" + address + "], $0", {b.bits_of(value)});
}

// The emitter reads the special registers itself. If they were read here, ptxas would reuse the
// program's copies, and spill those.
void call_emitter(WarpBuilder& b, std::string_view function, size_t words, Value* threshold,
                  Value* fired) {
  const auto put = [&](size_t offset, Value* value) { put_in_request(b, offset, value); };
  const auto number = [&](ArgKind kind) { return b.read({kind}); };
  Value* first_emitter = b.context(offsetof(LaunchContext, first_emitter), 4);
  put(offsetof(EmitRequest, channel), b.context(offsetof(LaunchContext, channel), 8));
  put(offsetof(EmitRequest, launch), b.context(offsetof(LaunchContext, launch), 8));
  put(offsetof(EmitRequest, emitter),
      b.pair(b.CreateAdd(first_emitter, number(ArgKind::Emitter)), threshold));
  put(offsetof(EmitRequest, word_count), b.pair(b.getInt32(words), number(ArgKind::ShardBytes)));
  put(offsetof(EmitRequest, events),
      b.CreateAdd(b.counters(), cell_offset(b, {ArgKind::EventCell})));

  b.note_divergence();  // In the emitter, which may be inlined.
  b.asm_volatile(b.getVoidTy(), "call.uni " + std::string(function) + ", ($0, $1, $2)",
                 {number(ArgKind::Request), b.mask(), fired});
}

void lower_action(WarpBuilder& b, const Action& action) {
  if (action.has_all_lanes) b.assume_all_lanes();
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

}  // namespace ptxprobe::injector
