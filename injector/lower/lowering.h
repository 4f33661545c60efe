// The translation of actions to LLVM IR. Private to this folder.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "injector/lower/probe_compiler.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {

using llvm::Value;
using Values = std::vector<Value*>;

/// An IR builder for one snippet, with arguments, special registers and warp-wide operations. These
/// are inline PTX: arguments have no other form in IR, and LLVM 19's NVPTX back end drops the
/// ordering and scope of atomics.
class WarpBuilder : public llvm::IRBuilder<> {
 public:
  /// Starts a function `name` that takes and returns nothing.
  WarpBuilder(llvm::Module& module, const char* name);

  const std::vector<SnippetArg>& args() const { return args_; }
  /// In a snippet for several steps: the step to which the following arguments belong.
  void set_step(size_t index) { step_ = index; }
  /// Adds the argument if it is new, and returns its name in PTX.
  std::string declare(SnippetArg arg);
  Value* read(const SnippetArg& arg);
  /// Unlike read(), this is not moved past write_state().
  Value* read_state(const SnippetArg& arg);
  void write_state(const SnippetArg& arg, Value* value);
  /// A member of the abi::LaunchContext.
  Value* context(size_t offset, size_t bytes) {
    return read({ArgKind::Context, 0, static_cast<uint32_t>(offset), static_cast<uint32_t>(bytes)});
  }
  /// Whether the probe's rate is 1 in this launch.
  Value* is_unsampled() { return CreateICmpEQ(read({ArgKind::Threshold}), getInt32(UINT32_MAX)); }
  Value* counters() { return context(offsetof(abi::LaunchContext, counters), 8); }

  /// An instruction whose result ($0) depends on its operands alone.
  Value* asm_pure(llvm::Type* result, const std::string& text,
                  llvm::ArrayRef<Value*> operands = {});
  /// One with side effects, which stays where it is put. `result` may be void, or a structure of
  /// several.
  Value* asm_volatile(llvm::Type* result, const std::string& text,
                      llvm::ArrayRef<Value*> operands = {});
  /// A 32-bit special register that does not change: "%tid.x".
  Value* special(const std::string& name) { return asm_pure(getInt32Ty(), "mov.u32 $0, " + name); }
  Value* block_threads() {
    return CreateMul(CreateMul(special("%ntid.x"), special("%ntid.y")), special("%ntid.z"));
  }

  /// The member mask for warp-wide instructions: the lanes that entered the snippet together.
  ///
  /// After a branch, other lanes of the warp that run the same code may reconverge with these.
  /// ptxas 13.0 assumes that a result of `activemask` is equal in all converged lanes, so a ballot
  /// would then include the other lanes. Hence each snippet reads its own mask, and after
  /// note_divergence() it is ORed with the lane's bit, which makes ptxas check it at run time.
  Value* mask() {
    return may_have_diverged_ && !llvm::isa<llvm::Constant>(entry_mask())
               ? CreateOr(entry_mask(), own_lane())
               : entry_mask();
  }
  /// For a whole snippet that all 32 lanes run, which no other lanes can join.
  void assume_all_lanes() { mask_ = getInt32(UINT32_MAX); }
  /// For code that runs only if they do.
  void with_all_lanes(const std::function<void()>& body) {
    Value* const actual = entry_mask();
    assume_all_lanes();
    body();
    mask_ = actual;
  }
  /// The plain result of `activemask`, for use as a number.
  Value* entry_mask();
  Value* is_whole_warp() { return CreateICmpEQ(entry_mask(), getInt32(UINT32_MAX)); }
  /// To be called after code that branches, or that ptxas may turn into a branch.
  void note_divergence() { may_have_diverged_ = true; }
  /// Returns the 32-bit `value` in a form that ptxas cannot prove uniform. Use it in the address of
  /// every atomic. Otherwise ptxas combines the atomics of all converged lanes, and takes one
  /// lane's operand for all, which is wrong for lanes that reconverged from elsewhere.
  Value* non_uniform(Value* value) {
    return CreateOr(value,
                    CreateAnd(special("%tid.x"), context(offsetof(abi::LaunchContext, zero), 4)));
  }

  /// Masks of this lane, and of the lanes below it.
  Value* own_lane() { return CreateShl(getInt32(1), special("%laneid")); }
  Value* lower_lanes() { return CreateSub(own_lane(), getInt32(1)); }
  // These are warp-wide: all lanes of mask() must execute them.
  Value* ballot(Value* predicate) {
    if (predicate == getTrue()) return mask();
    return asm_volatile(getInt32Ty(), "vote.sync.ballot.b32 $0, $1, $2", {predicate, mask()});
  }

