// Shifts, and logic on bits and on predicates.
#include <array>

#include "lifter/step.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// The truth tables of the three inputs of `LOP3` and `PLOP3`.
constexpr std::array<uint8_t, 3> kInputTables = {0xF0, 0xCC, 0xAA};

/// `table` with input `index` fixed at `value`.
uint8_t fix_input(uint8_t table, size_t index, bool value) {
  const int distance = 4 >> index;
  const uint8_t kept = table & (value ? kInputTables[index] : ~kInputTables[index]);
  return kept | (value ? kept >> distance : kept << distance);
}

/// The usual cases get their own opcodes, which is what probes look for.
std::pair<std::string, PtxList> bit_logic(const Step& step) {
  const PtxList inputs = {step.i32(2), step.i32(3), step.i32(4)};
  auto table = static_cast<uint8_t>(step.operand(5).value);
  for (size_t i = 0; i < 3; ++i) {
    if (is_immediate(inputs[i], 0)) table = fix_input(table, i, false);
  }
  for (size_t i = 0; i < 3; ++i) {
    const uint8_t a = kInputTables[i];
    if (table == (a ^ 0xFF)) return {"not.b32", {inputs[i]}};
    for (size_t j = i + 1; j < 3; ++j) {
      const uint8_t b = kInputTables[j];
      const char* opcode = table == (a & b)   ? "and.b32"
                           : table == (a | b) ? "or.b32"
                           : table == (a ^ b) ? "xor.b32"
                                              : nullptr;
      if (opcode != nullptr) return {opcode, {inputs[i], inputs[j]}};
    }
  }
  return {"lop3.b32", {inputs[0], inputs[1], inputs[2], integer(table)}};
}

void logic(Step& step) {
  auto [opcode, sources] = bit_logic(step);
  const Ptx result = step.result(1);
  sources.insert(sources.begin(), result);
  step.emit(opcode, std::move(sources));
  if (!step.operand(0).is_true())
    step.set(
        0, "mov.pred",
        {step.out.either(step.out.test("setp.ne.u32", {result, integer(0)}), step.predicate(6))});
}

Ptx evaluate(PtxBuffer& out, uint8_t table, const PtxList& inputs, size_t index) {
  if (index == 3) return integer(table & 1);
  const Ptx& input = inputs[index];
  const uint8_t off = fix_input(table, index, false);
  const uint8_t on = fix_input(table, index, true);
  if (off == on || is_immediate(input))
    return evaluate(out, is_immediate(input, 1) ? on : off, inputs, index + 1);
  const Ptx if_off = evaluate(out, off, inputs, index + 1);
  const Ptx if_on = evaluate(out, on, inputs, index + 1);
  if (is_immediate(if_on, 1)) return out.either(input, if_off);
  if (is_immediate(if_off, 1)) return out.either(out.negation(input), if_on);
  if ((off ^ on) == 0xFF && !is_immediate(if_off)) return out.test("xor.pred", {input, if_off});
  return out.either(out.both(input, if_on), out.both(out.negation(input), if_off));
}

void predicate_logic(Step& step) {
  const PtxList inputs = {step.predicate(2), step.predicate(3), step.predicate(4)};
  step.set(0, "mov.pred", {evaluate(step.out, step.operand(5).value, inputs, 0)});
}

/// `SHF d, low, count, high` shifts the pair, and keeps the low or the high word.
void shift(Step& step) {
  const bool is_left = step.has("L");
  const bool keeps_high = step.has("HI");
  Ptx count = step.i32(2);
  if ((step.has("U64") || step.has("S64")) && (!is_immediate(count) || count.bits() >= 32)) {
    const std::string opcode = is_left ? "shl.b64" : step.has("S64") ? "shr.s64" : "shr.u64";
    const Ptx pair = step.main(Width::B64, opcode,
                               {join_words(step, step.operand(1), step, step.operand(3)), count});
    return step.set(0, "mov.b32", {step.out.word_of(pair, keeps_high)});
  }
  if (is_left == keeps_high) {
    return step.set(
        0, std::string(is_left ? "shf.l" : "shf.r") + (step.has("W") ? ".wrap.b32" : ".clamp.b32"),
        {step.i32(1), step.i32(3), count});
  }
  if (step.has("W")) count = step.out.b32("and.b32", {count, integer(31)});
  step.set(0, is_left ? "shl.b32" : "shr" + step.sign(), {step.i32(is_left ? 1 : 3), count});
}

