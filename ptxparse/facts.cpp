// The opcode table, through PTX ISA 9.0, and the facts that follow from an instruction's opcode,
// modifiers and operands.
#include "ptxparse/facts.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <sstream>
#include <unordered_map>
#include <unordered_set>

namespace ptxparse {
namespace {

struct OpcodeInfo {
  OpcodeClass operands = OpcodeClass::kUnknown;
  MemoryUse memory = MemoryUse::kUnknown;  ///< kUnknown for a family, whose forms are in kForms.
};

using OpcodeTable = std::unordered_map<std::string_view, OpcodeInfo>;

OpcodeTable make_table() {
  using enum OpcodeClass;
  OpcodeTable table;
  const auto add = [&](OpcodeInfo entry, std::initializer_list<std::string_view> opcodes) {
    for (const std::string_view opcode : opcodes) table.emplace(opcode, entry);
  };
  constexpr OpcodeInfo kComputes{kWritesFirst, MemoryUse::kNone};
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

OpcodeInfo entry_for(std::string_view opcode) {
  static const OpcodeTable kTable = make_table();
  const auto found = kTable.find(opcode);
  return found == kTable.end() ? OpcodeInfo{} : found->second;
}

struct Form {
  std::string_view opcode;
  std::string_view modifier;
  MemoryUse memory;
};

/// The forms of opcode families. The first match wins.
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

constexpr OperandUse kRead{true, false};
constexpr OperandUse kWritten{false, true};
constexpr OperandUse kUpdated{true, true};

bool is_address(const Operand& operand) {
  return operand.kind == OperandKind::kAddress || operand.kind == OperandKind::kElement;
}

bool is_type(const std::string& modifier) { return type_bits(modifier) != 0; }

OperandUse use_in_class(const Instruction& instruction, OpcodeClass kind, size_t index) {
  const Operand& operand = instruction.operands[index];
  if (is_address(operand)) return kRead;
  switch (kind) {
    case OpcodeClass::kUnknown: return kUpdated;
    case OpcodeClass::kWritesFirst: return index == 0 ? kWritten : kRead;
    case OpcodeClass::kBarrier: return index == 0 && instruction.has("red") ? kWritten : kRead;
    case OpcodeClass::kCall:
      return index == 0 && operand.kind == OperandKind::kList ? kWritten : kRead;
    case OpcodeClass::kWarpgroup:
      return index == 0 && instruction.has("mma_async") ? kUpdated : kRead;
    case OpcodeClass::kTensorCore:
      // `tcgen05.ld.red` has a second result.
      return instruction.has("ld") && index <= (instruction.has("red") ? 1U : 0U) ? kWritten
                                                                                  : kRead;
    case OpcodeClass::kReadsAll:
    case OpcodeClass::kNoOperands: break;
  }
  return kRead;
}

void visit_names(const Operand& operand, const std::function<void(const std::string&)>& visit) {
  if (!operand.name.empty()) visit(operand.name);
  for (const Operand& element : operand.elements) visit_names(element, visit);
}

void visit_destinations(const Operand& operand, const std::function<void(const Operand&)>& visit) {
  if (operand.kind == OperandKind::kName) visit(operand);
  if (is_address(operand)) return;
  for (const Operand& element : operand.elements) visit_destinations(element, visit);
}

/// The 4 of `.v4` or `.x4`, for `letter` 'v' or 'x'; 1 without such a modifier.
uint32_t multiplier(const Instruction& instruction, char letter) {
  for (const std::string& modifier : instruction.modifiers) {
    if (modifier.size() == 2 && modifier[0] == letter && modifier[1] >= '1' && modifier[1] <= '8') {
      return modifier[1] - '0';
    }
  }
  return 1;
}

/// The elements of the matrix that a `wmma.load` or `wmma.store` moves: from `.m16n8k16`, and `.a`.
uint32_t matrix_elements(const Instruction& instruction) {
  for (const std::string& modifier : instruction.modifiers) {
    std::istringstream shape(modifier);
    std::array<char, 3> letters{};
    uint16_t m = 0;
    uint16_t n = 0;
    uint16_t k = 0;
    if (shape >> letters[0] >> m >> letters[1] >> n >> letters[2] >> k && letters[0] == 'm') {
      return uint32_t{instruction.has("b") ? k : m} * (instruction.has("a") ? k : n);
    }
  }
  return 0;
}

/// Finds the kind of access, and the indexes of its operands.
std::optional<MemoryAccess> access_layout(const Instruction& instruction) {
  const std::string_view opcode = instruction.opcode;
  const bool is_family = opcode == "wmma" || opcode == "multimem";
  const auto is_form = [&](std::string_view form) { return is_family && instruction.has(form); };
  MemoryAccess access;
  if (opcode == "ld" || opcode == "ldu" || opcode == "ldmatrix" || is_form("load") ||
      is_form("ld_reduce")) {
    access.destination = 0;
    access.address = 1;
  } else if (opcode == "st" || opcode == "stmatrix" || is_form("store") || is_form("st")) {
    access.kind = AccessKind::kStore;
    (instruction.has("bulk") ? access.size : access.value) = 1;
  } else if (opcode == "red" || is_form("red")) {
    access.kind = AccessKind::kAtomic;
    access.value = 1;
  } else if (opcode == "atom") {
    access.kind = AccessKind::kAtomic;
    access.destination = 0;
    access.address = 1;
    access.value = instruction.has("cas") ? 3 : 2;
  } else {
    return std::nullopt;
  }
  if (std::max({access.address, access.value.value_or(0), access.size.value_or(0)}) >=
          instruction.operands.size() ||
      !is_address(instruction.operands[access.address])) {
    return std::nullopt;
  }
  return access;
}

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

bool is_known_opcode(const Instruction& instruction) {
  return opcode_class(instruction.opcode) != OpcodeClass::kUnknown;
}

bool is_arithmetic(const Instruction& instruction) {
  static const std::unordered_set<std::string_view> opcodes = {
      "add",   "sub",  "mul",  "fma",  "mad",  "div",  "rem",  "rcp",  "sqrt",     "rsqrt", "ex2",
      "lg2",   "sin",  "cos",  "tanh", "min",  "max",  "neg",  "abs",  "copysign", "testp", "cvt",
      "cvta",  "mov",  "selp", "slct", "setp", "set",  "and",  "or",   "xor",      "not",   "cnot",
      "lop3",  "shl",  "shr",  "shf",  "prmt", "bfe",  "bfi",  "bmsk", "szext",    "popc",  "clz",
      "bfind", "brev", "sad",  "dp2a", "dp4a", "addc", "subc", "madc", "mul24",    "mad24"};
  return opcodes.contains(instruction.opcode);
}

OperandUse operand_use(const Instruction& instruction, size_t index) {
  return use_in_class(instruction, opcode_class(instruction.opcode), index);
}

void for_each_read(const Instruction& instruction,
                   const std::function<void(const std::string& name)>& visit) {
  if (instruction.guard) visit(instruction.guard->predicate);
  const OpcodeClass kind = opcode_class(instruction.opcode);
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    if (use_in_class(instruction, kind, i).read) visit_names(instruction.operands[i], visit);
  }
}

void for_each_write(const Instruction& instruction,
                    const std::function<void(const Operand& operand)>& visit) {
  const OpcodeClass kind = opcode_class(instruction.opcode);
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    if (use_in_class(instruction, kind, i).written) {
      visit_destinations(instruction.operands[i], visit);
    }
  }
}

bool reads_carry(const Instruction& instruction) {
  return instruction.opcode == "addc" || instruction.opcode == "subc" ||
         instruction.opcode == "madc";
}

bool is_branch(const Instruction& instruction) {
  return instruction.opcode == "bra" || is_indirect_branch(instruction);
}

bool is_terminator(const Instruction& instruction) {
  return is_branch(instruction) || is_return(instruction) || is_exit(instruction) ||
         is_trap(instruction);
}

std::string_view branch_target(const Instruction& instruction) {
  if (!is_branch(instruction) ||
      instruction.operands.size() != (is_indirect_branch(instruction) ? 2U : 1U) ||
      instruction.operands.back().kind != OperandKind::kName) {
    return {};
  }
  return instruction.operands.back().name;
}

std::optional<CallParts> call_parts(const Instruction& instruction) {
  if (!is_call(instruction)) return std::nullopt;
  const std::vector<Operand>& operands = instruction.operands;
  size_t next = 0;
  const auto at = [&](OperandKind kind) {
    return next < operands.size() && operands[next].kind == kind;
  };
  CallParts parts;
  if (at(OperandKind::kList)) {
    parts.returns_operand = next;
    parts.returns = operands[next++].elements;
  }
  if (!at(OperandKind::kName)) return std::nullopt;
  parts.callee_operand = next;
  parts.callee = operands[next++].name;
  if (at(OperandKind::kList)) {
    parts.arguments_operand = next;
    parts.arguments = operands[next++].elements;
  }
  if (at(OperandKind::kName)) parts.prototype = operands[next++].name;
  if (next != operands.size()) return std::nullopt;
  return parts;
}

std::optional<MemoryAccess> memory_access(const Instruction& instruction) {
  std::optional<MemoryAccess> access = access_layout(instruction);
  if (!access) return std::nullopt;
  for (const std::string& modifier : instruction.modifiers) {
    if (const std::optional<Space> space = space_from(modifier)) access->space = *space;
  }
  access->cluster = instruction.has("shared::cluster");
  if (instruction.opcode.ends_with("matrix")) {
    const uint32_t matrices = multiplier(instruction, 'x');
    const uint32_t registers_each = instruction.has("m16n16") ? 2 : 1;
    access->type = "b32";
    access->count = matrices * registers_each;
    access->matrix_rows = 8 * access->count;
  } else if (instruction.opcode == "wmma") {
    access->type = last_type(instruction);
    access->count = matrix_elements(instruction) / 32;
    access->is_whole_matrix = true;
  } else {
    if (instruction.opcode == "multimem") access->space = Space::kGlobal;
    access->type = last_type(instruction);
    access->count = multiplier(instruction, 'v');
  }
  access->bytes = access->count * type_bits(access->type) / 8;
  return access;
}

std::string_view last_type(const Instruction& instruction) {
  const auto& modifiers = instruction.modifiers;
  const auto found = std::find_if(modifiers.rbegin(), modifiers.rend(), is_type);
  return found == modifiers.rend() ? std::string_view() : *found;
}

std::string_view first_type(const Instruction& instruction) {
  const auto found = std::ranges::find_if(instruction.modifiers, is_type);
  return found == instruction.modifiers.end() ? std::string_view() : *found;
}

}  // namespace ptxparse