  Value* all(Value* predicate) {
    return asm_volatile(getInt1Ty(), "vote.sync.all.pred $0, $1, $2", {predicate, mask()});
  }
  /// Whether this is the lowest lane of `lanes`; false everywhere if there is none.
  Value* is_first_of(Value* lanes) {
    if (lanes == mask_) return CreateIsNull(CreateAnd(lanes, special("%lanemask_lt")));
    return CreateICmpEQ(CreateAnd(lanes, CreateNeg(lanes)), own_lane());
  }
  /// The number of the highest of `lanes`; and of the nearest below this lane, or else of this one.
  Value* highest_lane(Value* lanes) { return asm_pure(getInt32Ty(), "bfind.u32 $0, $1", {lanes}); }
  Value* previous_lane(Value* lanes) {
    return CreateBinaryIntrinsic(llvm::Intrinsic::umin,
                                 highest_lane(CreateAnd(lanes, lower_lanes())), special("%laneid"));
  }

  /// The lanes whose `value`, of 32 or 64 bits, equals this one's.
  Value* match(Value* value) {
    const std::string bits = std::to_string(value->getType()->getIntegerBitWidth());
    return asm_volatile(getInt32Ty(), "match.any.sync.b" + bits + " $0, $1, $2", {value, mask()});
  }

  /// The value, of 32 or 64 bits, in `lane`.
  Value* shuffle(Value* value, Value* lane);
  /// The value in the lowest of `lanes`, or of the mask.
  Value* broadcast(Value* value, Value* lanes = nullptr) {
    return shuffle(value, lowest_lane(lanes != nullptr ? lanes : mask()));
  }
  /// A segmented reduction over disjoint sets of lanes. `members` is this lane's set, or 0. The
  /// lowest lane of each set gets its result.
  Value* reduce(Value* value, Value* members, const std::function<Value*(Value*, Value*)>& combine);
  /// The sum, "max" or "or" of an unsigned 32-bit value over the mask. It needs sm_80.
  Value* redux(Value* value, const std::string& operation = "add") {
    return asm_volatile(
        getInt32Ty(),
        "redux.sync." + operation + (operation == "or" ? ".b32" : ".u32") + " $0, $1, $2",
        {value, mask()});
  }
  /// Waits until all lanes of the mask are here.
  void sync_warp() { asm_volatile(getVoidTy(), "bar.warp.sync $0", {entry_mask()}); }
  /// The 64-bit value of lane `laneid ^ distance`. All 32 lanes must be active.
  Value* shuffle_xor(Value* value, unsigned distance);

  Value* popcount(Value* value) { return CreateUnaryIntrinsic(llvm::Intrinsic::ctpop, value); }
  Value* widen(Value* value) { return CreateZExt(value, getInt64Ty()); }
  Value* low_half(Value* value) { return CreateTrunc(value, getInt32Ty()); }
  /// 64 bits from two halves.
  Value* pair(Value* low, Value* high) { return CreateOr(widen(low), CreateShl(widen(high), 32)); }
  /// The 64 bits that hold an i1, an integer or a double.
  Value* bits_of(Value* value) {
    return value->getType()->isDoubleTy() ? CreateBitCast(value, getInt64Ty()) : widen(value);
  }
  /// A volatile instruction predicated on `condition`, which is $1; the operands follow. Where that
  /// is false, the result ($0) is `otherwise`.
  Value* asm_if(Value* condition, Value* otherwise, const std::string& text,
                llvm::ArrayRef<Value*> operands);
  /// Runs `body` with 0, 1, 2... until it returns false. Lanes may leave at different times.
  void repeat(const std::function<Value*(Value* trip)>& body);
  /// `condition` must be the same in all lanes.
  void branch(Value* condition, const std::function<void()>& if_true,
              const std::function<void()>& if_false = {});
  /// `usual` if `condition`, which must be the same in all lanes, holds; else what `compute` gives.
  Values fast_path(Value* condition, const Values& usual, const std::function<Values()>& compute);

 private:
  Value* lowest_lane(Value* lanes) {
    return popcount(CreateAnd(CreateNot(lanes), CreateSub(lanes, getInt32(1))));
  }
  llvm::CallInst* instruction(llvm::Type* result, const std::string& text,
                              llvm::ArrayRef<Value*> operands, bool is_volatile);
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(getContext(), "", function_); }

  llvm::Function* function_;
  Value* mask_ = nullptr;
  bool may_have_diverged_ = false;
  uint32_t step_ = 0;
  std::vector<SnippetArg> args_;
};

/// Translates one action's expressions. It caches subexpressions, so each use must be dominated by
/// the earlier ones.
///
/// Only calls of the user's code have side effects. So `&&`, `||` and `?:` need no branch to give
/// their short-circuit results, and all lanes stay converged for warp-wide fields.
class TermLowering {
 public:
  TermLowering(WarpBuilder& builder, const Action& action) : b_(builder), action_(action) {}

