// Where each run-time field comes from.
#include <cstddef>

#include "injector/lower/lowering.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include <map>

namespace ptxprobe::injector {
namespace {

using abi::Bounds;
using abi::LaunchFacts;
using llvm::Value;
using probes::Field;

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

Value* thread_in_grid(WarpBuilder& b) {
  Value* first = linear_index(b, "%ctaid", "%nctaid", b.getInt64Ty());
  for (const char* size : {"%ntid.x", "%ntid.y", "%ntid.z"}) {
    first = b.CreateMul(first, b.widen(b.special(size)));
  }
  return b.CreateAdd(first, thread_in_block(b));
}

Value* address(WarpBuilder& b) { return b.read({ArgKind::Address}); }

Value* generic_space(WarpBuilder& b) {
  const auto index = [&](probes::Space space) { return b.getInt64(static_cast<uint64_t>(space)); };
  // What is none of these is shared memory, perhaps another block's in the cluster.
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
  Value* way = b.read({ArgKind::Way});
  return b.CreateNot(b.all(b.CreateICmpEQ(way, b.broadcast(way))));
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

/// The index of the last stretch that begins at or before `address`.
Value* find_range(WarpBuilder& b, Value* address) {
  Value* key = b.CreateOr(b.CreateShl(address, abi::kBoundsBits), kBoundsMask);
  Value* last = b.CreateSub(fact(b, offsetof(LaunchFacts, map_entries), 4), b.getInt32(1));
  Value* first_step = fact(b, offsetof(LaunchFacts, first_step), 4);
  llvm::BasicBlock* before = b.GetInsertBlock();
  Value* found = nullptr;
  b.repeat([&](Value* trip) {
    llvm::PHINode* so_far = b.CreatePHI(b.getInt32Ty(), 2);
    Value* step = b.CreateLShr(first_step, trip);
    Value* tried = least(b, b.CreateAdd(so_far, step), last);
    found = b.CreateSelect(b.CreateICmpULE(range_at(b, tried), key), tried, so_far);
    so_far->addIncoming(b.getInt32(0), before);
    so_far->addIncoming(found, b.GetInsertBlock());
    return b.CreateICmpUGT(step, b.getInt32(1));
  });
  return found;
}

/// Each lane does a binary search of the memory map for its own address, in the same number of
/// steps as every other. So the warp does not diverge, and whatever the map holds, no read leaves
/// it.
Value* lower_bounds(WarpBuilder& b, const AccessShape& shape) {
  const auto choice = [&](Bounds bounds) { return b.getInt64(static_cast<uint64_t>(bounds)); };
  Value* address = least(b, b.read({ArgKind::Address}), b.getInt64(abi::kLastMappedAddress));
  Value* bytes = shape.is_copy ? b.read({ArgKind::Size}) : b.getInt64(shape.lane_bytes);
  Value* index = find_range(b, address);
  Value* own = b.CreateAnd(range_at(b, index), kBoundsMask);
  Value* next = range_at(b, b.CreateAdd(index, b.getInt32(1)));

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

}  // namespace

Value* lower_thread_field(WarpBuilder& b, Field field) {
  using abi::LaunchContext;
  switch (field) {
    case Field::TidX:
    case Field::TidY:
    case Field::TidZ:
    case Field::CtaidX:
    case Field::CtaidY:
    case Field::CtaidZ:
    case Field::NtidX:
    case Field::NtidY:
    case Field::NtidZ:
    case Field::NctaidX:
    case Field::NctaidY:
    case Field::NctaidZ: return b.widen(b.special('%' + std::string(probes::info(field).name)));
    case Field::Lane: return b.widen(b.special("%laneid"));
    case Field::Warp: return b.CreateLShr(thread_in_block(b), 5);
    case Field::Warpgroup: return b.CreateLShr(thread_in_block(b), 7);
    case Field::Thread: return thread_in_grid(b);
    case Field::Sm: return b.widen(b.special("%smid"));
    case Field::WarpSlots: return b.widen(b.special("%nwarpid"));
    case Field::Launch: return b.context(offsetof(LaunchContext, launch), 8);
    case Field::Device: return b.widen(b.context(offsetof(LaunchContext, device), 4));
    case Field::Pid: return b.widen(b.context(offsetof(LaunchContext, pid), 4));
    default: throw std::logic_error("no code for field " + std::string(probes::info(field).name));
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

Value* lower_phase_test(WarpBuilder& b, uint32_t index) {
  return b.CreateAnd(b.CreateLShr(fact(b, offsetof(LaunchFacts, phase_tests), 8), index), 1);
}

}  // namespace ptxprobe::injector
