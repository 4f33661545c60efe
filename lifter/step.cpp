#include "lifter/step.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace ptxprobe::lifter {
namespace {

/// An immediate as a float of `bits` bits, with an operand's signs applied.
Ptx float_immediate(uint64_t value, uint8_t bits, const Operand& signs) {
  const uint64_t sign = uint64_t{1} << (bits - 1);
  value &= sign | (sign - 1);
  if (signs.absolute) value &= ~sign;
  if (signs.minus) value ^= sign;
  return {
      .kind = ptxparse::OperandKind::kFloat, .width = bits, .value = static_cast<int64_t>(value)};
}

}  // namespace

Step::Step(Lifting& lifting_in, NodeId node)
    : lifting(lifting_in), out(lifting.out), node_(node), lanes_(lifting.values.guard_of(node)) {}

std::string Step::pick(std::initializer_list<std::pair<std::string_view, std::string_view>> choices,
                       std::string_view otherwise) const {
  for (const auto& [machine, ptx] : choices) {
    if (has(machine)) return std::string(ptx);
  }
  return std::string(otherwise);
}

std::string Step::modifier(size_t place) const {
  std::string_view rest = instruction().opcode;
  for (; place > 0; --place) rest.remove_prefix(rest.find('.', 1));
  std::string text(rest.substr(0, rest.find('.', 1)));
  for (char& c : text) c = static_cast<char>(std::tolower(c));
  return text;
}

Step Step::earlier(NodeId node) const {
  Step other = *this;
  other.node_ = node;
  return other;
}

const Instruction* Step::next() const {
  return node_ + 1 < block().end ? &lifting.program.instruction(node_ + 1) : nullptr;
}

std::optional<Step> Step::maker(size_t index) const {
  const std::optional<NodeId> node = lifting.values.maker(origin(operand(index)), lanes_);
  return node ? std::optional(earlier(*node)) : std::nullopt;
}

Origin Step::origin(const Operand& operand, uint32_t word) const {
  return lifting.values.origin(node_, operand, word, lanes_);
}

Ptx Step::read_register(RegisterId reg) const {
  if (reg == kZero) return integer(0);
  return lifting.registers.read(lifting.values.before(node_, reg), lanes_);
}

Ptx Step::word(const Operand& operand, uint32_t index) const {
  switch (operand.kind) {
    case Operand::Kind::Constant:
      return lifting.data.word(operand.bank, operand.value + 4L * index, 4, instruction());
    case Operand::Kind::Register:
      return read_register(operand.is_zero() ? kZero : operand.reg + index);
    default: return integer(static_cast<int32_t>(operand.value >> 32 * index));
  }
}

Ptx Step::wide(const Operand& operand) const {
  if (operand.kind == Operand::Kind::Constant)
    return lifting.data.wide(operand.bank, operand.value, instruction());
  return lifting.registers.read_pair(origin(operand), origin(operand, 1), lanes_);
}

Ptx Step::vector(size_t index, uint32_t count) const {
  PtxList words;
  for (uint32_t i = 0; i < count; ++i)
    words.push_back(out.in_register(word(operand(index), i), Width::B32));
  return ptxparse::vector_of(std::move(words));
}

Ptx Step::i32(size_t index) const {
  const Operand& source = operand(index);
  Ptx value = word(source);
  if (!source.minus && !source.inverted) return value;
  if (is_immediate(value))
    return integer(static_cast<int32_t>(source.minus ? -value.value : ~value.value));
  return out.b32(source.minus ? "neg.s32" : "not.b32", {value});
}

Ptx Step::i64(size_t index) const {
  const Ptx value = wide(operand(index));
  return operand(index).minus ? out.b64("neg.s64", {value}) : value;
}

Ptx Step::f32(const Operand& operand) const {
  Ptx value = word(operand);
  if (is_immediate(value)) return float_immediate(value.bits(), 32, operand);
  if (operand.absolute) value = out.b32("abs.f32", {value});
  return operand.minus ? out.b32("neg.f32", {value}) : value;
}

Ptx Step::f64(const Operand& operand) const {
  // The encoding has room only for the high word of a double.
  Ptx value = operand.kind == Operand::Kind::Float ? integer(operand.value << 32) : wide(operand);
  if (is_immediate(value)) return float_immediate(value.bits(), 64, operand);
  if (operand.absolute) value = out.b64("abs.f64", {value});
  return operand.minus ? out.b64("neg.f64", {value}) : value;
}

Ptx Step::predicate(size_t index) const {
  const Operand& source = operand(index);
  if (source.kind == Operand::Kind::Register)
    return out.test("setp.lt.s32", {word(source), integer(0)});
  const Ptx value = source.reg == kTrue ? integer(1) : read_register(source.reg);
  return source.inverted ? out.negation(value) : value;
}

Ptx Step::result(size_t index) {
  const auto [first, count, is_wide] = result_of(instruction(), index);
  if (is_predicate(first)) return lifting.registers.write(first, Width::Predicate);
  if (count == 1 || is_wide)
    return lifting.registers.write(first, is_wide ? Width::B64 : Width::B32);
  PtxList words;
  for (RegisterId i = 0; i < count; ++i)
    words.push_back(lifting.registers.write(first == kZero ? kZero : first + i, Width::B32));
  return ptxparse::vector_of(std::move(words));
}

void Step::set(size_t index, std::string_view opcode, PtxList sources) {
  sources.insert(sources.begin(), result(index));
  emit(opcode, std::move(sources));
}

Ptx Step::main(Width width, std::string_view opcode, PtxList sources) {
  Ptx temporary = out.variable(width).written_lanes();
  sources.insert(sources.begin(), temporary);
  emit(opcode, std::move(sources));
  return temporary;
}

void Step::emit(std::string_view opcode, PtxList operands) {
  add(ptxparse::make_instruction(opcode, std::move(operands)), false, integer(1));
}

void Step::effect(std::string_view opcode, PtxList operands, const Ptx& condition) {
  add(ptxparse::make_instruction(opcode, std::move(operands)), true, condition);
}

void Step::add(ptxparse::Instruction instruction, bool has_effect, const Ptx& condition) {
  Ptx guard = lanes_.predicate ? lifting.registers.read(*lanes_.predicate, {}) : integer(1);
  bool is_negated = lanes_.is_negated;
  if (!is_immediate(condition, 1)) {
    guard = out.both(std::exchange(is_negated, false) ? out.negation(guard) : guard, condition);
  }
  if (!is_immediate(guard, 1) || is_negated) {
    instruction.guard = {out.in_register(guard, Width::Predicate).name, is_negated};
  }
  out.add({std::move(instruction), has_effect, !std::exchange(has_main_, true)});
}

Ptx Step::unknown(std::string_view reason) const {
  return out.unknown(fmt::format("{} {}", instruction().describe(), reason));
}

std::string label_of(NodeId node) { return fmt::format("$L_{}", node); }

Ptx join_words(const Step& low_step, const Operand& low, const Step& high_step,
               const Operand& high) {
  constexpr auto kConstant = Operand::Kind::Constant;
  if (low.kind != kConstant && high.kind != kConstant) {
    return high_step.lifting.registers.read_pair(low_step.origin(low), high_step.origin(high),
                                                 high_step.lanes());
  }
  if (low.kind == high.kind && low.bank == high.bank && low.value % 8 == 0 &&
      high.value == low.value + 4) {
    return low_step.wide(low);
  }
  return high_step.out.pack(low_step.word(low), high_step.word(high));
}

}  // namespace ptxprobe::lifter