  /// An i1, an i64 or a double, as probes/evaluate.h would compute it. The user's code runs only
  /// in lanes where `is_needed` holds.
  Value* term(const probes::Term& whole, Value* is_needed);
  /// Whether this lane executes the site's instruction.
  Value* is_active();
  /// Later expressions of the action still read the old value.
  void set_variable(uint32_t index, Value* condition, Value* bits) {
    b_.write_state({ArgKind::Variable, index}, b_.CreateSelect(condition, bits, variable(index)));
  }

 private:
  Value* active_lanes();
  Value* field(probes::Field name);
  Value* compute_field(probes::Field name);
  Value* variable(uint32_t index);
  Value* over_warp(const probes::Term& whole);
  Value* call(const probes::Term& whole, Value* is_needed);

  WarpBuilder& b_;
  const Action& action_;
  std::map<std::string, Value*> known_;
};

// ---- Fields (lower_expression.cpp, lower_access.cpp)

/// A Thread or Launch field other than the clocks, as an i64.
Value* lower_thread_field(WarpBuilder& b, probes::Field field);
/// Whether the site's generic address lies in `space` ("global").
inline Value* is_in_space(WarpBuilder& b, const std::string& space) {
  return b.asm_pure(b.getInt1Ty(), "isspacep." + space + " $0, $1", {b.read({ArgKind::Address})});
}
/// `sectors`, `sectors_needed`, `bank_conflicts` or `same_addr_lanes`, over the lanes in which
/// `is_active` holds. Any other field of the action that is computed with it is given too.
std::map<probes::Field, Value*> lower_access_field(WarpBuilder& b, probes::Field field,
                                                   const Action& action, Value* is_active);

// ---- Counters in memory (lower_counters.cpp, lower_table.cpp)

/// What a table's slot begins with: the tag, then the key.
Values tagged(WarpBuilder& b, const Values& key);
/// The address of the cells of the key's row, or 0 if the table is full or the lane does not fire.
Value* find_row(WarpBuilder& b, const Values& key, uint32_t slots, Value* fires);
/// Spreads neighbouring warps and blocks over the shards. The lanes of a warp may differ.
Value* warp_number(WarpBuilder& b);
/// The offset of the shard, one copy of all cells, that `number` picks. That must come from
/// WarpBuilder::non_uniform().
Value* shard_offset(WarpBuilder& b, Value* number);
/// The cell's offset in a shard or a row.
inline Value* cell_offset(WarpBuilder& b, const SnippetArg& cell) {
  return b.widen(b.CreateShl(b.read(cell), 3));
}
/// Its address in that shard.
Value* shard_cell(WarpBuilder& b, const SnippetArg& cell, Value* number);

/// What this lane adds to a counter: one value, which is 0 unless it fires, or a histogram's
/// buckets.
Values contribution(WarpBuilder& b, TermLowering& terms, const Update& update, Value* fires);
Value* combine(WarpBuilder& b, CellKind kind, Value* x, Value* y);
/// One atomic in each lane where `condition` holds and the value is not 0.
void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition);
/// Adds every lane's value to the cell: with one atomic if all 32 lanes are active.
void merge_at(WarpBuilder& b, Value* address, CellKind kind, Value* value);

/// Applies the action's updates. `fired` is the ballot of `fires`.
void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires,
                  Value* fired);
/// Whether a whole warp can give each cell of the action's row a lane.
bool can_update_row_at_once(const Action& action);
Value* has_lent_shards(WarpBuilder& b);
/// The updates where both of those hold, and the warp is whole. `holds` is the trigger.
void update_lent_shard(WarpBuilder& b, TermLowering terms, const Action& action, Value* holds);

// ---- Calling an emitter (lower_action.cpp)

/// Stores 64 bits at that offset of the abi::EmitRequest.
void put_in_request(WarpBuilder& b, size_t offset, Value* value);
/// Fills in the rest of the request, other than `limit` and `admitted`, and calls the function,
/// which ends by reconverging the lanes. `fired` is its last argument.
void call_emitter(WarpBuilder& b, std::string_view function, size_t words, Value* threshold,
                  Value* fired);

// ---- The other kinds of Storage (lower_accumulators.cpp)

void update_bit_field(WarpBuilder& b, Value* fires);
void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, Value* fires);
/// `holds` is the trigger, whatever the level.
void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, Value* holds);
void update_for_block(WarpBuilder& b, const Action& action);

// ---- Whole snippets, as ProbeCompiler describes them

void lower_action(WarpBuilder& b, const Action& action);
void lower_gate(WarpBuilder& b, const Action& action);
void lower_lent_key(WarpBuilder& b, const Action& action);
void lower_bundle(WarpBuilder& b, std::span<const BundledAction> actions);
void lower_bundle_call(WarpBuilder& b, std::span<const BundledAction> actions);
void lower_flush(WarpBuilder& b, const Accumulator& accumulator, bool has_redux);

}  // namespace ptxprobe::injector
