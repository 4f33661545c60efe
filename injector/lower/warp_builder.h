// An LLVM IR builder for one snippet, with args, special registers and warp-wide operations.
// Those are single inline PTX instructions: args have no other form in IR, and LLVM 19's NVPTX
// back end does not keep the order and scope of atomics.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <functional>
#include <string>
#include <vector>

#include "injector/lower/snippet.h"

namespace ptxprobe::injector {

class WarpBuilder : public llvm::IRBuilder<> {
 public:
  using Value = llvm::Value;
  using Values = std::vector<Value*>;

  /// Starts a function `name` that takes and returns nothing.
  WarpBuilder(llvm::Module& module, const char* name);

  const std::vector<SnippetArg>& args() const { return args_; }
  /// Whose inputs the args from here on are.
  void set_step(size_t index) { step_ = index; }
  /// The arg's name in PTX.
  std::string declare(SnippetArg arg);
  Value* read(const SnippetArg& arg);
  /// Ordered with the writes, unlike read().
  Value* read_state(const SnippetArg& arg);
  void write_state(const SnippetArg& arg, Value* value);
  /// A member of the abi::LaunchContext.
  Value* context(size_t offset, size_t bytes);
  Value* counters();

  /// An instruction whose result ($0) depends on its operands alone.
  Value* asm_pure(llvm::Type* result, const std::string& text,
                  llvm::ArrayRef<Value*> operands = {});
  /// One with side effects, which stays where it is put. `result` may be void.
  Value* asm_volatile(llvm::Type* result, const std::string& text,
                      llvm::ArrayRef<Value*> operands = {});
  /// A 32-bit special register that does not change: "%tid.x".
  Value* special(const std::string& name);

  /// The lanes that start the snippet together.
  ///
  /// Wherever lanes reconverge, another part of the warp that is in the same code can join them.
  /// ptxas 13.0 overlooks that: it takes a result of `activemask` to be the same in all lanes that
  /// run together, and a ballot then includes the strangers. So snippets never share a mask, and
  /// after lanes_may_merge() this gives it in a form that ptxas checks at each use.
  Value* mask();
  /// The same for arithmetic, which no stranger can spoil.
  Value* entry_mask();
  /// To be called after code that branches, or that ptxas may turn into a branch.
  void lanes_may_merge() { may_have_merged_ = true; }
  /// The same 32 bits, in a form that may differ by lane for all ptxas knows. The address of every
  /// atomic needs one: or ptxas merges those of parts that have joined, and takes one's value for
  /// all.
  Value* per_lane(Value* value);
  /// This lane's bit, and those below it.
  Value* own_lane();
  Value* lower_lanes() { return CreateSub(own_lane(), getInt32(1)); }
  // Each of these acts over the lanes of mask(), which must all be there.
  Value* ballot(Value* predicate);
  Value* all(Value* predicate);
  /// Whether this is the lowest lane of `lanes`; false everywhere if there is none.
  Value* is_first_of(Value* lanes);
  /// The number of the highest of `lanes`, and that of the last before this lane, or else its own.
  Value* highest(Value* lanes) { return asm_pure(getInt32Ty(), "bfind.u32 $0, $1", {lanes}); }
  Value* previous(Value* lanes);
  /// The lanes whose `value`, of 32 or 64 bits, equals this one's.
  Value* match(Value* value);
  /// The value, of 32 or 64 bits, in `lane`.
  Value* shuffle(Value* value, Value* lane);
  /// The value in the lowest of `lanes`, or of the mask.
  Value* broadcast(Value* value, Value* lanes = nullptr);
  /// Combines `value` over each of some disjoint sets of lanes. `members` is this lane's set, or 0.
  /// The lowest lane of a set gets its result.
  Value* reduce(Value* value, Value* members, const std::function<Value*(Value*, Value*)>& combine);
  /// Waits until all lanes of the mask are here.
  void reconverge();
  /// The 64-bit value of the lane at `distance` in a butterfly. The warp must be whole.
  Value* exchange(Value* value, unsigned distance);

  Value* popcount(Value* value);
  Value* widen(Value* value) { return CreateZExt(value, getInt64Ty()); }
  Value* low_half(Value* value) { return CreateTrunc(value, getInt32Ty()); }
  /// 64 bits from two halves.
  Value* pair(Value* low, Value* high) { return CreateOr(widen(low), CreateShl(widen(high), 32)); }
  /// The 64 bits that hold an i1, an integer or a double.
  Value* bits_of(Value* value);
  /// A asm_volatile() instruction that runs where `condition` holds. $1 is that, and the operands
  /// follow; elsewhere the result, $0, is `otherwise`.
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
  Value* lowest(Value* lanes);
  llvm::CallInst* instruction(llvm::Type* result, const std::string& text,
                              llvm::ArrayRef<Value*> operands, bool is_volatile);
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(getContext(), "", function_); }

  llvm::Function* function_;
  Value* mask_ = nullptr;
  bool may_have_merged_ = false;
  uint32_t step_ = 0;
  std::vector<SnippetArg> args_;
};

}  // namespace ptxprobe::injector
