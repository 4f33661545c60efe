// Translates a probe's expressions, and the run-time fields in them, to LLVM IR.
#include <bit>
#include <cmath>
#include <cstddef>
#include <numbers>
#include <stdexcept>

#include "injector/code/user_code.h"
#include "injector/lower/lowering.h"
#include "runtime/abi/launch_facts.h"

namespace ptxprobe::injector {
namespace {

using abi::Bounds;
using abi::LaunchContext;
using abi::LaunchFacts;
using probes::Element;
using probes::Field;
using probes::Op;
using probes::Scalar;
using probes::Term;

/// x + size.x * (y + size.y * z), in `type`.
Value* linear_index(WarpBuilder& b, const std::string& index, const std::string& size,
                    llvm::Type* type) {
  const auto get = [&](const std::string& name) { return b.CreateZExt(b.special(name), type); };
  Value* linear = get(index + ".z");
  for (const char* axis : {".y", ".x"}) {
    linear = b.CreateMul(linear, get(size + axis));
    linear = b.CreateAdd(linear, get(index + axis));
  }
  return linear;
}

Value* thread_in_block(WarpBuilder& b) {
  return b.widen(linear_index(b, "%tid", "%ntid", b.getInt32Ty()));
}

Value* address(WarpBuilder& b) { return b.read({ArgKind::Address}); }

Value* generic_space(WarpBuilder& b) {
  const auto index = [&](probes::Space space) { return b.getInt64(static_cast<uint64_t>(space)); };
  // Anything else is shared memory, perhaps of another block in the cluster.
  Value* space = b.CreateSelect(is_in_space(b, "global"), index(probes::Space::Global),
                                index(probes::Space::Shared));
  space = b.CreateSelect(is_in_space(b, "local"), index(probes::Space::Local), space);
  return b.CreateSelect(is_in_space(b, "const"), index(probes::Space::Const), space);
}

Value* generic_address(WarpBuilder& b) {
  Value* result = address(b);
  for (const std::string space : {"shared", "local"}) {
    Value* offset = b.asm_pure(b.getInt64Ty(), "cvta.to." + space + ".u64 $0, $1", {address(b)});
    result = b.CreateSelect(is_in_space(b, space), b.CreateAnd(offset, UINT32_MAX), result);
  }
  return result;
}

Value* divergent(WarpBuilder& b, const Action& action) {
  if (action.is_two_way) {
    Value* takers = b.ballot(b.read({ArgKind::Guard}));
    return b.CreateAnd(b.CreateIsNotNull(takers), b.CreateICmpNE(takers, b.mask()));
  }
  Value* way = b.read({ArgKind::Destination});
  return b.CreateNot(b.all(b.CreateICmpEQ(way, b.broadcast(way))));
}

/// The least or greatest value in the active lanes, by halves, since `redux` takes 32 bits.
Value* integer_extreme(WarpBuilder& b, Op op, Scalar type, Value* value, Value* is_active) {
  // These flips turn any of the four orders into that of an unsigned maximum.
  const uint64_t flips =
      (type == Scalar::I64 ? uint64_t{1} << 63 : 0) ^ (op == Op::Min ? UINT64_MAX : 0);
  Value* key = b.CreateSelect(is_active, b.CreateXor(value, flips), b.getInt64(0));
  Value* own_high = b.low_half(b.CreateLShr(key, 32));
  Value* high = b.redux(own_high, "max");
  Value* low = b.redux(
      b.CreateSelect(b.CreateICmpEQ(own_high, high), b.low_half(key), b.getInt32(0)), "max");
  return b.CreateXor(b.pair(low, high), flips);
}

constexpr uint64_t kBoundsMask = (1U << abi::kBoundsBits) - 1;

/// A member of the launch's abi::LaunchFacts.
Value* fact(WarpBuilder& b, size_t offset, size_t bytes) {
  return b.context(sizeof(abi::LaunchContext) + offset, bytes);
}

Value* least(WarpBuilder& b, Value* x, Value* y) {
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x, y);
}

Value* range_at(WarpBuilder& b, Value* index) {
  Value* map = fact(b, offsetof(LaunchFacts, memory_map), 8);
  return b.asm_pure(b.getInt64Ty(), "ld.global.u64 $0, [$1]",
                    {b.CreateAdd(map, b.CreateShl(b.widen(index), 3))});
}

/// The index of the memory map's last range that begins at or before `address`, in the table that
/// begins at the index `first`.
Value* find_range(WarpBuilder& b, Value* address, Value* first) {
  Value* key = b.CreateOr(b.CreateShl(address, abi::kBoundsBits), kBoundsMask);
  Value* end = b.CreateAdd(first, fact(b, offsetof(LaunchFacts, map_entries), 4));
  Value* last = b.CreateSub(end, b.getInt32(1));
  Value* first_step = fact(b, offsetof(LaunchFacts, first_step), 4);
  llvm::BasicBlock* before = b.GetInsertBlock();
  Value* found = nullptr;
  b.repeat([&](Value* trip) {
    llvm::PHINode* so_far = b.CreatePHI(b.getInt32Ty(), 2);
    Value* step = b.CreateLShr(first_step, trip);
    Value* tried = least(b, b.CreateAdd(so_far, step), last);
    found = b.CreateSelect(b.CreateICmpULE(range_at(b, tried), key), tried, so_far);
    so_far->addIncoming(first, before);
    so_far->addIncoming(found, b.GetInsertBlock());
    return b.CreateICmpUGT(step, b.getInt32(1));
  });
  return found;
}

/// Each lane does a binary search of the memory map, and all take the same number of steps. So the
/// warp does not diverge, and no read leaves the map even if it is corrupt.
Value* lower_bounds(WarpBuilder& b, const AccessShape& shape) {
  const auto choice = [&](Bounds bounds) { return b.getInt64(static_cast<uint64_t>(bounds)); };
  Value* address = least(b, b.read({ArgKind::Address}), b.getInt64(abi::kLastMappedAddress));
  Value* bytes = shape.is_copy ? b.read({ArgKind::Size}) : b.getInt64(shape.lane_bytes);
  Value* index = find_range(b, address, b.getInt32(0));
  Value* own = b.CreateAnd(range_at(b, index), kBoundsMask);
  Value* next = range_at(b, b.CreateAdd(index, b.getInt32(1)));

  // Adjacent ranges differ in kind, so an access that overruns an allocation gets the next one's.
  Value* crosses =
      b.CreateICmpUGT(b.CreateAdd(address, bytes), b.CreateLShr(next, abi::kBoundsBits));
  Value* leaves = b.CreateAnd(crosses, b.CreateICmpEQ(own, choice(Bounds::Inside)));
  Value* result = b.CreateSelect(leaves, b.CreateAnd(next, kBoundsMask), own);
  result = least(b, result, choice(Bounds::Unknown));  // A kernel may have overwritten the map.
  result = b.CreateSelect(b.CreateIsNull(bytes), choice(Bounds::Inside), result);
  if (!shape.is_generic) return result;
  return b.CreateSelect(is_in_space(b, "global"), result, choice(Bounds::Unknown));
}

Value* lower_allocation(WarpBuilder& b, const AccessShape& shape) {
  Value* address = least(b, b.read({ArgKind::Address}), b.getInt64(abi::kLastMappedAddress));
  Value* first = b.CreateAdd(fact(b, offsetof(LaunchFacts, map_entries), 4), b.getInt32(1));
  Value* range = range_at(b, find_range(b, address, first));
  Value* is_held = b.CreateICmpEQ(b.CreateAnd(range, kBoundsMask),
                                  b.getInt64(static_cast<uint64_t>(Bounds::Inside)));
  if (shape.is_generic) is_held = b.CreateAnd(is_held, is_in_space(b, "global"));
  return b.CreateSelect(is_held, b.CreateLShr(range, abi::kBoundsBits), b.getInt64(0));
}

namespace Intrinsic = llvm::Intrinsic;

Value* real(WarpBuilder& b, double value) { return llvm::ConstantFP::get(b.getDoubleTy(), value); }

/// The register that begins with the element `index` of `value`.
Value* value_word(WarpBuilder& b, uint32_t index) {
  return b.read({ArgKind::Operand, index, 0, 4, Field::Value});
}

Value* operand(WarpBuilder& b, const Action& action, const Term& term) {
  if (const uint32_t count = action.values_in_word; count != 0 && term.field == Field::Value) {
    const uint32_t position = term.index % count;
    const uint64_t bits = 32 / count;
    Value* word = b.CreateLShr(value_word(b, term.index - position), position * bits);
    return b.widen(b.CreateAnd(word, (uint64_t{1} << bits) - 1));
  }
  if (term.field == Field::Phase) {  // One bit for each test of the launch's texts.
    return b.CreateAnd(b.CreateLShr(fact(b, offsetof(LaunchFacts, text_tests), 8), term.index), 1);
  }
  const auto offset = static_cast<uint32_t>(term.bits);
  if (term.field != Field::Param)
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

/// If `any` tests all elements of a `value` of 16-bit floats for NaN, and nothing else: that test,
/// on whole registers. Else null.
Value* any_packed_nan(WarpBuilder& b, const Action& action, const Term& any) {
  const std::vector<Term>& tests = any.operands;
  if (!action.has_redux || action.values_in_word != 2 || tests.size() % 2 != 0 ||
      tests.front().op != Op::IsNan)
    return nullptr;
  const Element element = tests.front().operands.front().element;
  if (element != Element::F16 && element != Element::BF16) return nullptr;
  for (uint32_t i = 0; i < tests.size(); ++i) {
    if (tests[i].op != Op::IsNan) return nullptr;
    const Term& number = tests[i].operands.front();
    if (number.op != Op::Decode || number.element != element) return nullptr;
    const Term& bits = number.operands.front();
    if (bits.op != Op::Operand || bits.field != Field::Value || bits.index != i) return nullptr;
  }
  const std::string greatest = "max.NaN." + std::string(to_string(element)) + "x2 $0, $1, $2";
  Value* word = value_word(b, 0);
  for (uint32_t i = 2; i < tests.size(); i += 2)
    word = b.asm_pure(b.getInt32Ty(), greatest, {word, value_word(b, i)});
  return b.CreateFCmpUNO(decode(b, word, element), decode(b, b.CreateLShr(word, 16), element));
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

/// The GPU has no instruction for it. With x = m * 2^e and m near 1, it is e + 2 atanh(s) / ln 2,
/// where s = (m - 1) / (m + 1).
Value* logarithm(WarpBuilder& b, Value* x) {
  constexpr int kFractionBits = 52;
  constexpr int kTerms = 11;
  Value* is_tiny = b.CreateFCmpOLT(x, real(b, 0x1p-1000));
  Value* scaled = b.CreateSelect(is_tiny, b.CreateFMul(x, real(b, 0x1p100)), x);
  Value* bits = b.CreateBitCast(scaled, b.getInt64Ty());
  Value* least = b.getInt64(std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2));
  Value* e = b.CreateAShr(b.CreateSub(bits, least), kFractionBits);
  Value* m = b.CreateBitCast(b.CreateSub(bits, b.CreateShl(e, kFractionBits)), b.getDoubleTy());
  Value* s = b.CreateFDiv(b.CreateFSub(m, real(b, 1)), b.CreateFAdd(m, real(b, 1)));
  Value* square = b.CreateFMul(s, s);
  Value* series = real(b, 0);
  for (int k = kTerms; k-- > 0;)
    series =
        b.CreateFAdd(b.CreateFMul(series, square), real(b, 2 * std::numbers::log2e / (2 * k + 1)));
  Value* whole = b.CreateFSub(b.CreateSIToFP(e, b.getDoubleTy()),
                              b.CreateSelect(is_tiny, real(b, 100), real(b, 0)));
  Value* result = b.CreateFAdd(whole, b.CreateFMul(s, series));
  result = b.CreateSelect(b.CreateFCmpOEQ(x, real(b, HUGE_VAL)), x, result);
  result = b.CreateSelect(b.CreateFCmpOEQ(x, real(b, 0)), real(b, -HUGE_VAL), result);
  return b.CreateSelect(b.CreateFCmpOGE(x, real(b, 0)), result, real(b, NAN));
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
    case Op::Sqrt: return b.CreateUnaryIntrinsic(Intrinsic::sqrt, x);
    case Op::Log2: return logarithm(b, x);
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

Value* lower_thread_field(WarpBuilder& b, Field field) {
  const std::string name(probes::info(field).name);
  // Those with an axis, such as `tid.x`, are named after their special registers.
  if (name.find('.') != std::string::npos) return b.widen(b.special('%' + name));
  switch (field) {
    case Field::Lane: return b.widen(b.special("%laneid"));
    case Field::Warp: return b.CreateLShr(thread_in_block(b), 5);
    case Field::Warpgroup: return b.CreateLShr(thread_in_block(b), 7);
    case Field::Thread: {
      Value* first = linear_index(b, "%ctaid", "%nctaid", b.getInt64Ty());
      for (const char* size : {"%ntid.x", "%ntid.y", "%ntid.z"})
        first = b.CreateMul(first, b.widen(b.special(size)));
      return b.CreateAdd(first, thread_in_block(b));
    }
    case Field::Sm: return b.widen(b.special("%smid"));
    case Field::WarpSlots: return b.widen(b.special("%nwarpid"));
    case Field::Launch: return b.context(offsetof(LaunchContext, launch), 8);
    case Field::Device: return b.widen(b.context(offsetof(LaunchContext, device), 4));
    case Field::Pid: return b.widen(b.context(offsetof(LaunchContext, pid), 4));
    default: throw std::logic_error("no code for field " + name);
  }
}

Value* TermLowering::is_active() {
  if (action_.region_role == RegionRole::Closes) {
    if (action_.is_region_known) return b_.getTrue();
    return b_.CreateIsNotNull(variable(action_.region_variable));
  }
  return action_.is_guarded ? b_.read({ArgKind::Guard}) : b_.getTrue();
}

Value* TermLowering::active_lanes() {
  Value*& lanes = known_["active lanes"];
  if (lanes == nullptr) lanes = b_.ballot(is_active());
  return lanes;
}

Value* TermLowering::field(Field name) {
  Value*& value = known_[std::string(probes::info(name).name)];
  if (value == nullptr) value = compute_field(name);
  return value;
}

Value* TermLowering::compute_field(Field name) {
  const auto saved = [&](ArgKind kind) { return b_.read({kind}); };
  switch (name) {
    case Field::Clock: return saved(ArgKind::Clock);
    case Field::Time: return saved(ArgKind::Time);
    case Field::Hits: return saved(ArgKind::Hits);
    case Field::Iteration: return saved(ArgKind::Iteration);
    case Field::Size: return saved(ArgKind::Size);
    case Field::SharedAddr: return saved(ArgKind::SharedAddress);
    case Field::Latency: return saved(ArgKind::Latency);
    case Field::Elapsed:
      if (action_.region_role == RegionRole::None) return saved(ArgKind::Elapsed);
      return b_.CreateAnd(b_.CreateSub(saved(ArgKind::Clock), variable(action_.region_variable)),
                          INT64_MAX);
    case Field::Addr: return action_.access.is_generic ? generic_address(b_) : address(b_);
    case Field::Space: return generic_space(b_);
    case Field::Bounds: return lower_bounds(b_, action_.access);
    case Field::Allocation: return lower_allocation(b_, action_.access);
    case Field::Phase: return fact(b_, offsetof(LaunchFacts, phase), 8);
    case Field::ActiveMask: return b_.widen(active_lanes());
    case Field::ActiveLanes: return b_.widen(b_.popcount(active_lanes()));
    case Field::Sectors:
    case Field::SectorsNeeded:
    case Field::BankConflicts:
    case Field::SameAddrLanes: {
      const std::map<Field, Value*> values = lower_access_field(b_, name, action_, is_active());
      for (const auto& [other, value] : values)
        known_[std::string(probes::info(other).name)] = value;
      return values.at(name);
    }
    case Field::Taken: return b_.read({ArgKind::Guard});
    case Field::Divergent: return divergent(b_, action_);
    default: return lower_thread_field(b_, name);
  }
}

Value* TermLowering::variable(uint32_t index) {
  Value*& value = known_["variable " + std::to_string(index)];
  if (value == nullptr) value = b_.read_state({ArgKind::Variable, index});
  return value;
}

Value* TermLowering::over_warp(const Term& whole) {
  Value*& result = known_[probes::to_string(whole)];
  if (result != nullptr) return result;
  const Op op = whole.op == Op::WarpSum ? Op::Add : whole.op == Op::WarpMin ? Op::Min : Op::Max;
  Value* own = term(whole.operands[0], is_active());
  if (action_.has_redux && op != Op::Add &&
      (whole.type == Scalar::U64 || whole.type == Scalar::I64))
    return result = integer_extreme(b_, op, whole.type, own, is_active());
  Value* lanes = active_lanes();
  Value* total = b_.reduce(own, lanes,
                           [&](Value* x, Value* y) { return operation(b_, op, whole.type, x, y); });
  return result = b_.broadcast(total, b_.CreateSelect(b_.CreateIsNull(lanes), b_.mask(), lanes));
}

Value* TermLowering::call(const Term& whole, Value* is_needed) {
  Values arguments;
  std::string list;
  for (const Term& argument : whole.operands) {
    list += (arguments.empty() ? "$" : ", $") + std::to_string(arguments.size() + 2);
    arguments.push_back(b_.bits_of(term(argument, is_needed)));
  }
  Value* bits =
      b_.asm_if(is_needed, b_.getInt64(0),
                "call ($0), " + user_function_name(whole.index) + ", (" + list + ')', arguments);
  b_.sync_warp();
  return from_bits(b_, bits, whole.type);
}

Value* TermLowering::term(const Term& whole, Value* is_needed) {
  switch (whole.op) {
    case Op::WarpMin:
    case Op::WarpMax:
    case Op::WarpSum: return over_warp(whole);
    case Op::Call: return call(whole, is_needed);
    case Op::Or:
      if (Value* packed = any_packed_nan(b_, action_, whole)) return packed;
      break;
    default: break;
  }
  Values values;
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
    case Op::Operand: return operand(b_, action_, whole);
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
