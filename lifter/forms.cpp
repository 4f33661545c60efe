#include "lifter/forms.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <unordered_map>

namespace ptxprobe::lifter {
namespace {

std::vector<std::string_view> split_at(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

bool is_one_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::count(choices, text) != 0;
}

uint8_t register_count(char letter, const Instruction& instruction) {
  if (letter == 'v') return std::max(access_bytes(instruction) / 4, 1U);
  if (letter == 'l' || letter == 'd' || letter == 'e') return 2;
  if (letter == 'm') return 4;
  if (letter == 'x' || letter == 'y') {
    const auto mask = static_cast<uint32_t>(instruction.operands.back().value);
    return std::max(std::popcount(mask & (letter == 'x' ? 0x0fU : 0xf0U)), 1);
  }
  if (letter == 'u') return 7;  // Two addresses and five coordinates, at most.
  if (letter == 'a') return instruction.columns() / (instruction.has("F16") ? 4 : 2);
  return std::isdigit(letter) != 0 ? letter - '0' : 1;
}

bool fits_register_file(const Operand& operand, uint32_t count) {
  const auto fits = [&](RegisterId reg) {
    return reg == kZero || is_predicate(reg) ||
           reg + count <= (reg < kZero ? kZero : kBarrierCount);
  };
  return fits(operand.reg) && fits(operand.uniform);
}

bool accepts(std::string_view word, const Operand& operand, const Instruction& instruction) {
  using enum Operand::Kind;
  const Operand::Kind kind = operand.kind;
  if (word[0] == '\'') return kind == Other && operand.suffix.starts_with(word.substr(1));
  const char letter = word.back();
  const bool is_result = word[0] == '=';
  const bool is_float = !is_result && (letter == 'f' || letter == 'd' || letter == 'h');
  if ((operand.minus && !is_float && word[0] != '-') || (operand.absolute && !is_float) ||
      (operand.inverted && word[0] != '~' && (kind != Predicate || is_result)) ||
      !fits_register_file(operand, letter == 'g' ? 2 : register_count(letter, instruction))) {
    return false;
  }
  const std::string& suffix = operand.suffix;
  const bool is_variable =
      kind == Register || (kind == Constant && operand.reg == kZero && !is_result);
  switch (letter) {
    case 'h': return (is_variable || kind == Float) && is_one_of(suffix, {"", "H0_H0", "H1_H1"});
    case 'b':
      return (is_variable || kind == Integer) && is_one_of(suffix, {"", "B1", "B2", "B3", "H1"});
    case 'q': return kind == Predicate || (kind == Register && suffix == "SIGN");
    case 'g': return kind == Address && is_one_of(suffix, {"", "64", "U32"});
    case 's': return kind == Address && is_one_of(suffix, {"", "X4", "X8", "X16"});
    case 'm': return kind == Matrices && !is_predicate(operand.reg);
    default: break;
  }
  if (!suffix.empty())
    return std::isdigit(letter) != 0 && kind == Register && is_one_of(suffix, {"ROW", "COL"});
  switch (letter) {
    case 'i':
    case 'l': return is_variable || kind == Integer;
    case 'f':
    case 'd': return is_variable || kind == Float;
    case 'z': return operand.is_zero();
    case 'p': return kind == Predicate;
    case 'T': return operand.is_true();
    case 'F': return operand.is_false();
    case 't': return operand.is_true() || operand.is_false();
    case '#': return kind == Integer;
    case 'u': return kind == Address && operand.reg == kZero && operand.value == 0;
    case 'e': return kind == Policy && !is_predicate(operand.reg);
    case 'c': return kind == Constant && operand.uniform == kZero;
    default: return kind == Register;
  }
}

bool match_operands(const Form& form, Instruction& instruction) {
  std::vector<Operand> matched;
  size_t next = 0;
  for (std::string_view word : split_at(form.operands, ' ')) {
    const bool is_optional = word.ends_with('?');
    if (is_optional) word.remove_suffix(1);
    if (next < instruction.operands.size() &&
        accepts(word, instruction.operands[next], instruction)) {
      matched.push_back(instruction.operands[next++]);
    } else if (is_optional) {
      matched.push_back({.kind = Operand::Kind::Predicate, .reg = kTrue});
    } else {
      return false;
    }
  }
  if (next != instruction.operands.size()) return false;
  instruction.operands = std::move(matched);
  return true;
}

/// Later GPUs have some of these too, but use them in other ways.
bool is_for_hopper(const Form* form) {
  return std::ranges::any_of(std::array{mbarrier_forms(), bulk_copy_forms(), warpgroup_forms()},
                             [&](std::span<const Form> family) {
                               return std::ranges::any_of(
                                   family, [&](const Form& each) { return &each == form; });
                             });
}

}  // namespace

std::vector<const Form*> all_forms() {
  std::vector<const Form*> all;
  for (const auto family :
       {sum_forms, product_forms, integer_forms, logic_forms, float_forms, half_forms,
        conversion_forms, memory_forms, atomic_forms, ordering_forms, warp_forms, matrix_forms,
        control_forms, lane_loop_forms, mbarrier_forms, bulk_copy_forms, warpgroup_forms}) {
    for (const Form& form : family()) all.push_back(&form);
  }
  return all;
}

std::vector<std::string> expand_opcodes(std::string_view pattern) {
  const size_t open = pattern.find_first_of("[{");
  if (open == std::string_view::npos) return {std::string(pattern)};
  const size_t close = pattern.find_first_of("]}");
  std::vector<std::string_view> choices = split_at(pattern.substr(open + 1, close - open - 1), '|');
  if (pattern[open] == '[') choices.emplace_back();
  std::vector<std::string> all;
  for (const std::string& rest : expand_opcodes(pattern.substr(close + 1))) {
    for (const std::string_view choice : choices) {
      all.push_back(std::string(pattern.substr(0, open)).append(choice).append(rest));
    }
  }
  return all;
}

void match_form(Instruction& instruction, uint32_t sm) {
  static const auto kByOpcode = [] {
    std::unordered_map<std::string, std::vector<const Form*>> index;
    for (const Form* form : all_forms()) {
      for (const std::string& opcode : expand_opcodes(form->opcodes)) index[opcode].push_back(form);
    }
    return index;
  }();
  const auto found = kByOpcode.find(instruction.form_opcode());
  if (found == kByOpcode.end() || instruction.opcode.find("xNx") != std::string::npos ||
      instruction.guard.kind != Operand::Kind::Predicate)
    return;
  for (const Form* form : found->second) {
    if ((sm != 90 && is_for_hopper(form)) || !match_operands(*form, instruction)) continue;
    instruction.form = form;
    return;
  }
}

uint32_t access_bytes(const Instruction& instruction) {
  static constexpr std::pair<std::string_view, uint32_t> kSizes[] = {
      {"U8", 1},  {"S8", 1},  {"U16", 2},  {"S16", 2},   {"64", 8},
      {"S64", 8}, {"F64", 8}, {"128", 16}, {"F32x2", 8}, {"F32x4", 16}};
  for (const auto& [suffix, bytes] : kSizes) {
    if (instruction.has(suffix)) return bytes;
  }
  return 4;
}

std::string_view operand_word(const Form& form, size_t index) {
  std::string_view words = form.operands;
  for (; index > 0; --index) words.remove_prefix(words.find(' ') + 1);
  return words.substr(0, words.find(' '));
}

Result result_of(const Instruction& instruction, size_t index) {
  std::string_view word = operand_word(*instruction.form, index);
  if (word[0] != '=') return {.count = 0};
  if (word.ends_with('?')) word.remove_suffix(1);
  return {instruction.operands[index].reg, register_count(word.back(), instruction), word == "=l"};
}

std::vector<RegisterId> written_registers(const Instruction& instruction) {
  std::vector<RegisterId> written;
  if (instruction.form == nullptr) return written;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const Result result = result_of(instruction, i);
    if (result.count == 0) break;
    if (result.first == kZero || result.first == kTrue) continue;
    for (RegisterId k = 0; k < result.count; ++k) written.push_back(result.first + k);
  }
  if (instruction.opcode.starts_with("BAR.RED")) {
    written.push_back(instruction.has("POPC") ? kBarrierCount : kBarrierFlag);
  } else if (instruction.opcode.starts_with("CALL.ABS")) {
    written = {4, 5};  // The calling convention's result.
  } else if (instruction.opcode == "R2P") {
    for (RegisterId k = 0; k < kTrue - kFirstPredicate; ++k) {
      if ((instruction.operands[2].value >> k & 1) != 0) written.push_back(kFirstPredicate + k);
    }
  }
  return written;
}

bool reads_register(const Instruction& instruction, RegisterId reg) {
  if (instruction.form == nullptr) return false;
  for (size_t i = 0; i < instruction.operands.size(); ++i) {
    const RegisterId first = instruction.operands[i].reg;
    if (first > reg) continue;
    const std::string_view word = operand_word(*instruction.form, i);
    if (word[0] != '=' && reg < first + register_count(word.back(), instruction)) return true;
  }
  return false;
}

}  // namespace ptxprobe::lifter
