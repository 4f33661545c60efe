#include "injector/checks/pointers.h"

#include "injector/checks/check.h"

namespace ptxprobe::injector {

using namespace ptxparse;

Pointers::Pointers(const Slice& slice, size_t function, Kind kind)
    : slice_(slice),
      view_(slice.functions[function]),
      kind_(kind),
      roots_(view_.symbols.register_count()) {
  for (const auto& [at, instruction] : view_.instructions()) {
    if (is_one_of(instruction, {"ld", "ldu", "atom"})) {
      if (kind == Kind::Global) add_load(instruction, at);
    } else if (instruction.operands.size() >= 2) {
      add_steps(instruction, at);
    }
  }
  spread();
}

RegisterId Pointers::id_of(const Operand& operand, size_t at) const {
  const RegisterId id =
      operand.name.empty() ? kNoRegister : view_.symbols.register_id(operand.name, at);
  return id != kNoRegister && bits_of(id) >= 32 && operand.component.empty() ? id : kNoRegister;
}

uint32_t Pointers::bits_of(RegisterId id) const {
  const Variable& declared = *view_.symbols.register_info(id).variable;
  return declared.vector_width == 1 ? type_bits(declared.type) : 0;
}

std::optional<Root> Pointers::root_named(const Operand& operand, size_t at) const {
  if (operand.name.starts_with("%envreg") || operand.name.starts_with("%reserved_smem"))
    return Root{Root::Kind::Driver};
  const Variable* variable = slice_.find_variable(view_, operand.name, at);
  if (variable == nullptr || variable->space == Space::kReg) return std::nullopt;
  if (variable->space == Space::kParam) return Root{Root::Kind::Driver};
  const bool is_in_window = variable->space == Space::kShared || variable->space == Space::kLocal;
  if (kind_ == Kind::Window && !is_in_window) return std::nullopt;
  return Root{Root::Kind::Variable, {}, variable};
}

void Pointers::add_load(const Instruction& instruction, size_t at) {
  const std::optional<MemoryAccess> access = memory_access(instruction);
  // A spilled pointer may have left its buffer for the time being.
  if (!access || !access->destination || access->space == Space::kLocal) return;
  const Operand& target = instruction.operands[*access->destination];
  const std::vector<Operand> targets =
      target.kind == OperandKind::kVector
          ? std::vector(target.elements.begin(), target.elements.end())
          : std::vector{target};
  const Operand& place = instruction.operands[access->address];
  const Symbol symbol = view_.symbols.resolve(place.name, at);
  const bool is_parameter = view_.function.is_kernel && access->space == Space::kParam;
  const uint32_t bytes = access->bytes / access->count;
  for (size_t i = 0; i < targets.size(); ++i) {
    PointerStep step{.result = id_of(targets[i], at)};
    if (step.result == kNoRegister || (bytes != 4 && bytes != 8)) continue;
    if (is_parameter && symbol.kind == SymbolKind::kParameter) {
      const auto end = static_cast<uint32_t>(place.value + (i + 1) * bytes);
      const auto argument = static_cast<uint32_t>(symbol.variable - view_.function.params.data());
      if (end % 8 != 0 || end > symbol.variable->byte_size() || bits_of(step.result) != 8 * bytes)
        continue;
      step.root = {Root::Kind::Parameter, {argument, end - 8}};
    } else if (bits_of(step.result) == 8 * bytes && (bytes == 8 || i % 2 == 1)) {
      if (access->space == Space::kParam && symbol.kind != SymbolKind::kRegister) continue;
      if (bytes == 4 && id_of(targets[i - 1], at) == kNoRegister) continue;
      step.root = {is_parameter ? Root::Kind::LoadedParameter : Root::Kind::Loaded};
      step.loaded = bytes == 8 ? std::vector{targets[i]} : std::vector{targets[i - 1], targets[i]};
    }
    if (step.root) steps_.emplace(at, std::move(step));
  }
}

void Pointers::add_steps(const Instruction& instruction, size_t at) {
  const std::vector<Operand>& operands = instruction.operands;
  if (!is_one_of(instruction, {"mov", "cvta", "cvt", "mapa"})) return add_sum(instruction, at);
  // Of two halves, the one that stands for the pointer.
  const auto part = [&](const Operand& operand) {
    const bool is_pair = operand.kind == OperandKind::kVector && operand.elements.size() == 2;
    return is_pair ? operand.elements[kind_ == Kind::Global ? 1 : 0] : operand;
  };
  PointerStep step{.result = id_of(part(operands[0]), at),
                   .root = root_named(part(operands[1]), at)};
  const RegisterId source = id_of(part(operands[1]), at);
  if (step.result == kNoRegister || (source == kNoRegister && !step.root)) return;
  if (instruction.opcode == "cvt") {
    const bool keeps_width =
        type_bits(first_type(instruction)) == type_bits(last_type(instruction));
    if (first_type(instruction).starts_with('f') || (kind_ == Kind::Global && !keeps_width)) return;
  }
  if (!step.root) step.sources = {{source}};
  steps_.emplace(at, std::move(step));
}

void Pointers::add_sum(const Instruction& instruction, size_t at) {
  const std::vector<Operand>& operands = instruction.operands;
  PointerStep step{.result = id_of(operands[0], at), .selects = instruction.opcode == "selp"};
  if (step.result == kNoRegister || last_type(instruction).starts_with('f')) return;
  const auto add = [&](size_t index, bool is_subtracted = false) {
    if (index < operands.size())
      step.sources.push_back({id_of(operands[index], at), is_subtracted});
  };
  if (is_one_of(instruction, {"add", "addc", "sub", "subc", "or", "xor", "selp"})) {
    add(1);
    add(2, instruction.opcode.starts_with("sub"));
  } else if (is_one_of(instruction, {"mad", "madc"})) {
    add(3);
  } else if (is_one_of(instruction, {"not", "neg"})) {
    add(1, true);
  } else if (instruction.opcode == "and" && operands.back().kind == OperandKind::kInteger) {
    // Only a mask that keeps the top bits rounds a pointer.
    if ((operands.back().bits() >> (bits_of(step.result) - 1) & 1) != 0) add(1);
  }
  if (!step.sources.empty()) steps_.emplace(at, std::move(step));
}

void Pointers::spread() {
  std::vector<bool> has_other_write(roots_.size());
  for (const auto& [at, instruction] : view_.instructions()) {
    const auto [first, last] = steps_.equal_range(at);
    const bool is_number = instruction.opcode == "mov" && instruction.operands.size() == 2 &&
                           instruction.operands[1].kind == OperandKind::kInteger;
    for (const RegisterId id : RegisterUses(view_.symbols, instruction, at).written) {
      const auto writes = [&](const auto& entry) { return entry.second.result == id; };
      if (!is_number && std::none_of(first, last, writes)) has_other_write[id] = true;
    }
  }
  // The second pass knows which registers never have a root.
  for (const bool finds_mixed : {false, true}) {
    for (bool grew = true; std::exchange(grew, false);) {
      for (const auto& [at, step] : steps_) {
        Roots& own = roots_[step.result];
        const std::pair before(own.all.size(), own.is_mixed);
        if (step.root) own.all.insert(*step.root);
        bool has_root = step.root.has_value();
        for (const auto& [id, is_subtracted] : step.sources) {
          if (id == kNoRegister) continue;
          const Roots& source = roots_[id];
          if (id != step.result) own.all.insert(source.all.begin(), source.all.end());
          has_root |= !source.all.empty();
          if (finds_mixed)
            own.is_mixed |= source.all.empty() ? step.selects : source.is_mixed || is_subtracted;
        }
        if (finds_mixed) own.is_mixed |= !has_root || has_other_write[step.result];
        grew |= before != std::pair(own.all.size(), own.is_mixed);
      }
    }
  }
}

Roots Pointers::of_address(size_t statement, size_t operand) const {
  const Operand& place = view_.instruction(statement)->operands[operand];
  if (const std::optional<Root> root = root_named(place, statement)) return {{*root}};
  const RegisterId id = id_of(place, statement);
  return id == kNoRegister ? Roots() : roots_[id];
}

}  // namespace ptxprobe::injector
