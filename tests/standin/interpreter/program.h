// A kernel in the decoded form that the interpreter runs: no names, scopes or labels are left.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/standin/interpreter/modifiers.h"
#include "tests/standin/interpreter/value.h"

namespace ptxprobe::standin {

constexpr unsigned kWarpSize = 32;
/// The join of a branch whose sides meet only when their function ends.
constexpr uint32_t kNoJoin = UINT32_MAX;

/// Where things start in their own state space. Nothing is at 0, so a null pointer faults.
constexpr uint64_t kSharedStart = 1024;
/// Above these bits, a shared address has its block's rank in the cluster.
constexpr unsigned kSharedOffsetBits = 24;
constexpr uint64_t kLocalStart = 256;
constexpr uint64_t kKernelParamStart = 0x800000;  ///< Other parameters are in local memory.
constexpr uint64_t kFunctionStart = 0xf000;       ///< Plus an index into Kernel::functions.

enum class Space : uint8_t { kGeneric, kGlobal, kShared, kLocal, kConst, kParam };

enum class Special : uint8_t {
  kTid,
  kNtid,
  kCtaid,
  kNctaid,
  kLaneId,
  kWarpId,
  kNWarpId,
  kSmId,
  kNSmId,
  kGridId,
  kLanemaskEq,
  kLanemaskLt,
  kLanemaskLe,
  kLanemaskGt,
  kLanemaskGe,
  kDynamicSharedSize,
  kTotalSharedSize,
  kClusterCtaid,
  kClusterNctaid,
  kClusterId,
  kNClusterId,
  kIsExplicitCluster,
  kClock,
  kGlobalTimer,
  kGlobalTimerHi,  ///< The clocks come last.
};

struct Operand {
  enum class Form : uint8_t {
    kNone,           ///< No guard, or the sink `_`.
    kRegister,       ///< `value` is its index in the frame.
    kConstant,       ///< `value` is its bits.
    kSpecial,        ///< `value` is the axis, for those that have one.
    kFrameAddress,   ///< `value` is an offset from the frame's local memory.
    kShared,         ///< `value` is an offset in the block's shared memory.
    kDynamicShared,  ///< `value` is an offset from the start of dynamic shared memory.
  };
  Form form = Form::kNone;
  bool negated = false;
  Special special = Special::kTid;
  uint64_t value = 0;
};

/// An argument or result of a call, on either side: a value, or `bytes` at a frame address.
struct CallSlot {
  Operand operand;
  uint32_t bytes = 0;  ///< 0 for a register or a constant.
};

enum class Op : uint8_t {
  kCompute,  ///< dst[0] = Instruction::compute(src...), lane by lane.
  kCarry,
  kSetPredicate,
  kPack,
  kUnpack,
  kConvertAddress,
  kIsSpace,
  kActiveMask,
  kLoad,
  kStore,
  kAtomic,  ///< src[0] is the base address.
  kBranch,
  kIndexedBranch,
  kCall,
  kReturn,
  kExit,
  kTrap,
  kBarrier,
  kSleep,
  kNothing,
  kCopy,      ///< src: the shared base, the global base, the size, and what limits the bytes read.
  kMbarrier,  ///< src[0] is its address.
  kBulkCopy,  ///< Also tensor copies and `st.async`. src has all operands, with coordinates in
              ///< line.
  kMapAddress,
  kClusterBarrier,
  kMatrix,  ///< `mma`, `wgmma`, `ldmatrix`, `stmatrix` and `movmatrix`, which a warp runs as one.
  kWarpBarrier,
  kElect,
  kShuffle,
  kVote,
  kMatch,
  kReduce,  ///< src.back() is the member mask.
};

struct Instruction;
/// One lane's source operands.
struct Sources {
  uint64_t a, b, c, d;
};
using LaneFunction = uint64_t (*)(const Instruction&, const Sources&);

struct Instruction {
  Op op = Op::kNothing;
  Modifiers modifiers;
  Type type;         ///< The first type written.
  Type source_type;  ///< The last type written.
  Type result_type;  ///< What dst holds: wider for `.wide`, u32 for `popc`.
  Rounding rounding = Rounding::kNearest;
  Space space = Space::kGeneric;
  LaneFunction compute = nullptr;

  Operand guard;
  std::vector<Operand> dst;
  std::vector<Operand> src;
  bool narrow_base = false;        ///< A memory operand's base is a 32-bit register.
  int64_t offset = 0;              ///< Added to a memory operand's base.
  int64_t source_offset = 0;       ///< The same for the source of a copy.
  bool may_ignore_source = false;  ///< A copy's last operand is a predicate.
  std::vector<int64_t> offsets;    ///< Of a bulk copy: what is added to each source.
  bool has_fragment = false;       ///< A `wgmma` takes A from registers.
  std::vector<Type> types;         ///< All that are written.

  std::vector<uint32_t> targets;  ///< Of a branch, as indices into Function::code.
  uint32_t join = kNoJoin;        ///< A branch's immediate post-dominator.
  std::vector<CallSlot> arguments;
  std::vector<CallSlot> results;

  std::string opcode;  ///< Without modifiers.
  uint32_t line = 0;

  bool has(Modifier modifier) const { return modifiers.has(modifier); }
};

struct Function {
  std::string name;
  std::vector<Instruction> code;  ///< Ends with a return. Empty if the kernel can't reach it.
  uint32_t registers = 0;
  uint32_t frame_bytes = 0;  ///< Local variables and parameters.
  std::vector<CallSlot> parameters;
  std::vector<CallSlot> results;
};

using Dim3 = std::array<uint32_t, 3>;
constexpr uint64_t volume(const Dim3& dim) { return uint64_t{dim[0]} * dim[1] * dim[2]; }

struct KernelParameter {
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

struct Kernel {
  std::vector<Function> functions;  ///< One for each of the module's, in order.
  uint32_t entry = 0;               ///< Index into `functions`.
  std::vector<KernelParameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t dynamic_shared_start = kSharedStart;
  uint32_t max_threads = 1024;  ///< From `.maxntid` or `.reqntid`.
  uint32_t cluster_blocks = 0;  ///< From `.reqnctapercluster`, along x.
  uint64_t const_bank = 0;      ///< The device address of the module's constants.
  uint64_t const_bytes = 0;

  const std::string& name() const { return functions[entry].name; }
};

}  // namespace ptxprobe::standin
