#include "injector/checks/nan/replay_values.h"

#include "ptxparse/names.h"

namespace ptxprobe::injector {

using namespace ptxparse;

Operand ReplayValues::of(RegisterId id) {
  const auto [entry, is_new] = registers_.try_emplace(id);
  if (is_new) entry->second = code_.fresh(plain_type(bits_of_register(view_, id)));
  return entry->second;
}

Operand ReplayValues::of(const Operand& operand, size_t statement) {
  const RegisterId id = view_.symbols.register_id(operand.name, statement);
  Operand result = operand;
  if (id != kNoRegister) result.name = of(id).name;
  return result;
}

std::optional<Operand> ReplayValues::guard_of(size_t statement) {
  const std::optional<Guard>& guard = view_.instruction(statement)->guard;
  if (!guard) return std::nullopt;
  return code_.test(guard->negated ? "not.pred" : "mov.pred",
                    {of(name(guard->predicate), statement)});
}

Operand ReplayValues::address_of(const Replay::Statement& statement) {
  if (statement.how != Replayed::Reloaded)
    return input({SearchInput::Kind::Address, statement.at, 0, 64});
  const Operand& place = view_.instruction(statement.at)->operands[1];
  const RegisterId base = view_.symbols.register_id(place.name, statement.at);
  if (base == kNoRegister) return code_.b64("mov.b64", {integer(place.value)});
  const bool is_wide = bits_of_register(view_, base) == 64;
  return code_.b64(
      "add.s64", {is_wide ? of(base) : code_.b64("cvt.u64.u32", {of(base)}), integer(place.value)});
}

Operand ReplayValues::input(const SearchInput& input) {
  const uint32_t bits = input.bits == 1 ? 32 : input.bits;
  const auto [entry, is_new] = offsets.try_emplace(input);
  if (is_new) {
    entry->second = (frame_bytes + bits / 8 - 1) / (bits / 8) * (bits / 8);
    frame_bytes = entry->second + bits / 8;
  }
  const std::string type = plain_type(bits);
  const Operand value = code_.make(type, "ld.local." + type, {address(frame_.name, entry->second)});
  return input.bits == 1 ? code_.test("setp.ne.u32", {value, integer(0)}) : value;
}

void ReplayValues::take(const SearchInput& own, const std::optional<Guard>& guard) {
  code_.add_if(guard, "mov." + plain_type(own.bits), {of(own.id), input(own)});
}

void ReplayValues::add_renamed(Instruction instruction, size_t statement) {
  if (!may_keep_old_values(instruction)) instruction.guard.reset();
  instruction.position = {};
  mutate_names(instruction, [&](std::string& own, NameRole) {
    const RegisterId id = view_.symbols.register_id(own, statement);
    if (id != kNoRegister) own = of(id).name;
  });
  forbid_fusion(instruction);
  code_.add(std::move(instruction));
}

void ReplayValues::run(const Replay::Statement& statement, const std::optional<Guard>& guard) {
  const size_t at = statement.at;
  if (statement.how == Replayed::Kept || statement.how == Replayed::Invariant) {
    const bool is_kept = statement.how == Replayed::Kept;
    for (const RegisterId id : statement.results) {
      take({is_kept ? SearchInput::Kind::Register : SearchInput::Kind::Invariant,
            at + (is_kept ? 1 : 0), id, bits_of_register(view_, id)},
           guard);
    }
  } else if (statement.how == Replayed::Reloaded) {  // Without its cache hints.
    const Instruction& original = *view_.instruction(at);
    Instruction load = make_instruction("ld", {original.operands[0], original.operands[1]});
    load.guard = original.guard;
    for (const std::string& word : original.modifiers) {
      if (!word.starts_with("L2::")) load.modifiers.emplace_back(word);
    }
    add_renamed(std::move(load), at);
  } else {
    add_renamed(*view_.instruction(at), at);
  }
}

}  // namespace ptxprobe::injector
