#include "lifter/divisions.h"

#include <algorithm>

namespace ptxprobe::lifter {
namespace {

/// The instruction that computed one of the operands, if it has that opcode.
std::optional<Step> source(const std::optional<Step>& step, std::string_view opcode) {
  for (size_t i = 1; step && i < step->instruction().operands.size(); ++i) {
    if (step->operand(i).kind != Operand::Kind::Register) continue;
    std::optional<Step> maker = step->maker(i);
    if (maker && maker->instruction().opcode.find(opcode) != std::string::npos) return maker;
  }
  return std::nullopt;
}

/// It scales the reciprocal by 2^32 or 2^64 and rounds it down, by adding to its bits.
bool scales_reciprocal(const Instruction& instruction) {
  return std::ranges::any_of(instruction.operands, [](const Operand& operand) {
    return operand.is_integer(0xffffffe) || operand.is_integer(0x1ffffffe);
  });
}

bool is_divisors_reciprocal(const Step& step) {
  if (step.instruction().opcode != "MUFU.RCP") return false;
  for (NodeId id = step.node() + 1; id < step.block().end; ++id) {
    const Step later = step.earlier(id);
    if (!scales_reciprocal(later.instruction())) continue;
    const std::optional<Step> reciprocal = source(later, "MUFU.RCP");
    if (reciprocal && reciprocal->node() == step.node()) return true;
  }
  return false;
}

/// The first estimate is the high word of the dividend times the divisor's refined reciprocal.
void show_narrow(Step& step) {
  for (const size_t i : {2, 3}) {
    const std::optional<Step> refined = step.maker(i);
    if (!refined || !refined->has("HI") || !step.operand(4).is_zero()) continue;
    const std::optional<Step> scaled = source(source(refined, "F2I"), "IADD");
    const std::optional<Step> divisor = source(source(scaled, "MUFU.RCP"), "I2F");
    if (!scaled || !divisor || !scales_reciprocal(scaled->instruction())) continue;
    // A signed division works on magnitudes.
    const auto input = [&](const Step& reader, size_t index) {
      const std::optional<Step> magnitude = reader.maker(index);
      const bool has_sign =
          !divisor->has("U32") && magnitude && magnitude->instruction().opcode == "IABS";
      return has_sign ? magnitude->i32(1) : reader.i32(index);
    };
    return step.effect("div" + divisor->sign(), {step.out.variable(Width::B32).written_lanes(),
                                                 input(step, 5 - i), input(*divisor, 1)});
  }
}

/// Finds the inputs of ptxas's subroutines for 64 bits, which are straight code with no calling
/// convention.
class WideInputs {
 public:
  explicit WideInputs(const Step& call)
      : call_(call), first_(call.earlier(call.lifting.program.node(call.node()).targets.at(0))) {}

  std::optional<Ptx> divisor() const {
    for (NodeId id = first_.node(); id < first_.block().end; ++id) {
      const Step step = call_.earlier(id);
      if (step.instruction().opcode == "I2F.U64.RP")
        return join(input(step, step.operand(1), 0), input(step, step.operand(1), 1));
    }
    return std::nullopt;
  }

  /// The first remainder is the first difference of two numbers.
  std::optional<Ptx> dividend() const {
    for (NodeId id = first_.node(); id < first_.block().end; ++id) {
      const Step high = call_.earlier(id);
      if (!high.has("X") || high.has("WIDE") || high.has("HI")) continue;
      const std::optional<Step> low = high.maker(
          high.instruction().mnemonic() == "IMAD" ? 4 : high.instruction().operands.size() - 2);
      const Operand* low_word = low ? minuend(*low) : nullptr;
      const Operand* high_word = minuend(high);
      if (low_word != nullptr && high_word != nullptr)
        return join(input(*low, *low_word, 0), input(high, *high_word, 0));
    }
    return std::nullopt;
  }

 private:
  static const Operand* minuend(const Step& step) {
    const Operand* plain = nullptr;
    bool subtracts = false;
    for (const Operand& operand : std::span(step.instruction().operands).subspan(1)) {
      if (operand.kind != Operand::Kind::Register && operand.kind != Operand::Kind::Constant)
        continue;
      if (operand.minus || operand.inverted) {
        subtracts = true;
      } else if (!operand.is_zero()) {
        plain = &operand;
      }
    }
    return subtracts ? plain : nullptr;
  }

  std::optional<Ptx> join(const std::optional<Ptx>& low, const std::optional<Ptx>& high) const {
    return low && high ? std::optional(call_.out.pack(*low, *high)) : std::nullopt;
  }

  /// The value that the caller passed, from before the subroutine loaded it or dropped its sign.
  std::optional<Ptx> input(const Step& reader, const Operand& operand, uint32_t word) const {
    if (operand.kind == Operand::Kind::Constant)
      return operand.reg == kZero ? std::optional(reader.word(operand, word)) : std::nullopt;
    const Origin origin = reader.origin(operand, word);
    if (origin.constant) return integer(static_cast<int32_t>(*origin.constant));
    const Definition& definition = call_.lifting.values[origin.value];
    if (definition.node < first_.node() || definition.node >= first_.block().end ||
        origin.value == kUndefined)
      return call_.lifting.registers.read(origin.value, {});
    const Step maker = call_.earlier(definition.node);
    const std::string_view mnemonic = maker.instruction().mnemonic();
    if (definition.is_phi || !maker.instruction().guard.is_true()) return std::nullopt;
    if (mnemonic.ends_with("LDC") || copied_operand(maker.instruction()) != nullptr)
      return input(maker, maker.instruction().operands.back(),
                   definition.reg - maker.operand(0).reg);
    if (mnemonic != "SEL") return std::nullopt;
    const std::optional<Ptx> first = input(maker, maker.operand(1), 0);
    const std::optional<Ptx> second = input(maker, maker.operand(2), 0);
    return first && second ? std::nullopt : first ? first : second;
  }

  const Step& call_;
  const Step first_;
};

void show_wide(Step& step, std::string_view name) {
  const WideInputs inputs(step);
  const std::optional<Ptx> dividend = inputs.dividend();
  const std::optional<Ptx> divisor = inputs.divisor();
  if (!dividend || !divisor) return;
  step.effect(std::string(name).replace(3, 1, "."),
              {step.out.variable(Width::B64).written_lanes(), *dividend, *divisor});
}

}  // namespace

void show_integer_division(Step& step) {
  constexpr std::string_view kPrefix = "__cuda_sm20_";
  const std::string_view callee = step.lifting.program.node(step.node()).callee;
  const std::string_view name = callee.starts_with(kPrefix) ? callee.substr(kPrefix.size()) : "";
  if (name == "div_u64" || name == "div_s64" || name == "rem_u64" || name == "rem_s64")
    return show_wide(step, name);
  if (step.instruction().opcode == "IMAD.HI.U32") return show_narrow(step);
  // Nothing reads it, so it becomes a placeholder.
  if (is_divisors_reciprocal(step)) step.main(Width::Predicate, "mov.pred", {integer(0)});
}

}  // namespace ptxprobe::lifter
