// The members of WarpBuilder, which lowering.h declares.
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <cstddef>

#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using llvm::Type;

char constraint_for(const Type* type) {
  if (type->isFloatTy()) return 'f';
  if (type->isDoubleTy()) return 'd';
  switch (type->getIntegerBitWidth()) {
    case 1: return 'b';
    case 16: return 'h';
    case 32: return 'r';
    default: return 'l';
  }
}

std::string move_for(const Type* type) {
  const unsigned bits = type->getIntegerBitWidth();
  return bits == 1 ? "mov.pred " : "mov.u" + std::to_string(bits) + ' ';
}

/// Applies a 32-bit operation to a value of 32 or 64 bits.
Value* by_words(WarpBuilder& b, Value* value, const std::function<Value*(Value*)>& operation) {
  if (value->getType()->isIntegerTy(32)) return operation(value);
  Value* low = b.widen(operation(b.low_half(b.bits_of(value))));
  Value* high = b.widen(operation(b.low_half(b.CreateLShr(b.bits_of(value), 32))));
  return b.CreateBitCast(b.CreateOr(low, b.CreateShl(high, 32)), value->getType());
}

llvm::FunctionType* signature(Type* result, llvm::ArrayRef<Value*> operands) {
  std::vector<Type*> types;
  for (const Value* operand : operands) types.push_back(operand->getType());
  return llvm::FunctionType::get(result, types, false);
}

}  // namespace

WarpBuilder::WarpBuilder(llvm::Module& module, const char* name)
    : IRBuilder(module.getContext()),
      function_(llvm::Function::Create(signature(getVoidTy(), {}), llvm::Function::ExternalLinkage,
                                       name, module)) {
  function_->setConvergent();
  SetInsertPoint(new_block());
}

std::string WarpBuilder::declare(SnippetArg arg) {
  if (arg.is_from_site() || arg.kind == ArgKind::Shift) arg.step = step_;
  const size_t index = std::ranges::find(args_, arg) - args_.begin();
  if (index == args_.size()) args_.push_back(arg);
  return arg_name(index);
}

Value* WarpBuilder::read(const SnippetArg& arg) {
  Type* type = getIntNTy(arg.bits());
  return asm_pure(type, move_for(type) + "$0, " + declare(arg));
}

Value* WarpBuilder::read_state(const SnippetArg& arg) {
  Type* type = getIntNTy(arg.bits());
  return asm_volatile(type, move_for(type) + "$0, " + declare(arg));
}

void WarpBuilder::write_state(const SnippetArg& arg, Value* value) {
  asm_volatile(getVoidTy(), move_for(value->getType()) + declare(arg) + ", $0", {value});
}

llvm::CallInst* WarpBuilder::instruction(Type* result, const std::string& text,
                                         llvm::ArrayRef<Value*> operands, bool is_volatile) {
  std::string constraints;
  const auto add = [&](std::string_view role, const Type* type) {
    if (!constraints.empty()) constraints += ',';
    constraints.append(role).push_back(constraint_for(type));
  };
  for (const Type* part : result->subtypes()) add("=", part);
  if (!result->isVoidTy() && !result->isStructTy()) add("=", result);
  for (const Value* operand : operands) add("", operand->getType());
  llvm::CallInst* call = CreateCall(
      llvm::InlineAsm::get(signature(result, operands), text + ';', constraints, is_volatile),
      operands);
  call->setDoesNotThrow();
  return call;
}

Value* WarpBuilder::asm_pure(Type* result, const std::string& text,
                             llvm::ArrayRef<Value*> operands) {
  llvm::CallInst* call = instruction(result, text, operands, false);
  call->setDoesNotAccessMemory();
  call->addFnAttr(llvm::Attribute::WillReturn);
  return call;
}

Value* WarpBuilder::asm_volatile(Type* result, const std::string& text,
                                 llvm::ArrayRef<Value*> operands) {
  llvm::CallInst* call = instruction(result, text, operands, true);
  call->setConvergent();
  return call;
}

