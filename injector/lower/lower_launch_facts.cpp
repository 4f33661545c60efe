#include "injector/lower/lower_launch_facts.h"

#include <cstddef>

#include "injector/lower/lower_access.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using abi::Bounds;
using abi::LaunchFacts;
using llvm::Value;

constexpr uint64_t kBoundsMask = (1U << abi::kBoundsBits) - 1;

Value* fact(WarpBuilder& b, size_t offset, size_t bytes) {
  return b.context(sizeof(abi::LaunchContext) + offset, bytes);
}

Value* least(WarpBuilder& b, Value* x, Value* y) {
  return b.CreateBinaryIntrinsic(llvm::Intrinsic::umin, x, y);
}

Value* stretch_at(WarpBuilder& b, Value* index) {
  Value* map = fact(b, offsetof(LaunchFacts, memory_map), 8);
  return b.pure(b.getInt64Ty(), "ld.global.u64 $0, [$1]",
                {b.CreateAdd(map, b.CreateShl(b.widen(index), 3))});
}

/// The index of the last stretch that begins at or before `address`.
Value* find_stretch(WarpBuilder& b, Value* address) {
  Value* key = b.CreateOr(b.CreateShl(address, abi::kBoundsBits), kBoundsMask);
  Value* last = b.CreateSub(fact(b, offsetof(LaunchFacts, map_entries), 4), b.getInt32(1));
  Value* first_step = fact(b, offsetof(LaunchFacts, first_step), 4);
  llvm::BasicBlock* before = b.GetInsertBlock();
  Value* found = nullptr;
  b.repeat([&](Value* trip) {
    llvm::PHINode* so_far = b.CreatePHI(b.getInt32Ty(), 2);
    Value* step = b.CreateLShr(first_step, trip);
    Value* tried = least(b, b.CreateAdd(so_far, step), last);
    found = b.CreateSelect(b.CreateICmpULE(stretch_at(b, tried), key), tried, so_far);
    so_far->addIncoming(b.getInt32(0), before);
    so_far->addIncoming(found, b.GetInsertBlock());
    return b.CreateICmpUGT(step, b.getInt32(1));
  });
  return found;
}

}  // namespace

Value* lower_phase(WarpBuilder& b) { return fact(b, offsetof(LaunchFacts, phase), 8); }

Value* lower_phase_test(WarpBuilder& b, uint32_t index) {
  return b.CreateAnd(b.CreateLShr(fact(b, offsetof(LaunchFacts, phase_tests), 8), index), 1);
}

Value* lower_bounds(WarpBuilder& b, const AccessShape& shape) {
  const auto choice = [&](Bounds bounds) { return b.getInt64(static_cast<uint64_t>(bounds)); };
  Value* address =
      least(b, b.read({Port::Kind::Address}, b.getInt64Ty()), b.getInt64(abi::kLastMappedAddress));
  Value* bytes =
      shape.is_copy ? b.read({Port::Kind::Size}, b.getInt64Ty()) : b.getInt64(shape.lane_bytes);
  Value* index = find_stretch(b, address);
  Value* own = b.CreateAnd(stretch_at(b, index), kBoundsMask);
  Value* next = stretch_at(b, b.CreateAdd(index, b.getInt32(1)));

  // Neighbouring stretches differ, so what leaves an allocation has the verdict of the next one.
  Value* crosses =
      b.CreateICmpUGT(b.CreateAdd(address, bytes), b.CreateLShr(next, abi::kBoundsBits));
  Value* leaves = b.CreateAnd(crosses, b.CreateICmpEQ(own, choice(Bounds::Inside)));
  Value* result = b.CreateSelect(leaves, b.CreateAnd(next, kBoundsMask), own);
  result = least(b, result, choice(Bounds::Unknown));  // A kernel may have overwritten the map.
  result = b.CreateSelect(b.CreateIsNull(bytes), choice(Bounds::Inside), result);
  if (!shape.is_generic) return result;
  return b.CreateSelect(is_in_space(b, "global"), result, choice(Bounds::Unknown));
}

}  // namespace ptxprobe::injector
