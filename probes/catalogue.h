// Everything that a spec can name: keys, attach points, fields, functions and aggregators. The
// readers, the JSON Schema, `ptxprobe list` and the reference page all follow these tables.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ptxprobe::probes {

// clang-format off
enum class AttachPoint {
  KernelEntry, KernelExit, WarpExit, FunctionEntry, FunctionExit, Call,
  Block, Branch, Loop, LoopExit,
  Load, Store, Atomic, Copy, Barrier, Mma, Instruction, Region,
};
// clang-format on

/// A set of attach points.
class AttachSet {
 public:
  constexpr AttachSet() = default;
  constexpr AttachSet(std::initializer_list<AttachPoint> points) {
    for (AttachPoint point : points) insert(point);
  }
  static constexpr AttachSet all() {
    AttachSet set;
    set.bits_ = ~uint64_t{0};
    return set;
  }

  constexpr void insert(AttachPoint point) { bits_ |= bit(point); }
  constexpr void insert(AttachSet points) { bits_ |= points.bits_; }
  constexpr bool contains(AttachPoint point) const { return (bits_ & bit(point)) != 0; }
  constexpr bool intersects(AttachSet other) const { return (bits_ & other.bits_) != 0; }
  bool operator==(const AttachSet&) const = default;

 private:
  static constexpr uint64_t bit(AttachPoint point) {
    return uint64_t{1} << static_cast<unsigned>(point);
  }
  uint64_t bits_ = 0;
};

struct AttachPointInfo {
  AttachPoint point;
  std::string_view name;
  std::string_view help;
};

/// A name that `at` takes for several attach points at once.
struct AttachAliasInfo {
  AttachSet points;
  std::string_view name;
  std::string_view help;
};

// clang-format off
enum class Field {
  Kernel, Variant, Function, Site, Opcode, Mnemonic, Type, BarrierId, File, Line, Column, InnerFile,
  InnerLine, UserFile, UserLine, PtxLine, Pc, MachineOpcode, Location, Access, Size, Target,
  Instructions,
  TidX, TidY, TidZ, CtaidX, CtaidY, CtaidZ, NtidX, NtidY, NtidZ, NctaidX, NctaidY, NctaidZ,
  Lane, Warp, Warpgroup, Thread, Sm, Clock, Time, Param,
  Launch, Device, WarpSlots, Pid, Phase, Caller, Op, Module,
  Hits, Iteration,
  Dst, Src, Srcs, Reg, Registers,
  Addr, SharedAddr, Space, Bounds, Allocation, Value, Latency,
  ActiveMask, ActiveLanes, Sectors, SectorsNeeded, BankConflicts, SameAddrLanes,
  Taken, Divergent, Elapsed,
};
// clang-format on

constexpr bool is_path(Field field) {
  return field == Field::File || field == Field::InnerFile || field == Field::UserFile ||
         field == Field::Caller;
}

/// Whether it comes from the call stack of a launch.
constexpr bool is_from_stack(Field field) {
  return field == Field::Caller || field == Field::Op || field == Field::Module;
}

/// Whether a spec may give its name to a param or a var, which then hides it. That holds for every
/// field that is added, since the name may be in use.
constexpr bool can_be_hidden(Field field) {
  return is_from_stack(field) || field == Field::Column || field == Field::UserFile ||
         field == Field::UserLine || field == Field::Pc || field == Field::MachineOpcode ||
         field == Field::Location || field == Field::WarpSlots;
}

enum class FieldGroup { Static, Thread, Launch, History, Operands, Memory, Warp, Control };

enum class FieldType {
  Bool,
  I64,
  U64,
  Text,     ///< A string: static, or the launch's, or at run time one of the field's `choices`.
  Operand,  ///< A number or a list of numbers, typed by the site.
};

struct FieldInfo {
  Field field;
  std::string_view name;
  FieldGroup group;
  FieldType type;
  AttachSet points;  ///< The attach points that can have it.
  std::string_view help;
  std::span<const std::string_view> choices = {};  ///< All values of an enumerated Text.

