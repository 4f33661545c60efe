// Where each run-time field comes from.
#include <cstddef>
#include <stdexcept>

#include "injector/lower/lower_access.h"
#include "injector/lower/lower_launch_facts.h"
#include "injector/lower/lower_term.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::injector {
namespace {

using llvm::Value;
using probes::Field;
using Kind = Port::Kind;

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

Value* address(WarpBuilder& b) { return b.read({Kind::Address}, b.getInt64Ty()); }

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
    Value* offset = b.pure(b.getInt64Ty(), "cvta.to." + space + ".u64 $0, $1", {address(b)});
    result = b.CreateSelect(is_in_space(b, space), b.CreateAnd(offset, UINT32_MAX), result);
  }
  return result;
}

Value* divergent(WarpBuilder& b, const Action& action) {
  if (action.is_two_way) {
    Value* takers = b.ballot(b.read({Kind::Guard}, b.getInt1Ty()));
    return b.CreateAnd(b.CreateIsNotNull(takers), b.CreateICmpNE(takers, b.mask()));
  }
  Value* way = b.read({Kind::Way}, b.getInt32Ty());
  return b.CreateNot(b.all(b.CreateICmpEQ(way, b.broadcast(way))));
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
  return action_.is_guarded ? b_.read({Kind::Guard}, b_.getInt1Ty()) : b_.getTrue();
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

Value* TermLowering::access_field(Field name) {
  const std::map<Field, Value*> values = lower_access_field(b_, name, action_, is_active());
  for (const auto& [field, value] : values) known_[std::string(probes::info(field).name)] = value;
  return values.at(name);
}

Value* TermLowering::compute_field(Field name) {
  const auto saved = [&](Kind kind) { return b_.read({kind}, b_.getInt64Ty()); };
  switch (name) {
    case Field::Clock: return saved(Kind::Clock);
    case Field::Time: return saved(Kind::Time);
    case Field::Hits: return saved(Kind::Hits);
    case Field::Iteration: return saved(Kind::Iteration);
    case Field::Size: return saved(Kind::Size);
    case Field::SharedAddr: return saved(Kind::SharedAddress);
    case Field::Latency: return saved(Kind::Latency);
    case Field::Elapsed:
      if (action_.region_role == RegionRole::None) return saved(Kind::Elapsed);
      return b_.CreateAnd(b_.CreateSub(saved(Kind::Clock), variable(action_.region_variable)),
                          INT64_MAX);
    case Field::Addr: return action_.access.is_generic ? generic_address(b_) : address(b_);
    case Field::Space: return generic_space(b_);
    case Field::Bounds: return lower_bounds(b_, action_.access);
    case Field::Phase: return lower_phase(b_);
    case Field::ActiveMask: return b_.widen(active_lanes());
    case Field::ActiveLanes: return b_.widen(b_.popcount(active_lanes()));
    case Field::Sectors:
    case Field::SectorsNeeded:
    case Field::BankConflicts:
    case Field::SameAddrLanes: return access_field(name);
    case Field::Taken: return b_.read({Kind::Guard}, b_.getInt1Ty());
    case Field::Divergent: return divergent(b_, action_);
    default: return lower_thread_field(b_, name);
  }
}

}  // namespace ptxprobe::injector
