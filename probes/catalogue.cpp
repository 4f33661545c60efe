// The catalogue's tables.
#include "probes/catalogue.h"

#include <fmt/format.h>

#include <cstddef>

namespace ptxprobe::probes {
namespace {

using A = AttachPoint;
using F = Field;
using Fn = Function;
using G = FieldGroup;
using T = FieldType;

constexpr AttachSet kAnywhere = AttachSet::all();
constexpr AttachSet kMemory = {A::Load, A::Store, A::Atomic, A::Copy};
constexpr AttachSet kAccesses = {A::Load, A::Store, A::Atomic, A::Copy, A::Instruction};
constexpr AttachSet kValues = {A::Load, A::Store, A::Atomic, A::Instruction};
constexpr AttachSet kTyped = {A::Load, A::Store, A::Atomic, A::Mma, A::Instruction};
constexpr AttachSet kBranches = {A::Branch};
constexpr AttachSet kResults = {A::Call, A::Branch,  A::Load, A::Store,      A::Atomic,
                                A::Copy, A::Barrier, A::Mma,  A::Instruction};
constexpr AttachSet kInstructions = [] {
  AttachSet points = {A::KernelExit, A::WarpExit, A::FunctionExit, A::Block, A::Region};
  points.insert(kResults);
  return points;
}();
constexpr AttachSet kTimed = {A::KernelExit, A::WarpExit, A::FunctionExit, A::Barrier, A::Region};

constexpr std::string_view kAccessKinds[] = {"read", "write", "atomic"};
constexpr std::string_view kSpaces[] = {"global", "shared", "local", "const"};
constexpr std::string_view kBounds[] = {"inside", "outside", "unknown"};

// clang-format off
constexpr AttachPointInfo kAttachPoints[] = {
    {A::KernelEntry, "kernel.entry", "The start of the kernel"},
    {A::KernelExit, "kernel.exit", "Every way in which a thread ends"},
    {A::WarpExit, "warp.exit", "Once for each warp, when its last lane ends"},
    {A::FunctionEntry, "function.entry", "The start of a device function that was not inlined"},
    {A::FunctionExit, "function.exit", "Every return from such a function"},
    {A::Call, "call", "A call of such a function"},
    {A::Block, "block", "The first instruction of a basic block"},
    {A::Branch, "branch", "A guarded bra, or brx.idx"},
    {A::Loop, "loop", "The start of each trip of a loop"},
    {A::LoopExit, "loop.exit", "Leaving a loop"},
    {A::Load, "load", "ld, ldu, ldmatrix, wmma.load and multimem.ld_reduce, except from .param"},
    {A::Store, "store", "st, stmatrix, wmma.store and multimem.st, except to .param"},
    {A::Atomic, "atomic", "atom, red and multimem.red"},
    {A::Copy, "copy", "cp.async, and bulk and tensor copies"},
    {A::Barrier, "barrier", "bar, barrier, wgmma.wait_group, and an mbarrier wait once it succeeds"},
    {A::Mma, "mma", "mma, wmma.mma, wgmma and tcgen05.mma"},
    {A::Instruction, "instruction", "Any instruction"},
    {A::Region, "region", "The end of the stretch of code between 'from' and 'to'"},
};

constexpr AttachAliasInfo kAttachAliases[] = {
    {kMemory, "memory", "load, store, atomic and copy together"},
};

constexpr FieldInfo kFields[] = {
    {F::Kernel, "kernel", G::Static, T::Text, kAnywhere, "Demangled name, without return type and arguments"},
    {F::Variant, "variant", G::Static, T::Text, kAnywhere, "Short hash of the kernel's PTX; tells same-named kernels apart"},
    {F::Function, "function", G::Static, T::Text, kAnywhere, "The kernel or device function that holds the site"},
    {F::Site, "site", G::Static, T::I64, kAnywhere, "The site's number"},
    {F::Opcode, "opcode", G::Static, T::Text, kInstructions, "The instruction with its modifiers, such as ld.global.f32"},
    {F::Mnemonic, "mnemonic", G::Static, T::Text, kInstructions, "The instruction without its modifiers, such as ld"},
    {F::Type, "type", G::Static, T::Text, kTyped, "The instruction's last type, such as f32"},
    {F::BarrierId, "barrier_id", G::Static, T::I64, {A::Barrier, A::Instruction}, "The barrier's number; null if it is in a register"},
    {F::File, "file", G::Static, T::Text, kAnywhere, "Source file of the outermost inlined frame; needs -lineinfo"},
    {F::Line, "line", G::Static, T::I64, kAnywhere, "Line in that file"},
    {F::Column, "column", G::Static, T::I64, kAnywhere, "Column in that line, as the compiler counts it; null in lifted code"},
    {F::InnerFile, "inner_file", G::Static, T::Text, kAnywhere, "Source file of the innermost inlined frame; needs -lineinfo"},
    {F::InnerLine, "inner_line", G::Static, T::I64, kAnywhere, "Line in that file"},
    {F::UserFile, "user_file", G::Static, T::Text, kAnywhere, "Source file of the innermost frame of the user's own code. In results, that may be the caller's"},
    {F::UserLine, "user_line", G::Static, T::I64, kAnywhere, "Line in that file"},
    {F::PtxLine, "ptx_line", G::Static, T::I64, kAnywhere, "Line in the PTX; null in lifted code"},
    {F::Pc, "pc", G::Static, T::I64, kAnywhere, "In lifted code, the machine instruction's offset in its kernel; else null"},
    {F::MachineOpcode, "machine_opcode", G::Static, T::Text, kInstructions, "In lifted code, the machine instruction with its modifiers, such as LDG.E.64; else null"},
    {F::Location, "location", G::Static, T::Text, kAnywhere, "The user's own line, ready to print, as in spmv.cu:41; failing that, PTX:ptx_line or SASS:pc"},
    {F::Access, "access", G::Static, T::Text, kAccesses, "read, write or atomic", kAccessKinds},
    {F::Size, "size", G::Static, T::I64, kAccesses, "Bytes that each lane accesses; null where only a descriptor knows"},
    {F::Target, "target", G::Static, T::Text, {A::Call, A::Branch, A::Instruction}, "The label branched to, or the function called"},
    {F::Instructions, "instructions", G::Static, T::I64, kAnywhere, "Instructions in the site's basic block"},

    {F::TidX, "tid.x", G::Thread, T::I64, kAnywhere, "threadIdx.x"},
    {F::TidY, "tid.y", G::Thread, T::I64, kAnywhere, "threadIdx.y"},
    {F::TidZ, "tid.z", G::Thread, T::I64, kAnywhere, "threadIdx.z"},
    {F::CtaidX, "ctaid.x", G::Thread, T::I64, kAnywhere, "blockIdx.x"},
    {F::CtaidY, "ctaid.y", G::Thread, T::I64, kAnywhere, "blockIdx.y"},
    {F::CtaidZ, "ctaid.z", G::Thread, T::I64, kAnywhere, "blockIdx.z"},
    {F::NtidX, "ntid.x", G::Thread, T::I64, kAnywhere, "blockDim.x"},
    {F::NtidY, "ntid.y", G::Thread, T::I64, kAnywhere, "blockDim.y"},
    {F::NtidZ, "ntid.z", G::Thread, T::I64, kAnywhere, "blockDim.z"},
    {F::NctaidX, "nctaid.x", G::Thread, T::I64, kAnywhere, "gridDim.x"},
    {F::NctaidY, "nctaid.y", G::Thread, T::I64, kAnywhere, "gridDim.y"},
    {F::NctaidZ, "nctaid.z", G::Thread, T::I64, kAnywhere, "gridDim.z"},
    {F::Lane, "lane", G::Thread, T::I64, kAnywhere, "The thread's index in its warp"},
    {F::Warp, "warp", G::Thread, T::I64, kAnywhere, "The warp's index in its block"},
    {F::Warpgroup, "warpgroup", G::Thread, T::I64, kAnywhere, "Index of its group of four warps in the block"},
    {F::Thread, "thread", G::Thread, T::I64, kAnywhere, "The thread's linear index in the grid"},
    {F::Sm, "sm", G::Thread, T::I64, kAnywhere, "The multiprocessor that runs it"},
    {F::Clock, "clock", G::Thread, T::U64, kAnywhere, "That multiprocessor's cycle counter"},
    {F::Time, "time", G::Thread, T::U64, kAnywhere, "The GPU's timer, in nanoseconds"},
    {F::Param, "param", G::Thread, T::Operand, kAnywhere, "param(i): kernel argument i, from 0; param(i, offset, \"u32\") in a struct"},

    {F::Launch, "launch", G::Launch, T::I64, kAnywhere, "Counts every kernel launch of the process, from 0"},
    {F::Device, "device", G::Launch, T::I64, kAnywhere, "The device's ordinal"},
    {F::WarpSlots, "warp_slots", G::Launch, T::I64, kAnywhere, "The warps that one of the device's multiprocessors can hold"},
    {F::Pid, "pid", G::Launch, T::I64, kAnywhere, "The launching process"},
    {F::Phase, "phase", G::Launch, T::Text, kAnywhere, "The launching thread's path, such as epoch 3/backward; null outside any phase"},
    {F::Caller, "caller", G::Launch, T::Text, kAnywhere, "The innermost line of the user's own code that led to the launch, as file:line"},
    {F::Op, "op", G::Launch, T::Text, kAnywhere, "The framework's operator, such as aten::softmax; else null"},
    {F::Module, "module", G::Launch, T::Text, kAnywhere, "The layer, such as layers.3.attn; else null"},

    {F::Hits, "hits", G::History, T::I64, kAnywhere, "Earlier visits of this thread to this site"},
    {F::Iteration, "iteration", G::History, T::I64, kAnywhere, "Trip of the innermost loop, from 0; at loop.exit, the trips made"},

    {F::Dst, "dst", G::Operands, T::Operand, kResults, "The instruction's result"},
    {F::Src, "src", G::Operands, T::Operand, kInstructions, "src(i): the instruction's input i, from 0"},
    {F::Srcs, "srcs", G::Operands, T::Operand, kInstructions, "All its inputs, as a list"},
    {F::Reg, "reg", G::Operands, T::Operand, kAnywhere, "reg(\"%r5\"): a PTX register; null where it is not live"},
    {F::Registers, "registers", G::Operands, T::Operand, kAnywhere, "Every live register, by name; only as a whole capture"},

    {F::Addr, "addr", G::Memory, T::U64, kAccesses, "Effective address; for shared and local, the offset in the window"},
    {F::SharedAddr, "shared_addr", G::Memory, T::U64, {A::Copy, A::Instruction}, "The shared-memory side of a copy; addr is its global side"},
    {F::Space, "space", G::Memory, T::Text, kAccesses, "global, shared, local or const; found at run time for generic addresses", kSpaces},
    {F::Bounds, "bounds", G::Memory, T::Text, kAccesses, "inside, outside or unknown: whether a global access lies in memory that is live at the launch", kBounds},
    {F::Allocation, "allocation", G::Memory, T::U64, kAccesses, "The address at which the allocation that holds a global addr begins; 0 if there is none"},
    {F::Value, "value", G::Memory, T::Operand, kValues, "What is loaded or stored, or an atomic's operand"},
    {F::Latency, "latency", G::Memory, T::I64, {A::Load, A::Atomic, A::Instruction}, "Cycles until the value arrives"},

    {F::ActiveMask, "active_mask", G::Warp, T::U64, kAnywhere, "One bit for each active lane"},
    {F::ActiveLanes, "active_lanes", G::Warp, T::I64, kAnywhere, "How many lanes are active"},
    {F::Sectors, "sectors", G::Warp, T::I64, kAccesses, "Distinct 32-byte sectors of global memory that the warp touches"},
    {F::SectorsNeeded, "sectors_needed", G::Warp, T::I64, kAccesses, "The fewest sectors that could hold the distinct bytes"},
    {F::BankConflicts, "bank_conflicts", G::Warp, T::I64, kAccesses, "Shared-memory passes beyond the least that the width needs"},
    {F::SameAddrLanes, "same_addr_lanes", G::Warp, T::I64, kAccesses, "The most lanes on one address"},

    {F::Taken, "taken", G::Control, T::Bool, kBranches, "Whether this lane takes the branch"},
    {F::Divergent, "divergent", G::Control, T::Bool, kBranches, "Whether the active lanes disagree"},
    {F::Elapsed, "elapsed", G::Control, T::I64, kTimed, "Cycles in the kernel, function, barrier wait or region"},
};

constexpr FunctionInfo kFunctions[] = {
    {Fn::Has, "has", "field", 1, "Whether the site has the field"},
    {Fn::Any, "any", "test", 1, "Whether the test holds for some element of a list"},
    {Fn::All, "all", "test", 1, "Whether the test holds for every element of a list"},
    {Fn::IsNan, "isnan", "x", 1, "Whether x is a NaN"},
    {Fn::IsInf, "isinf", "x", 1, "Whether x is infinite"},
    {Fn::Abs, "abs", "x", 1, "Magnitude"},
    {Fn::Min, "min", "x, y", 2, "The smaller; ignores a NaN"},
    {Fn::Max, "max", "x, y", 2, "The larger; ignores a NaN"},
    {Fn::Popcount, "popcount", "x", 1, "How many bits are set"},
    {Fn::Sqrt, "sqrt", "x", 1, "The square root, as a float"},
    {Fn::Log2, "log2", "x", 1, "The logarithm to base 2, as a float; exact for powers of two"},
    {Fn::ToU8, "u8", "x", 1, "Convert to an unsigned 8-bit integer"},
    {Fn::ToU16, "u16", "x", 1, "Convert to an unsigned 16-bit integer"},
    {Fn::ToU32, "u32", "x", 1, "Convert to an unsigned 32-bit integer"},
    {Fn::ToU64, "u64", "x", 1, "Convert to an unsigned 64-bit integer"},
    {Fn::ToS8, "s8", "x", 1, "Convert to a signed 8-bit integer"},
    {Fn::ToS16, "s16", "x", 1, "Convert to a signed 16-bit integer"},
    {Fn::ToS32, "s32", "x", 1, "Convert to a signed 32-bit integer"},
    {Fn::ToS64, "s64", "x", 1, "Convert to a signed 64-bit integer"},
    {Fn::ToF32, "f32", "x", 1, "Round to single precision"},
    {Fn::ToF64, "f64", "x", 1, "Convert to double precision"},
    {Fn::AsF16, "as_f16", "x", 1, "Read the low 16 bits as a half"},
    {Fn::AsBf16, "as_bf16", "x", 1, "Read the low 16 bits as a bfloat16"},
    {Fn::AsF32, "as_f32", "x", 1, "Read the low 32 bits as a float"},
    {Fn::AsF64, "as_f64", "x", 1, "Read the bits as a double"},
    {Fn::AsU32, "as_u32", "x", 1, "Read the low 32 bits as unsigned"},
    {Fn::AsU64, "as_u64", "x", 1, "Read the bits as unsigned"},
    {Fn::AsS32, "as_s32", "x", 1, "Read the low 32 bits as signed"},
    {Fn::AsS64, "as_s64", "x", 1, "Read the bits as signed"},
    {Fn::WarpMin, "warp_min", "x", 1, "The least x among the warp's active lanes"},
    {Fn::WarpMax, "warp_max", "x", 1, "The greatest x among them"},
    {Fn::WarpSum, "warp_sum", "x", 1, "The total of x over them"},
    {Fn::Total, "total", "x", 1, "In a report: the total of x over all rows"},
    {Fn::Least, "least", "x", 1, "In a report: the least x of any row"},
    {Fn::Greatest, "greatest", "x", 1, "In a report: the greatest x of any row"},
    {Fn::Rows, "rows", "", 0, "In a report: how many rows the table has"},
};

constexpr AggregatorInfo kAggregators[] = {
    {AggregateKind::Count, "count", "", 0, "How often the probe fired"},
    {AggregateKind::Sum, "sum", "x", 1, "The total of x"},
    {AggregateKind::Min, "min", "x", 1, "The least x"},
    {AggregateKind::Max, "max", "x", 1, "The greatest x"},
    {AggregateKind::Avg, "avg", "x", 1, "The mean of x, as a float"},
    {AggregateKind::Hist, "hist", "x", 1, "A histogram of x by powers of two"},
    {AggregateKind::LinearHist, "lhist", "x, lo, hi, step", 4, "A histogram of x in equal steps from lo up to hi"},
    {AggregateKind::Quantile, "quantile", "x, q", 2, "The least x that the share q of all x do not exceed; 0.5 gives the median"},
    {AggregateKind::CountDistinct, "count_distinct", "x", 1, "How many different numbers or texts x had"},
};

constexpr KeyInfo kSpecKeys[] = {
    {"version", "version", "The version of the spec language"},
    {"params", "params", "Constants for any expression; -D overrides them"},
    {"vars", "vars", "State that each thread keeps for this file's probes, from zero"},
    {"probes", "probes", "The probes; at one site they run in this order"},
};

constexpr KeyInfo kProbeKeys[] = {
    {"name", "scalar", "What the results call the probe"},
    {"kernel", "scalars", "Which kernels: globs, or regex:PATTERN; all by default"},
    {"at", "at", "Where it fires: an attach point or a list of them"},
    {"check", "check", "In place of 'at': one of ptxprobe's own checks, whose table the report reads"},
    {"timeout", "scalar", "For check: hang, the seconds without progress that make a hang"},
    {"from", "condition", "The instructions that open a region: a condition on static fields"},
    {"to", "condition", "The instructions that close it"},
    {"code", "text", "CUDA C++ functions that the probe's expressions can call"},
    {"when", "condition", "The trigger: an expression, or a tree of all, any and not"},
    {"level", "level", "Fire for each lane, which is the default, or once for the warp"},
    {"sample", "count", "Look at about one in this many warp executions"},
    {"limit", "count", "The most events to emit"},
    {"capture", "named", "What each event records"},
    {"by", "named", "The keys of the probe's table"},
    {"max_keys", "count", "Room in the table for keys that are known only at run time"},
    {"aggregate", "aggregates", "The columns of the table, computed on the GPU"},
    {"set", "assignments", "New values for vars"},
    {"report", "report", "Turns the table's rows into findings"},
    {"detail", "flag", "A working table: text output shows this probe's results only with -v"},
    {"prefer_lifted", "flag", "Lift the kernels in which it has sites, where that can be done, even if they have PTX"},
};

constexpr KeyInfo kReportKeys[] = {
    {"let", "assignments", "Named values, computed for each row"},
    {"having", "condition", "Which rows are findings; all by default"},
    {"order_by", "expressions", "What ranks the findings, largest first"},
    {"top", "count", "The most findings to show"},
    {"message", "text", "The text of a finding, with {name} or {name:.1f} for values"},
};

constexpr VariableType kVariableTypes[] = {
    {"bool", Scalar::Bool, std::nullopt},
    {"u32", Scalar::U64, Function::ToU32}, {"s32", Scalar::I64, Function::ToS32},
    {"u64", Scalar::U64, Function::ToU64}, {"s64", Scalar::I64, Function::ToS64},
    {"f32", Scalar::F64, Function::ToF32}, {"f64", Scalar::F64, std::nullopt},
};
// clang-format on

template <typename Row, size_t N, typename Key>
constexpr bool in_enum_order(const Row (&rows)[N], Key Row::* key) {
  for (size_t i = 0; i < N; ++i) {
    if (static_cast<size_t>(rows[i].*key) != i) return false;
  }
  return true;
}
static_assert(in_enum_order(kAttachPoints, &AttachPointInfo::point));
static_assert(in_enum_order(kFields, &FieldInfo::field));
static_assert(in_enum_order(kFunctions, &FunctionInfo::function));
static_assert(in_enum_order(kAggregators, &AggregatorInfo::kind));

}  // namespace

std::span<const AttachPointInfo> attach_points() { return kAttachPoints; }
std::span<const AttachAliasInfo> attach_aliases() { return kAttachAliases; }
std::span<const FieldInfo> fields() { return kFields; }
std::span<const FunctionInfo> functions() { return kFunctions; }
std::span<const AggregatorInfo> aggregators() { return kAggregators; }

const AttachPointInfo& info(AttachPoint point) { return kAttachPoints[static_cast<size_t>(point)]; }
const FieldInfo& info(Field field) { return kFields[static_cast<size_t>(field)]; }
const FunctionInfo& info(Function function) { return kFunctions[static_cast<size_t>(function)]; }
const AggregatorInfo& info(AggregateKind kind) { return kAggregators[static_cast<size_t>(kind)]; }

std::string_view to_string(FieldGroup group) {
  constexpr std::string_view kNames[] = {"Static",   "Thread", "Launch", "History",
                                         "Operands", "Memory", "Warp",   "Control"};
  return kNames[static_cast<size_t>(group)];
}

std::string_view to_string(FieldType type) {
  constexpr std::string_view kNames[] = {"bool", "s64", "u64", "text", "operand"};
  return kNames[static_cast<size_t>(type)];
}

std::string to_string(AttachSet points) {
  Names names;
  for (const AttachPointInfo& row : kAttachPoints) {
    if (points.contains(row.point)) names.push_back(row.name);
  }
  return fmt::to_string(fmt::join(names, ", "));
}

std::span<const KeyInfo> spec_keys() { return kSpecKeys; }
std::span<const KeyInfo> probe_keys() { return kProbeKeys; }
std::span<const KeyInfo> report_keys() { return kReportKeys; }
std::span<const VariableType> variable_types() { return kVariableTypes; }

Names attach_names() {
  Names names = names_of(attach_points());
  for (const AttachAliasInfo& alias : attach_aliases()) names.push_back(alias.name);
  return names;
}

std::string_view type_name(Scalar type) {
  constexpr std::string_view kNames[] = {"bool", "s64", "u64", "f64"};
  return kNames[static_cast<size_t>(type)];
}

}  // namespace ptxprobe::probes