void permute(Step& step) {
  const Ptx low = step.i32(1);
  const Ptx high = step.i32(3);
  // That is how half a register is cleared. ptxas doesn't fold it.
  if (is_immediate(low, 0) && is_immediate(high, 0)) return step.set(0, "mov.b32", {integer(0)});
  step.set(0, "prmt.b32", {low, high, step.i32(2)});
}

void count_bits(Step& step) { step.set(0, "popc.b32", {step.i32(1)}); }
void reverse_bits(Step& step) { step.set(0, "brev.b32", {step.i32(1)}); }
void find_bit(Step& step) {
  step.set(0, (step.has("SH") ? "bfind.shiftamt" : "bfind") + step.sign(), {step.i32(1)});
}
std::string clamping(const Step& step) { return step.has("W") ? ".wrap" : ".clamp"; }
void bit_mask(Step& step) {
  step.set(0, "bmsk" + clamping(step) + ".b32", {step.i32(1), step.i32(2)});
}
void extend_bits(Step& step) {
  step.set(0, "szext" + clamping(step) + step.sign(), {step.i32(1), step.i32(2)});
}

constexpr int kPredicateCount = kTrue - kFirstPredicate;

/// `P2R d, PR, a, mask` replaces those bits of `a` with predicates.
void save_predicates(Step& step) {
  const int64_t mask = step.operand(3).value;
  if (mask >> kPredicateCount != 0) throw Unliftable("names more predicates than there are");
  const RegisterId first =
      step.instruction().opcode == "P2R" ? kFirstPredicate : kFirstUniformPredicate;
  Ptx bits = step.out.b32("and.b32", {step.i32(2), integer(~mask)});
  for (int k = 0; k < kPredicateCount; ++k) {
    if ((mask >> k & 1) == 0) continue;
    const Ptx predicate = step.out.in_register(step.read_register(first + k), Width::Predicate);
    bits = step.out.b32(
        "or.b32", {bits, step.out.b32("selp.b32", {integer(1L << k), integer(0), predicate})});
  }
  step.set(0, "mov.b32", {bits});
}

void restore_predicates(Step& step) {
  const Operand& source = step.operand(1);
  if (source.suffix == "H1") throw Unliftable("takes predicates from a half");
  const int first_bit = source.suffix.empty() ? 0 : 8 * (source.suffix[1] - '0');
  for (const RegisterId reg : written_registers(step.instruction())) {
    const Ptx bit = step.out.b32(
        "and.b32", {step.word(source), integer(1L << (first_bit + reg - kFirstPredicate))});
    step.emit("setp.ne.u32",
              {step.lifting.registers.write(reg, Width::Predicate), bit, integer(0)});
  }
}

// clang-format off
constexpr Form kLogicForms[] = {
    {"[U]LOP3.LUT",                     "=p? =r i i i # p", logic},
    {"[U]PLOP3.LUT",                    "=p =T q q q # #",  predicate_logic},
    {"[U]SHF.L[.W].U32[.HI]",           "=r i i i",         shift},
    {"[U]SHF.R[.W]{.U32|.U32.HI|.S32.HI}", "=r i i i",      shift},
    {"[U]SHF{.L.U64.HI|.R.U64|.R.S64}", "=r i i i",         shift},
    {"[U]PRMT",                         "=r i i i",         permute},
    {"[U]POPC",                         "=r ~i",            count_bits},
    {"[U]BREV",                         "=r i",             reverse_bits},
    {"[U]FLO[.U32][.SH]",               "=r ~i",            find_bit},
    {"[U]BMSK[.W]",                     "=r i i",           bit_mask},
    {"[U]SGXT[.W][.U32]",               "=r i i",           extend_bits},
    {"P2R",                             "=r 'PR r #",       save_predicates},
    {"UP2UR",                           "=r 'UPR r #",      save_predicates},
    {"R2P",                             "'PR b #",          restore_predicates},
};
// clang-format on

}  // namespace

std::span<const Form> logic_forms() { return kLogicForms; }

}  // namespace ptxprobe::lifter