Value* WarpBuilder::entry_mask() {
  if (mask_ == nullptr) {
    const InsertPointGuard guard(*this);
    SetInsertPoint(&function_->getEntryBlock(), function_->getEntryBlock().begin());
    mask_ = asm_volatile(getInt32Ty(), "activemask.b32 $0");
  }
  return mask_;
}

Value* WarpBuilder::shuffle(Value* value, Value* lane) {
  return by_words(*this, value, [&](Value* word) {
    return asm_volatile(getInt32Ty(), "shfl.sync.idx.b32 $0, $1, $2, 31, $3", {word, lane, mask()});
  });
}

// Pointer jumping: each lane points to the next of its set, or to itself at the end. Every round
// doubles the distance, and with it the number of values that the lane has combined.
Value* WarpBuilder::reduce(Value* value, Value* members,
                           const std::function<Value*(Value*, Value*)>& combine) {
  Value* self = special("%laneid");
  Value* later = CreateAnd(members, CreateShl(CreateNeg(own_lane()), 1));
  Value* next = CreateSelect(CreateIsNull(later), self, lowest_lane(later));
  for (int round = 0; round < 5; ++round) {
    Value* combined = combine(value, shuffle(value, next));
    value = CreateSelect(CreateICmpEQ(next, self), value, combined);
    if (round == 4) break;
    Value* beyond = shuffle(next, next);
    next = CreateSelect(CreateICmpEQ(beyond, next), self, beyond);
  }
  return value;
}

Value* WarpBuilder::shuffle_xor(Value* value, unsigned distance) {
  const std::string text = "shfl.sync.bfly.b32 $0, $1, " + std::to_string(distance) + ", 31, -1";
  return by_words(*this, value,
                  [&](Value* word) { return asm_volatile(getInt32Ty(), text, {word}); });
}

Value* WarpBuilder::asm_if(Value* condition, Value* otherwise, const std::string& text,
                           llvm::ArrayRef<Value*> operands) {
  std::vector<Value*> all = {condition};
  all.insert(all.end(), operands.begin(), operands.end());
  all.push_back(otherwise);
  const std::string preset = move_for(otherwise->getType()) + "$0, $" + std::to_string(all.size());
  note_divergence();
  return asm_volatile(otherwise->getType(), preset + "; @$1 " + text, all);
}

void WarpBuilder::repeat(const std::function<Value*(Value* trip)>& body) {
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* top = new_block();
  CreateBr(top);
  SetInsertPoint(top);
  note_divergence();
  llvm::PHINode* trip = CreatePHI(getInt32Ty(), 2);
  trip->addIncoming(getInt32(0), before);
  Value* again = body(trip);
  trip->addIncoming(CreateAdd(trip, getInt32(1)), GetInsertBlock());
  llvm::BasicBlock* after = new_block();
  CreateCondBr(again, top, after);
  SetInsertPoint(top, top->getFirstInsertionPt());  // The body may have added PHI nodes.
  asm_volatile(getVoidTy(), R"(.pragma "nounroll")");
  SetInsertPoint(after);
}

void WarpBuilder::branch(Value* condition, const std::function<void()>& if_true,
                         const std::function<void()>& if_false) {
  llvm::BasicBlock* on_true = new_block();
  llvm::BasicBlock* on_false = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, on_true, on_false);
  SetInsertPoint(on_true);
  if_true();
  CreateBr(after);
  SetInsertPoint(on_false);
  if (if_false) if_false();
  CreateBr(after);
  SetInsertPoint(after);
  note_divergence();
}

Values WarpBuilder::fast_path(Value* condition, const Values& usual,
                              const std::function<Values()>& compute) {
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* unusual = new_block();
  llvm::BasicBlock* after = new_block();
  CreateCondBr(condition, after, unusual);
  SetInsertPoint(unusual);
  Values values = compute();
  unusual = GetInsertBlock();
  CreateBr(after);
  SetInsertPoint(after);
  for (size_t i = 0; i < values.size(); ++i) {
    llvm::PHINode* merged = CreatePHI(usual[i]->getType(), 2);
    merged->addIncoming(usual[i], before);
    merged->addIncoming(values[i], unusual);
    values[i] = merged;
  }
  note_divergence();
  return values;
}

}  // namespace ptxprobe::injector
