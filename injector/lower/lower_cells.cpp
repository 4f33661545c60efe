#include "injector/lower/lower_cells.h"

#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using probes::Scalar;
using Kind = Port::Kind;

constexpr uint64_t kSignBit = uint64_t{1} << 63;

/// The inverse of abi::bits_of_order_key(), inverted for a minimum. A NaN gives 0.
Value* order_key(WarpBuilder& b, CellKind kind, Value* value, Scalar type) {
  Value* key = b.bits_of(value);
  if (type == Scalar::I64) key = b.CreateXor(key, kSignBit);
  if (type == Scalar::F64) key = b.CreateXor(key, b.CreateOr(b.CreateAShr(key, 63), kSignBit));
  if (kind == CellKind::Min) key = b.CreateNot(key);
  return type == Scalar::F64 ? b.CreateSelect(b.CreateFCmpUNO(value, value), b.getInt64(0), key)
                             : key;
}

}  // namespace

Value* combine(WarpBuilder& b, CellKind kind, Value* x, Value* y) {
  switch (kind) {
    case CellKind::Count:
    case CellKind::IntegerSum: return b.CreateAdd(x, y);
    case CellKind::FloatSum: {
      Value* left = b.CreateBitCast(x, b.getDoubleTy());
      return b.bits_of(b.CreateFAdd(left, b.CreateBitCast(y, b.getDoubleTy())));
    }
    default: return b.CreateBinaryIntrinsic(llvm::Intrinsic::umax, x, y);
  }
}

Value* shard_cell(WarpBuilder& b, const Port& cell, Value* number) {
  Value* shard = b.CreateAnd(number, abi::kShards - 1);
  Value* offset = b.CreateMul(b.widen(shard), b.widen(b.read({Kind::ShardBytes}, b.getInt32Ty())));
  return b.CreateAdd(b.CreateAdd(b.counters(), offset),
                     b.widen(b.CreateShl(b.read(cell, b.getInt32Ty()), 3)));
}

void add_at(WarpBuilder& b, Value* address, CellKind kind, Value* value, Value* condition) {
  const std::string operation = kind == CellKind::FloatSum         ? "add.f64"
                                : merged_as(kind) == CellKind::Max ? "max.u64"
                                                                   : "add.u64";
  Value* changes = b.CreateAnd(condition, b.CreateIsNotNull(value));
  if (kind == CellKind::FloatSum) value = b.CreateBitCast(value, b.getDoubleTy());
  b.fixed(b.getVoidTy(), "@$0 red.global." + operation + " [$1], $2", {changes, address, value});
  b.lanes_may_join();
}

void merge_at(WarpBuilder& b, Value* address, CellKind kind, Value* value) {
  b.branch(
      b.CreateICmpEQ(b.mask(), b.getInt32(UINT32_MAX)),
      [&] {
        Value* total = value;
        for (unsigned distance = 16; distance != 0; distance /= 2) {
          total = combine(b, kind, total, b.exchange(total, distance));
        }
        add_at(b, address, kind, total, b.CreateIsNull(b.special("%laneid")));
      },
      [&] { add_at(b, address, kind, value, b.getTrue()); });
}

std::vector<Value*> contribution(WarpBuilder& b, TermLowering& terms, const Update& update,
                                 Value* fires) {
  if (update.kind == CellKind::Count) return {b.widen(fires)};
  const bool is_key = merged_as(update.kind) == CellKind::Max;
  std::vector<Value*> values;
  for (const probes::Term& term : update.values) {
    Value* value = terms.term(term, fires);
    values.push_back(is_key ? order_key(b, update.kind, value, term.type) : b.bits_of(value));
  }
  if (update.kind == CellKind::Histogram) return values;
  Value* total = values.front();
  for (size_t i = 1; i < values.size(); ++i) total = combine(b, update.kind, total, values[i]);
  return {b.CreateSelect(fires, total, b.getInt64(0))};
}

}  // namespace ptxprobe::injector
