// Derives facts from an instruction's opcode, modifiers and operands.
#include "ptxparse/facts.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "ptxparse/opcodes.h"

namespace ptxparse {
namespace {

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

/// The kind of access, and the places of its operands.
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

bool is_known_opcode(const Instruction& instruction) {
  return opcode_class(instruction.opcode) != OpcodeClass::kUnknown;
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

bool writes_carry(const Instruction& instruction) { return instruction.has("cc"); }

bool is_branch(const Instruction& instruction) {
  return instruction.opcode == "bra" || is_indirect_branch(instruction);
}

bool is_indirect_branch(const Instruction& instruction) { return instruction.opcode == "brx"; }
bool is_call(const Instruction& instruction) { return instruction.opcode == "call"; }
bool is_return(const Instruction& instruction) { return instruction.opcode == "ret"; }
bool is_exit(const Instruction& instruction) { return instruction.opcode == "exit"; }
bool is_trap(const Instruction& instruction) { return instruction.opcode == "trap"; }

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
