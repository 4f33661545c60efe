#include "injector/analysis/register_roles.h"

#include <map>
#include <tuple>

#include "ptxparse/facts.h"

namespace ptxprobe::injector {

using namespace ptxparse;

RegisterUses register_uses(const Function& function, const SymbolTable& symbols, size_t statement) {
  RegisterUses uses;
  const auto* instruction = std::get_if<Instruction>(&function.body[statement]);
  if (instruction == nullptr) return uses;
  const auto add = [&](std::vector<RegisterId>& ids, const std::string& own) {
    if (const RegisterId id = symbols.register_id(own, statement); id != kNoRegister)
      ids.push_back(id);
  };
  for_each_read(*instruction, [&](const std::string& own) { add(uses.read, own); });
  for_each_write(*instruction, [&](const Operand& own) { add(uses.written, own.name); });
  return uses;
}

std::vector<bool> find_constants(const Function& kernel, const SymbolTable& symbols) {
  std::vector<uint32_t> writes(symbols.register_count());
  for (size_t at = 0; at < kernel.body.size(); ++at) {
    for (const RegisterId id : register_uses(kernel, symbols, at).written) ++writes[id];
  }
  std::vector<bool> is_constant(writes.size());
  std::vector<bool> is_number(writes.size());  // Any arithmetic on these is folded.
  for (size_t at = 0; at < kernel.body.size(); ++at) {
    const auto* instruction = std::get_if<Instruction>(&kernel.body[at]);
    if (instruction == nullptr || is_call(*instruction)) continue;
    const bool is_parameter = instruction->opcode == "ld" && instruction->has("param");
    bool gives_constant =
        is_parameter || instruction->opcode == "mov" || instruction->opcode == "cvta";
    bool gives_number = instruction->operands.size() > 1 && !memory_access(*instruction);
    for_each_read(*instruction, [&](const std::string& own) {
      const Symbol symbol = symbols.resolve(own, at);
      const bool is_register = symbol.id != kNoRegister;
      const bool is_fixed =
          is_parameter ? symbol.kind == SymbolKind::kParameter : !own.starts_with('%');
      gives_number = gives_number && is_register && is_number[symbol.id];
      gives_constant = gives_constant && (is_register ? is_constant[symbol.id] : is_fixed);
    });
    if (!gives_constant && !gives_number) continue;
    for (const RegisterId id : register_uses(kernel, symbols, at).written) {
      is_number[id] = writes[id] == 1 && gives_number;
      is_constant[id] = writes[id] == 1;
    }
  }
  return is_constant;
}

std::set<RegisterId> find_merged_bases(const Function& function, const SymbolTable& symbols) {
  std::set<std::tuple<RegisterId, AccessKind, int64_t>> lines;
  std::vector<RegisterId> work;
  std::multimap<RegisterId, RegisterId> parts;  // By sum.
  for (size_t at = 0; at < function.body.size(); ++at) {
    const auto* instruction = std::get_if<Instruction>(&function.body[at]);
    if (instruction == nullptr) continue;
    if (const auto access = memory_access(*instruction);
        access && access->space == Space::kShared) {
      const Operand& address = instruction->operands[access->address];
      const RegisterId id = symbols.register_id(address.name, at);
      if (id != kNoRegister &&
          !lines.emplace(id, access->kind, address.value / kWidestAccess).second) {
        work.push_back(id);
      }
    } else if (instruction->opcode == "add" || instruction->opcode == "mov") {
      const RegisterUses uses = register_uses(function, symbols, at);
      for (const RegisterId sum : uses.written) {
        for (const RegisterId part : uses.read) parts.emplace(sum, part);
      }
    }
  }
  std::set<RegisterId> bases;
  while (!work.empty()) {
    const RegisterId id = work.back();
    work.pop_back();
    const std::string& type = symbols.register_info(id).variable->type;
    if (type_bits(type) < 32 || type.starts_with('f') || !bases.insert(id).second) continue;
    for (auto [part, end] = parts.equal_range(id); part != end; ++part)
      work.push_back(part->second);
  }
  return bases;
}

}  // namespace ptxprobe::injector
