#include "injector/checks/nan/replay_values.h"

#include "ptxparse/names.h"

namespace ptxprobe::injector {

using namespace ptxparse;

ReplayValues::ReplayValues(CodeWriter& code, const FunctionView& view, const Fusion& fusion,
                           Operand frame, uint32_t first_offset, Operand zero)
    : frame_bytes(first_offset),
      code_(code),
      view_(view),
      frame_(std::move(frame)),
      zero_(std::move(zero)),
      product_writers_(fusion.product_writers.begin(), fusion.product_writers.end()) {
  for (const Span& pair : fusion.pairs) fused_adds_.insert(pair.last);
  for (const size_t at : product_writers_) {
    const RegisterUses uses(view.symbols, *view.instruction(at), at);
    products_.insert(uses.written.begin(), uses.written.end());
  }
}

Operand ReplayValues::shadow(RegisterId id, bool is_copy) {
  const auto [entry, is_new] = shadows_.try_emplace({id, is_copy});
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

void ReplayValues::update_copies(const std::vector<RegisterId>& written,
                                 const std::optional<Guard>& guard) {
  for (const RegisterId id : written) {
    if (!products_.contains(id)) continue;
    code_.add_if(guard, "mov." + plain_type(bits_of_register(view_, id)),
                 {shadow(id, true), shadow(id, false)});
  }
}

void ReplayValues::take(const SearchInput& own, const std::optional<Guard>& guard) {
  code_.add_if(guard, "mov." + plain_type(own.bits), {shadow(own.id, false), input(own)});
  update_copies({own.id}, guard);
}

Instruction ReplayValues::renamed(Instruction instruction, size_t statement, bool to_copies) {
  if (!may_keep_old_values(instruction)) instruction.guard.reset();
  instruction.position = {};
  mutate_names(instruction, [&](std::string& own, NameRole) {
    const RegisterId id = view_.symbols.register_id(own, statement);
    if (id != kNoRegister) own = shadow(id, to_copies && products_.contains(id)).name;
  });
  return instruction;
}

void ReplayValues::compute(size_t statement) {
  const Instruction& original = *view_.instruction(statement);
  const bool writes_product = product_writers_.contains(statement);
  if (writes_product) {
    Instruction copy = renamed(original, statement, true);
    for (size_t i = 1; i < original.operands.size() && gives_product(original); ++i) {
      const RegisterId id = view_.symbols.register_id(original.operands[i].name, statement);
      if (id == kNoRegister) continue;
      const std::string bits = std::to_string(bits_of_register(view_, id));
      const Operand zero = code_.make('b' + bits, "cvt.u" + bits + ".u32", {zero_});
      copy.operands[i] = code_.make('b' + bits, "xor.b" + bits, {copy.operands[i], zero});
      break;
    }
    forbid_fusion(copy);
    code_.add(std::move(copy));
  }
  Instruction copy = renamed(original, statement, false);
  if (!writes_product && !fused_adds_.contains(statement)) forbid_fusion(copy);
  code_.add(std::move(copy));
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
    return;
  }
  if (statement.how == Replayed::Reloaded) {  // Without its cache hints.
    const Instruction& original = *view_.instruction(at);
    Instruction load = make_instruction("ld", {original.operands[0], original.operands[1]});
    load.guard = original.guard;
    for (const std::string& word : original.modifiers) {
      if (!word.starts_with("L2::")) load.modifiers.emplace_back(word);
    }
    code_.add(renamed(std::move(load), at, false));
  } else {
    compute(at);
  }
  if (!product_writers_.contains(at)) update_copies(statement.results, guard);
}

}  // namespace ptxprobe::injector
