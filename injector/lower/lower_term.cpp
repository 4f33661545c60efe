#include <stdexcept>

#include "injector/code/user_code.h"
#include "injector/lower/lowering.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using probes::Element;
using probes::Op;
using probes::Scalar;
using probes::Term;
namespace Intrinsic = llvm::Intrinsic;

Value* real(WarpBuilder& b, double value) { return llvm::ConstantFP::get(b.getDoubleTy(), value); }

Value* operand(WarpBuilder& b, const Term& term) {
  if (term.field == probes::Field::Phase) return lower_phase_test(b, term.index);
  const auto offset = static_cast<uint32_t>(term.bits);
  if (term.field != probes::Field::Param)
    return b.read({ArgKind::Operand, term.index, offset, 0, term.field});
  return b.read({ArgKind::Param, term.index, offset, probes::bit_width(term.element) / 8});
}

Value* decode(WarpBuilder& b, Value* bits, Element element) {
  Value* low = b.CreateTrunc(bits, b.getIntNTy(probes::bit_width(element)));
  const auto from_float = [&](Value* value) {
    return b.CreateFPExt(b.CreateBitCast(value, b.getFloatTy()), b.getDoubleTy());
  };
  switch (element) {
    case Element::F16: return from_float(b.asm_pure(b.getFloatTy(), "cvt.f32.f16 $0, $1", {low}));
    case Element::BF16: return from_float(b.CreateShl(b.CreateZExt(low, b.getInt32Ty()), 16));
    case Element::F32: return from_float(low);
    case Element::F64: return b.CreateBitCast(low, b.getDoubleTy());
    default: return element >= Element::S8 ? b.CreateSExt(low, b.getInt64Ty()) : b.widen(low);
  }
}

Value* encode(WarpBuilder& b, Value* value, Element element) {
  if (element == Element::F64) return b.CreateBitCast(value, b.getInt64Ty());
  return b.widen(b.CreateBitCast(b.CreateFPTrunc(value, b.getFloatTy()), b.getInt32Ty()));
}

Value* convert(WarpBuilder& b, Value* value, Scalar from, Scalar to) {
  if (from == to) return value;
  if (to == Scalar::Bool) {
    return from == Scalar::F64 ? b.CreateFCmpUNE(value, real(b, 0)) : b.CreateIsNotNull(value);
  }
  if (to == Scalar::F64) {
    return from == Scalar::I64 ? b.CreateSIToFP(value, b.getDoubleTy())
                               : b.CreateUIToFP(value, b.getDoubleTy());
  }
  if (from != Scalar::F64) return b.widen(value);
  return b.CreateIntrinsic(to == Scalar::I64 ? Intrinsic::fptosi_sat : Intrinsic::fptoui_sat,
                           {b.getInt64Ty(), b.getDoubleTy()}, {value});
}

Value* float_operation(WarpBuilder& b, Op op, Value* x, Value* y) {
  switch (op) {
    case Op::Negate: return b.CreateFNeg(x);
    case Op::Add: return b.CreateFAdd(x, y);
    case Op::Subtract: return b.CreateFSub(x, y);
    case Op::Multiply: return b.CreateFMul(x, y);
    case Op::Divide: {
      Value* quotient = b.CreateFDiv(x, y);
      return b.CreateSelect(b.CreateFCmpOEQ(y, real(b, 0)), real(b, 0), quotient);
    }
    case Op::Min: return b.CreateMinNum(x, y);
    case Op::Max: return b.CreateMaxNum(x, y);
    case Op::Abs: return b.CreateUnaryIntrinsic(Intrinsic::fabs, x);
    case Op::Equal: return b.CreateFCmpOEQ(x, y);
    case Op::NotEqual: return b.CreateFCmpUNE(x, y);
    case Op::Less: return b.CreateFCmpOLT(x, y);
    case Op::LessEqual: return b.CreateFCmpOLE(x, y);
    case Op::IsNan: return b.CreateFCmpUNO(x, x);
    case Op::IsInf:
      return b.CreateFCmpOEQ(b.CreateUnaryIntrinsic(Intrinsic::fabs, x),
                             llvm::ConstantFP::getInfinity(b.getDoubleTy()));
    default: throw std::logic_error("an integer operation on a float");
  }
}

/// LLVM leaves division by 0 and INT64_MIN / -1 undefined, so those divide by 1 instead.
Value* divide(WarpBuilder& b, Op op, bool is_signed, Value* x, Value* y) {
  Value* by_zero = b.CreateIsNull(y);
  Value* by_minus_one = is_signed ? b.CreateICmpEQ(y, b.getInt64(UINT64_MAX)) : b.getFalse();
  Value* divisor = b.CreateSelect(b.CreateOr(by_zero, by_minus_one), b.getInt64(1), y);
  if (op == Op::Remainder) return is_signed ? b.CreateSRem(x, divisor) : b.CreateURem(x, divisor);
  Value* quotient = is_signed ? b.CreateSDiv(x, divisor) : b.CreateUDiv(x, divisor);
  quotient = b.CreateSelect(by_minus_one, b.CreateNeg(x), quotient);
  return b.CreateSelect(by_zero, b.getInt64(0), quotient);
}

Value* shift(WarpBuilder& b, Op op, bool is_signed, Value* x, Value* count) {
  Value* bounded = b.CreateBinaryIntrinsic(Intrinsic::umin, count, b.getInt64(63));
  if (op == Op::ShiftRight && is_signed) return b.CreateAShr(x, bounded);
  Value* shifted = op == Op::ShiftLeft ? b.CreateShl(x, bounded) : b.CreateLShr(x, bounded);
  return b.CreateSelect(b.CreateICmpULT(count, b.getInt64(64)), shifted, b.getInt64(0));
}