  /// Whether its value, or its absence, is known when the kernel is rewritten. The exception is
  /// `size`, which a copy may know only at run time.
  constexpr bool is_static() const { return group == FieldGroup::Static; }
};

/// The run-time value of `space`: an index into its `choices`.
enum class Space { Global, Shared, Local, Const };

// clang-format off
enum class Function {
  Has, Any, All, IsNan, IsInf, Abs, Min, Max, Popcount, Sqrt, Log2,
  ToU8, ToU16, ToU32, ToU64, ToS8, ToS16, ToS32, ToS64, ToF32, ToF64,
  AsF16, AsBf16, AsF32, AsF64, AsU32, AsU64, AsS32, AsS64,
  WarpMin, WarpMax, WarpSum,
  Total, Least, Greatest, Rows,
};
// clang-format on

struct FunctionInfo {
  Function function;
  std::string_view name;
  std::string_view arguments;  ///< As the manual shows them: "x, y".
  unsigned arity;
  std::string_view help;

  /// Whether it combines the lanes of a warp, which only the GPU can do.
  constexpr bool spans_warp() const {
    return function >= Function::WarpMin && function <= Function::WarpSum;
  }
  /// Whether it combines the rows of a table, which only a report can do.
  constexpr bool spans_table() const { return function >= Function::Total; }
};

enum class AggregateKind { Count, Sum, Min, Max, Avg, Hist, LinearHist, Quantile, CountDistinct };

struct AggregatorInfo {
  AggregateKind kind;
  std::string_view name;
  std::string_view arguments;
  unsigned arity;
  std::string_view help;
};

/// The tables, each in the order of its enum.
std::span<const AttachPointInfo> attach_points();
std::span<const FieldInfo> fields();
std::span<const FunctionInfo> functions();
std::span<const AggregatorInfo> aggregators();

/// Names for groups of attach points, such as `memory`. List them with the attach points.
std::span<const AttachAliasInfo> attach_aliases();

/// One row of a table.
const AttachPointInfo& info(AttachPoint point);
const FieldInfo& info(Field field);
const FunctionInfo& info(Function function);
const AggregatorInfo& info(AggregateKind kind);

/// "Static", "Thread" and so on.
std::string_view to_string(FieldGroup group);
/// "bool", "s64", "u64", "text" or "operand".
std::string_view to_string(FieldType type);
/// The points' names, as in "load, store".
std::string to_string(AttachSet points);

using Names = std::vector<std::string_view>;

/// The row called `name`, or null.
template <typename Row>
const Row* find_named(std::span<const Row> rows, std::string_view name) {
  for (const Row& row : rows) {
    if (row.name == name) return &row;
  }
  return nullptr;
}

/// The name of every row.
template <typename Row>
Names names_of(std::span<const Row> rows) {
  Names names;
  for (const Row& row : rows) names.push_back(row.name);
  return names;
}

struct KeyInfo {
  std::string_view name;
  std::string_view shape;  ///< Which of the schema's definitions its value follows.
  std::string_view help;
};

std::span<const KeyInfo> spec_keys();
std::span<const KeyInfo> probe_keys();
std::span<const KeyInfo> report_keys();

enum class Scalar { Bool, I64, U64, F64 };

/// "bool", "s64", "u64" or "f64".
std::string_view type_name(Scalar type);

/// A type in `vars`.
struct VariableType {
  std::string_view name;
  Scalar scalar;
  std::optional<Function> narrow;  ///< Narrows a value to the type's width.
};
std::span<const VariableType> variable_types();

/// Every name that `at` takes.
Names attach_names();

/// The JSON Schema (draft 7) of spec files, for editors, with a final newline. It covers keys, the
/// shapes of values and attach points; only load_specs() checks expressions.
std::string json_schema();

}  // namespace ptxprobe::probes
