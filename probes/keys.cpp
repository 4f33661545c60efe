// The tables of keys.
#include "probes/keys.h"

namespace ptxprobe::probes {
namespace {

// clang-format off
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

}  // namespace

std::span<const KeyInfo> spec_keys() { return kSpecKeys; }
std::span<const KeyInfo> probe_keys() { return kProbeKeys; }
std::span<const KeyInfo> report_keys() { return kReportKeys; }
std::span<const VariableType> variable_types() { return kVariableTypes; }

Names attach_names() {
  Names names = names_of(attach_points());
  for (const AttachAliasInfo& alias : attach_aliases()) names.push_back(alias.name);
  return names;
}

}  // namespace ptxprobe::probes
