// Whole probes as LLVM IR: which lanes fire, then their variables, counters and records. The lanes
// that reach a probe together also leave it together.
#include <cstddef>

#include "injector/lower/lowering.h"
#include "injector/lower/probe_compiler.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using abi::EmitRequest;
using abi::LaunchContext;
using llvm::Value;

void put_in_request(WarpBuilder& b, size_t offset, Value* value) {
  const std::string address = b.declare({ArgKind::Request}) + '+' + std::to_string(offset);
  b.asm_volatile(b.getVoidTy(), "st.local.u64 [" + address + "], $0", {b.bits_of(value)});
}

/// The captured words are in the request already. The emitter brings the lanes together again.
///
/// It also reads the special registers. Read here, ptxas would take them from the program's own
/// copies, and spill those.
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

  b.lanes_may_merge();  // In the emitter, which may be inlined.
  b.asm_volatile(b.getVoidTy(), "call.uni " + std::string(kEmitFunction) + ", ($0, $1, $2)",
                 {number(ArgKind::Request), b.mask(), fired});
}

Value* has_drawn_low(WarpBuilder& b) {
  return b.CreateICmpULE(b.read_state({ArgKind::Random}), b.read({ArgKind::Threshold}));
}

/// The lowest lane's draw decides for all.
Value* is_sampled(WarpBuilder& b) {
  return b.all(b.CreateOr(has_drawn_low(b), b.CreateNot(b.is_first_of(b.mask()))));
}

/// The same with no generator to keep.
Value* is_sampled_by_clock(WarpBuilder& b) {
  Value* bits = b.asm_volatile(b.getInt32Ty(), "mov.u32 $0, %clock");
  bits = b.CreateAdd(b.CreateMul(b.special("%ctaid.x"), b.getInt32(0x9E3779B9)), bits);
  bits = b.CreateMul(b.CreateAdd(bits, b.getInt32(0x632BE5AB)), b.getInt32(0x7FEB352D));
  bits = b.CreateMul(b.CreateXor(bits, b.CreateLShr(bits, 15)), b.getInt32(0x846CA68B));
  return b.all(b.CreateICmpULE(bits, b.read({ArgKind::Threshold})));
}

void fire(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires) {
  if (action.storage == Storage::Blocks) return update_for_block(b, action);
  if (action.storage == Storage::Lanes) return update_lanes(b, terms, action, fires);
  Value* fired = nullptr;
  if (action.level == probes::Level::Warp) {
    Value* lanes = b.ballot(fires);
    fires = b.is_first_of(lanes);
    fired = b.CreateAnd(lanes, b.CreateNeg(lanes));
  }
  if (action.storage == Storage::Threads) return update_threads(b, terms, action, fires);

  if (fired == nullptr) fired = b.ballot(fires);
  const bool is_sampled_late = action.sampling == Sampling::Last;
  const bool emitter_samples = is_sampled_late && action.updates.empty();
  const auto report = [&] {
    for (size_t i = 0; i < action.words.size(); ++i) {
      put_in_request(b, sizeof(EmitRequest) + 8 * i, terms.term(action.words[i], fires));
    }
    // The emitter waits for earlier atomics. Going first costs registers, which are free at the
    // end.
    const bool emits_first = action.emits && action.ends_thread;
    Value* threshold = emitter_samples ? b.read({ArgKind::Threshold}) : b.getInt32(UINT32_MAX);
    if (emits_first) emit_record(b, action, fired, threshold);
    update_cells(b, terms, action, fires, fired);
    action.emits && !emits_first ? emit_record(b, action, fired, threshold) : b.reconverge();
  };
  b.branch(b.CreateIsNotNull(fired), [&] {
    is_sampled_late && !emitter_samples ? b.branch(is_sampled_by_clock(b), report) : report();
  });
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

void lower_action(WarpBuilder& b, const Action& action) {
  if (action.region_role == RegionRole::Opens) return open_region(b, action);
  TermLowering terms(b, action);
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
  if (action.sampling != Sampling::First) return fire(b, terms, action, trigger());
  if (!action.is_gated) lower_draw(b);
  b.branch(is_sampled(b), [&] { fire(b, terms, action, trigger()); });
}

void lower_gate(WarpBuilder& b, const Action& action) {
  TermLowering terms(b, action);
  Value* may_fire =
      action.sampling == Sampling::First
          ? b.CreateAnd(has_drawn_low(b), b.is_first_of(b.mask()))
          : b.CreateAnd(terms.term(action.trigger, terms.is_active()), terms.is_active());
  b.write_state({ArgKind::Gate}, b.CreateOr(b.read_state({ArgKind::Gate}), may_fire));
}

}  // namespace ptxprobe::injector
