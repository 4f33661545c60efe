#include "lifter/sass.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <optional>

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

using Kind = Operand::Kind;

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<uint64_t> take_number(std::string_view& text, int base) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

std::optional<int64_t> take_integer(std::string_view& text) {
  const bool is_negative = take(text, "-0x");
  if (!is_negative && !take(text, "0x")) return std::nullopt;
  const std::optional<uint64_t> number = take_number(text, 16);
  if (!number) return std::nullopt;
  return is_negative ? 0 - *number : *number;
}

std::optional<RegisterId> take_register(std::string_view& text) {
  if (take(text, "RZ") || take(text, "URZ")) return kZero;
  if (take(text, "PT") || take(text, "UPT")) return kTrue;
  struct File {
    std::string_view prefix;
    RegisterId first;
    RegisterId end;
  };
  for (const File& file :
       {File{"R", 0, kZero}, File{"UR", kFirstUniform, kBarrierCount},
        File{"P", kFirstPredicate, kTrue}, File{"UP", kFirstUniformPredicate, kBarrierFlag}}) {
    std::string_view rest = text;
    if (!take(rest, file.prefix)) continue;
    const std::optional<uint64_t> number = take_number(rest, 10);
    if (!number || *number >= uint64_t{file.end} - file.first) continue;
    text = rest;
    return file.first + *number;
  }
  return std::nullopt;
}

/// `.H0_H0`, with the hint `.reuse` left out: it only names a cache of operands.
std::string take_suffix(std::string_view& text) {
  take(text, ".reuse");
  if (!take(text, ".")) return {};
  const std::string_view suffix = text.substr(0, text.find_first_of(".+]|"));
  text.remove_prefix(suffix.size());
  take(text, ".reuse");
  return std::string(suffix);
}

/// `[R2.64+UR4+0x10]`, or any part of it.
bool take_address(std::string_view& text, Operand& operand) {
  if (!take(text, "[")) return false;
  if (text.starts_with('R')) {
    const std::optional<RegisterId> base = take_register(text);
    if (!base) return false;
    operand.reg = *base;
    operand.suffix = take_suffix(text);
    take(text, "+");
  }
  if (text.starts_with("UR")) {
    const std::optional<RegisterId> uniform = take_register(text);
    if (!uniform) return false;
    operand.uniform = *uniform;
    take(text, "+");
  }
  operand.value = take_integer(text).value_or(0);
  return take(text, "]");
}

bool is_float_text(std::string_view text) {
  take(text, "-") || take(text, "+");
  return text == "INF" || text == "QNAN" || text == "SNAN" ||
         (!text.empty() && text.find_first_not_of("0123456789.e+-") == std::string_view::npos);
}

std::optional<Operand> parse_operand(std::string_view text, uint64_t encoding) {
  Operand operand;
  // The text of a float is rounded, and hides the bits of a NaN.
  if (is_float_text(text))
    return Operand{.kind = Kind::Float, .value = static_cast<int64_t>(encoding >> 32)};
  if (const std::optional<int64_t> integer = take_integer(text)) {
    return text.empty() ? std::optional(Operand{.kind = Kind::Integer, .value = *integer})
                        : std::nullopt;
  }
  operand.minus = take(text, "-");
  operand.inverted = take(text, "~") || take(text, "!");
  operand.absolute = take(text, "|");
  if (take(text, "c[")) {
    const std::optional<int64_t> bank = take_integer(text);
    if (!bank || !take(text, "]")) return std::nullopt;
    take(text, " ");
    if (!take_address(text, operand) || !operand.suffix.empty()) return std::nullopt;
    if (operand.reg == kZero) std::swap(operand.reg, operand.uniform);
    operand.kind = Kind::Constant;
    operand.bank = *bank;
  } else if (const std::optional<RegisterId> reg = take_register(text)) {
    operand.kind = is_predicate(*reg) ? Kind::Predicate : Kind::Register;
    operand.reg = *reg;
  } else {
    if (const bool has_matrices = take(text, "gdesc["); has_matrices || take(text, "desc[")) {
      const std::optional<RegisterId> first = take_register(text);
      if (!first || !take(text, "]")) return std::nullopt;
      // Before an address, it is the cache policy of a plain access, which changes no result.
      if (has_matrices || text.empty()) {
        operand.kind = has_matrices ? Kind::Matrices : Kind::Policy;
        operand.reg = *first;
        operand.suffix = text;
        return operand;
      }
    }
    if (!take_address(text, operand) || !text.empty()) return std::nullopt;
    operand.kind = Kind::Address;
    return operand;
  }
  operand.suffix = take_suffix(text);
  if (operand.absolute && !take(text, "|")) return std::nullopt;
  if (operand.suffix.empty()) operand.suffix = take_suffix(text);
  return text.empty() ? std::optional(operand) : std::nullopt;
}