Value* integer_operation(WarpBuilder& b, Op op, bool is_signed, Value* x, Value* y) {
  switch (op) {
    case Op::Negate: return b.CreateNeg(x);
    case Op::Add: return b.CreateAdd(x, y);
    case Op::Subtract: return b.CreateSub(x, y);
    case Op::Multiply: return b.CreateMul(x, y);
    case Op::Divide:
    case Op::Remainder: return divide(b, op, is_signed, x, y);
    case Op::Not:
    case Op::BitNot: return b.CreateNot(x);
    case Op::BitAnd: return b.CreateAnd(x, y);
    case Op::BitOr: return b.CreateOr(x, y);
    case Op::BitXor: return b.CreateXor(x, y);
    case Op::Popcount: return b.popcount(x);
    case Op::BitWidth:
      return b.CreateSub(b.getInt64(64), b.CreateBinaryIntrinsic(Intrinsic::ctlz, x, b.getFalse()));
    case Op::ShiftLeft:
    case Op::ShiftRight: return shift(b, op, is_signed, x, y);
    case Op::Min:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smin : Intrinsic::umin, x, y);
    case Op::Max:
      return b.CreateBinaryIntrinsic(is_signed ? Intrinsic::smax : Intrinsic::umax, x, y);
    case Op::Abs: return is_signed ? b.CreateBinaryIntrinsic(Intrinsic::abs, x, b.getFalse()) : x;
    case Op::Equal: return b.CreateICmpEQ(x, y);
    case Op::NotEqual: return b.CreateICmpNE(x, y);
    case Op::Less: return is_signed ? b.CreateICmpSLT(x, y) : b.CreateICmpULT(x, y);
    case Op::LessEqual: return is_signed ? b.CreateICmpSLE(x, y) : b.CreateICmpULE(x, y);
    default: throw std::logic_error("a float operation on an integer");
  }
}

Value* operation(WarpBuilder& b, Op op, Scalar type, Value* x, Value* y) {
  return type == Scalar::F64 ? float_operation(b, op, x, y)
                             : integer_operation(b, op, type == Scalar::I64, x, y);
}

Value* from_bits(WarpBuilder& b, Value* bits, Scalar type) {
  if (type == Scalar::Bool) return b.CreateIsNotNull(bits);
  return type == Scalar::F64 ? b.CreateBitCast(bits, b.getDoubleTy()) : bits;
}

}  // namespace

Value* TermLowering::variable(uint32_t index) {
  Value*& value = known_["variable " + std::to_string(index)];
  if (value == nullptr) value = b_.read_state({ArgKind::Variable, index});
  return value;
}

void TermLowering::set_variable(uint32_t index, Value* condition, Value* bits) {
  b_.write_state({ArgKind::Variable, index}, b_.CreateSelect(condition, bits, variable(index)));
}

Value* TermLowering::over_warp(const Term& whole) {
  Value*& result = known_[probes::to_string(whole)];
  if (result != nullptr) return result;
  const Op op = whole.op == Op::WarpSum ? Op::Add : whole.op == Op::WarpMin ? Op::Min : Op::Max;
  Value* own = term(whole.operands[0], is_active());
  Value* lanes = active_lanes();
  Value* total = b_.reduce(own, lanes,
                           [&](Value* x, Value* y) { return operation(b_, op, whole.type, x, y); });
  return result = b_.broadcast(total, b_.CreateSelect(b_.CreateIsNull(lanes), b_.mask(), lanes));
}

Value* TermLowering::call(const Term& whole, Value* is_needed) {
  std::vector<Value*> arguments;
  std::string list;
  for (const Term& argument : whole.operands) {
    list += (arguments.empty() ? "$" : ", $") + std::to_string(arguments.size() + 2);
    arguments.push_back(b_.bits_of(term(argument, is_needed)));
  }
  Value* bits =
      b_.asm_if(is_needed, b_.getInt64(0),
                "call ($0), " + user_function_name(whole.index) + ", (" + list + ')', arguments);
  b_.reconverge();
  return from_bits(b_, bits, whole.type);
}

Value* TermLowering::term(const Term& whole, Value* is_needed) {
  switch (whole.op) {
    case Op::WarpMin:
    case Op::WarpMax:
    case Op::WarpSum: return over_warp(whole);
    case Op::Call: return call(whole, is_needed);
    default: break;
  }
  std::vector<Value*> values;
  values.reserve(whole.operands.size());
  for (const Term& child : whole.operands) {
    Value* needs_child = is_needed;
    if (whole.op == Op::Select && !values.empty()) {
      needs_child =
          b_.CreateAnd(is_needed, values.size() == 1 ? values[0] : b_.CreateNot(values[0]));
    }
    values.push_back(term(child, needs_child));
    if (whole.op == Op::And) is_needed = b_.CreateAnd(is_needed, values.back());
    if (whole.op == Op::Or) is_needed = b_.CreateAnd(is_needed, b_.CreateNot(values.back()));
  }
  switch (whole.op) {
    case Op::Constant: return from_bits(b_, b_.getInt64(whole.bits), whole.type);
    case Op::Field: return field(whole.field);
    case Op::Operand: return operand(b_, whole);
    case Op::Variable: return from_bits(b_, variable(whole.index), whole.type);
    case Op::Decode: return decode(b_, values[0], whole.element);
    case Op::Encode: return encode(b_, values[0], whole.element);
    case Op::Convert: return convert(b_, values[0], whole.operands[0].type, whole.type);
    case Op::And: return b_.CreateAnd(values);
    case Op::Or: return b_.CreateOr(values);
    case Op::Select: return b_.CreateSelect(values[0], values[1], values[2]);
    default: return operation(b_, whole.op, whole.operands[0].type, values.front(), values.back());
  }
}

}  // namespace ptxprobe::injector
