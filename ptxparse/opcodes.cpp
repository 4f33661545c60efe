// The opcode table, through PTX ISA 9.0.
#include "ptxparse/opcodes.h"

#include <array>
#include <initializer_list>
#include <unordered_map>

#include "ptxparse/facts.h"

namespace ptxparse {
namespace {

struct Entry {
  OpcodeClass operands = OpcodeClass::kUnknown;
  MemoryUse memory = MemoryUse::kUnknown;  ///< kUnknown for a family, whose forms are in kForms.
};

using Table = std::unordered_map<std::string_view, Entry>;

Table make_table() {
  using enum OpcodeClass;
  Table table;
  const auto add = [&](Entry entry, std::initializer_list<std::string_view> opcodes) {
    for (const std::string_view opcode : opcodes) table.emplace(opcode, entry);
  };
  constexpr Entry kComputes{kWritesFirst, MemoryUse::kNone};
  // Arithmetic.
  add(kComputes,
      {"abs",  "add", "addc", "bfe",  "bfi",   "bfind", "bmsk", "brev", "clz", "copysign",
       "cos",  "div", "dp2a", "dp4a", "ex2",   "fma",   "fns",  "lg2",  "mad", "mad24",
       "madc", "max", "min",  "mul",  "mul24", "neg",   "popc", "rcp",  "rem", "rsqrt",
       "sad",  "sin", "sqrt", "sub",  "subc",  "szext", "tanh", "testp"});
  // Logic and comparison.
  add(kComputes, {"and", "cnot", "lop3", "not", "or", "selp", "set", "setp", "shf", "shl", "shr",
                  "slct", "xor"});
  // Moves and addresses.
  add(kComputes, {"alloca", "cvt", "cvta", "getctarank", "isspacep", "istypep", "mapa", "mov",
                  "prmt", "stacksave"});
  // Warps and matrices.
  add(kComputes, {"activemask", "elect", "match", "mma", "movmatrix", "redux", "shfl", "vote"});
  // Video.
  add(kComputes,
      {"vabsdiff", "vabsdiff2", "vabsdiff4", "vadd",  "vadd2", "vadd4", "vavrg2", "vavrg4",
       "vmad",     "vmax",      "vmax2",     "vmax4", "vmin",  "vmin2", "vmin4",  "vset",
       "vset2",    "vset4",     "vshl",      "vshr",  "vsub",  "vsub2", "vsub4"});
  // Control.
  add({kReadsAll, MemoryUse::kNone},
      {"bra", "brx", "nanosleep", "pmevent", "setmaxnreg", "stackrestore"});
  add({kNoOperands, MemoryUse::kNone},
      {"brkpt", "exit", "griddepcontrol", "membar", "ret", "trap"});
  add({kBarrier, MemoryUse::kNone}, {"bar", "barrier"});
  add({kCall, MemoryUse::kNone}, {"call"});
  // Memory.
  add({kWritesFirst, MemoryUse::kAccess}, {"atom", "ld", "ldmatrix", "ldu"});
  add({kReadsAll, MemoryUse::kAccess}, {"red", "st", "stmatrix"});
  add({kWritesFirst, MemoryUse::kOpaqueLoad}, {"suld", "tex", "tld4"});
  add({kReadsAll, MemoryUse::kOpaqueStore}, {"sust"});
  add({kReadsAll, MemoryUse::kOpaqueAtomic}, {"sured"});
  add({kWritesFirst, MemoryUse::kBookkeeping},
      {"clusterlaunchcontrol", "createpolicy", "mbarrier", "suq", "txq"});
  add({kReadsAll, MemoryUse::kBookkeeping},
      {"applypriority", "discard", "fence", "prefetch", "prefetchu", "tensormap"});
  // Families.
  add({kWritesFirst}, {"multimem", "wmma"});
  add({kReadsAll}, {"cp"});
  add({kWarpgroup}, {"wgmma"});
  add({kTensorCore}, {"tcgen05"});
  return table;
}

Entry entry_for(std::string_view opcode) {
  static const Table kTable = make_table();
  const auto found = kTable.find(opcode);
  return found == kTable.end() ? Entry{} : found->second;
}

struct Form {
  std::string_view opcode;
  std::string_view modifier;
  MemoryUse memory;
};

/// The first that fits decides.
constexpr auto kForms = std::to_array<Form>({
    {"cp", "prefetch", MemoryUse::kBookkeeping},
    {"cp", "mbarrier", MemoryUse::kBookkeeping},
    {"cp", "commit_group", MemoryUse::kNone},
    {"cp", "wait_group", MemoryUse::kNone},
    {"cp", "wait_all", MemoryUse::kNone},
    {"cp", "async", MemoryUse::kCopy},
    {"multimem", "ld_reduce", MemoryUse::kAccess},
    {"multimem", "st", MemoryUse::kAccess},
    {"multimem", "red", MemoryUse::kAccess},
    {"wmma", "load", MemoryUse::kAccess},
    {"wmma", "store", MemoryUse::kAccess},
    {"wmma", "mma", MemoryUse::kNone},
    {"wgmma", "mma_async", MemoryUse::kTensorCore},
    {"wgmma", "fence", MemoryUse::kNone},
    {"wgmma", "commit_group", MemoryUse::kNone},
    {"wgmma", "wait_group", MemoryUse::kNone},
    {"tcgen05", "mma", MemoryUse::kTensorCore},
    {"tcgen05", "ld", MemoryUse::kTensorCore},
    {"tcgen05", "st", MemoryUse::kTensorCore},
    {"tcgen05", "cp", MemoryUse::kTensorCore},
    {"tcgen05", "shift", MemoryUse::kTensorCore},
    {"tcgen05", "alloc", MemoryUse::kBookkeeping},
    {"tcgen05", "commit", MemoryUse::kBookkeeping},
    {"tcgen05", "dealloc", MemoryUse::kNone},
    {"tcgen05", "relinquish_alloc_permit", MemoryUse::kNone},
    {"tcgen05", "wait::ld", MemoryUse::kNone},
    {"tcgen05", "wait::st", MemoryUse::kNone},
    {"tcgen05", "fence::before_thread_sync", MemoryUse::kNone},
    {"tcgen05", "fence::after_thread_sync", MemoryUse::kNone},
});

}  // namespace

OpcodeClass opcode_class(std::string_view opcode) { return entry_for(opcode).operands; }

MemoryUse memory_use(const Instruction& instruction) {
  const MemoryUse use = entry_for(instruction.opcode).memory;
  if (use != MemoryUse::kUnknown) return use;
  for (const Form& form : kForms) {
    if (form.opcode == instruction.opcode && instruction.has(form.modifier)) return form.memory;
  }
  return MemoryUse::kUnknown;
}

}  // namespace ptxparse