std::string_view without_blanks(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t");
  return first == std::string_view::npos
             ? ""
             : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

/// Takes the text up to a comma or a blank. A constant's blank and a list's commas are kept.
std::string_view take_operand_text(std::string_view& text) {
  size_t end = text.starts_with('{') ? text.find('}') : 0;
  while (end < text.size() && text[end] != ',' &&
         (text[end] != ' ' || text.substr(end).starts_with(" ["))) {
    ++end;
  }
  const std::string_view operand = text.substr(0, end);
  text = without_blanks(text.substr(operand.size()));
  if (take(text, ",")) text = without_blanks(text);
  return operand;
}

void parse_instruction(std::string_view text, Instruction& instruction) {
  instruction.text = text;
  if (take(text, "@")) {
    instruction.guard = parse_operand(take_operand_text(text), 0).value_or(Operand());
  }
  instruction.opcode = text.substr(0, text.find(' '));
  text = without_blanks(text.substr(instruction.opcode.size()));
  std::vector<Operand>& operands = instruction.operands;
  bool follows_half = false;
  while (!text.empty()) {
    const std::string_view word = take_operand_text(text);
    Operand operand =
        parse_operand(word, instruction.low).value_or(Operand{.suffix = std::string(word)});
    // A pair of halves is printed as two numbers.
    const bool is_second = follows_half && operand.kind == Kind::Float;
    follows_half = operand.kind == Kind::Float && !is_second;
    if (!is_second) operands.push_back(std::move(operand));
  }
}

/// Makes an offset of code count from the start of the instruction's own kernel.
void rebase(Instruction& instruction, uint64_t base) {
  static constexpr auto kOpcodes = std::to_array<std::string_view>(
      {"BRA", "BSSY", "CALL.REL", "RET.REL", "LEPC", "WARPSYNC.COLLECTIVE"});
  if (base == 0 || instruction.operands.empty() ||
      instruction.operands.back().kind != Kind::Integer ||
      std::ranges::none_of(
          kOpcodes, [&](std::string_view each) { return instruction.opcode.starts_with(each); })) {
    return;
  }
  int64_t& target = instruction.operands.back().value;
  target = static_cast<int64_t>(target - base);
  instruction.text =
      fmt::format("{} {:#x}", instruction.text.substr(0, instruction.text.rfind(' ')), target);
}

}  // namespace

bool Instruction::has(std::string_view modifier) const {
  for (size_t dot = opcode.find('.'); dot != std::string::npos;) {
    const size_t next = opcode.find('.', dot + 1);
    if (std::string_view(opcode).substr(dot + 1, next - dot - 1) == modifier) return true;
    dot = next;
  }
  return false;
}

uint32_t Instruction::columns() const {
  constexpr uint64_t kMaxColumns = 256;
  std::string_view shape = std::string_view(opcode).substr(mnemonic().size());
  const uint64_t count = take(shape, ".64x") ? take_number(shape, 10).value_or(0) : 0;
  return count % 8 == 0 && count <= kMaxColumns && take(shape, "x") ? count : 0;
}

std::string Instruction::form_opcode() const {
  if (columns() == 0) return opcode;
  const size_t first = opcode.find(".64x") + 4;
  return opcode.substr(0, first) + 'N' + opcode.substr(opcode.find('x', first));
}

std::string Instruction::describe() const { return fmt::format("`{}` at {:#x}", text, offset); }

std::vector<Instruction> take_instructions(std::string_view& listing, std::string_view code,
                                           uint64_t base) {
  std::vector<Instruction> all;
  all.reserve(code.size() / kInstructionBytes);
  while (!listing.empty() && all.size() < code.size() / kInstructionBytes) {
    std::string_view line = listing.substr(0, listing.find('\n'));
    listing.remove_prefix(std::min(line.size() + 1, listing.size()));
    line = without_blanks(line);
    if (!take(line, "/*")) continue;
    const uint64_t offset = all.size() * kInstructionBytes;
    if (take_number(line, 16) != base + offset || !take(line, "*/")) break;
    Instruction& instruction = all.emplace_back();
    instruction.offset = offset;
    std::memcpy(&instruction.low, &code[offset], sizeof(uint64_t));
    std::memcpy(&instruction.high, &code[offset + sizeof(uint64_t)], sizeof(uint64_t));
    parse_instruction(without_blanks(line.substr(0, line.find(';'))), instruction);
    rebase(instruction, base);
  }
  if (all.empty() || all.size() * kInstructionBytes != code.size()) {
    throw Unliftable(
        fmt::format("nvdisasm decoded nothing at {:#x}", all.size() * kInstructionBytes));
  }
  return all;
}

}  // namespace ptxprobe::lifter
