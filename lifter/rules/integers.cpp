// Moves, comparisons, minima and the other integer instructions that are no sums.
#include "lifter/rules/comparison.h"
#include "lifter/step.h"

namespace ptxprobe::lifter {
namespace {

void move_word(Step& step) { step.set(0, "mov.b32", {step.word(step.operand(1))}); }

void move_pair(Step& step) {
  const Ptx words = step.result(0);
  for (const uint32_t i : {0, 1})
    step.emit("mov.b32", {words.elements[i], step.word(step.operand(1), i)});
}

void select_pair(Step& step) {
  step.set(0, "selp.b64", {step.i64(1), step.i64(2), step.predicate_register(3)});
}

void compare_pairs(Step& step) {
  set_comparison(step, 0, step.modifier(1) + step.modifier(2), step.i64(2), step.i64(3), 4);
}

void least_or_greatest_pair(Step& step) {
  step.set(2, (step.operand(5).is_true() ? "min" : "max") + step.modifier(1),
           {step.i64(3), step.i64(4)});
}

void compare(Step& step) {
  set_comparison(step, 0, step.modifier(1) + step.sign(), step.i32(2), step.i32(3), 4);
}

/// Compares high words. The last operand is the result for the low words, and decides a tie.
void compare_wide(Step& step) {
  const std::string relation = step.modifier(1);
  const bool is_equality = relation == ".eq" || relation == ".ne";
  if (const std::optional<Step> low = step.maker(5);
      low && low->instruction().mnemonic().ends_with("ISETP") && !step.operand(5).inverted &&
      !low->has("EX") && low->modifier(1) == relation && (is_equality || low->has("U32")) &&
      low->has("AND") && low->operand(4).is_true()) {
    return set_comparison(step, 0, relation + (step.has("U32") ? ".u64" : ".s64"),
                          join_words(*low, low->operand(2), step, step.operand(2)),
                          join_words(*low, low->operand(3), step, step.operand(3)), 4);
  }
  PtxBuffer& out = step.out;
  const PtxList words = {step.i32(2), step.i32(3)};
  Ptx holds = out.both(step.main(Width::Predicate, "setp.eq.u32", words), step.predicate(5));
  if (relation != ".eq") {
    holds = out.either(
        holds,
        out.test("setp" + (is_equality ? relation : relation.substr(0, 2) + 't') + step.sign(),
                 words));
  }
  step.set(0, step.pick({{"OR", "or"}, {"XOR", "xor"}}, "and") + ".pred",
           {out.in_register(holds, Width::Predicate), step.predicate_register(4)});
}

/// The last operand chooses: PT for the least, !PT for the greatest.
void least_or_greatest(Step& step) {
  const std::vector<Operand>& operands = step.instruction().operands;
  const std::string type =
      step.pick({{"U32", ".u32"}, {"S16x2", ".s16x2"}, {"U16x2", ".u16x2"}}, ".s32");
  const std::string opcode = operands.back().is_true() ? "min" : "max";
  const auto source = [&](size_t index) {
    return step.out.in_register(step.i32(index), Width::B32);
  };
  const size_t index = operands[1].kind == Operand::Kind::Predicate ? 3 : 1;
  Ptx first = source(index);
  if (operands.size() - index == 4) {
    first = step.out.b32((step.instruction().mnemonic() == "VIADDMNMX" ? "add" : opcode) + type,
                         {first, source(index + 1)});
  }
  step.set(0, opcode + (step.has("RELU") ? ".relu" : "") + type,
           {first, source(operands.size() - 2)});
}

void absolute(Step& step) { step.set(0, "abs.s32", {step.i32(1)}); }

void dot_product(Step& step) {
  const auto source = [&](size_t index) {
    return step.out.in_register(step.i32(index), Width::B32);
  };
  const size_t first = step.has("2A") ? 3 : 2;
  const auto type = [&](size_t place) { return step.modifier(place).substr(0, 2) + "32"; };
  step.set(
      0, step.pick({{"LO", "dp2a.lo"}, {"HI", "dp2a.hi"}}, "dp4a") + type(first) + type(first + 1),
      {source(1), source(2), source(3)});
}

void pack_bytes(Step& step) {
  step.set(0, "cvt.pack.sat" + step.modifier(1) + ".s32.b32",
           {step.i32(1), step.i32(2), step.i32(3)});
}

// clang-format off
constexpr Form kIntegerForms[] = {
    {"[U]MOV",                        "=r i",          move_word},
    // ptxas uses it only on values that all lanes have.
    {"R2UR",                          "=r r",          move_word},
    // A uniform register waits in an ordinary one.
    {"{MOV.SPILL|R2UR.FILL}",         "=r r",          move_word},
    {"[U]ISETP{.EQ|.NE|.LT|.LE|.GT|.GE}[.U32]{.AND|.OR|.XOR}",    "=p =T i i p",   compare},
    {"[U]ISETP{.EQ|.NE|.LT|.LE|.GT|.GE}[.U32]{.AND|.OR|.XOR}.EX", "=p =T i i p p", compare_wide},
    {"IMNMX[.U32]",                   "=r i i t",      least_or_greatest},
    {"VIMNMX[.U32|.RELU|.S16x2|.U16x2]", "=r =T? =T? i i t", least_or_greatest},
    {"VIMNMX.S16x2.RELU",             "=r =T? =T? i i t", least_or_greatest},
    {"[U]VIMNMX.S32[.RELU]",          "=r i i t",      least_or_greatest},
    {"UVIMNMX.U32",                   "=r i i t",      least_or_greatest},
    {"[U]IMNMX{.S64|.U64}",           "=T =T =l l l t F", least_or_greatest_pair},
    {"[U]MOV.64",                     "=2 l",          move_pair},
    {"[U]SEL.64",                     "=l l l p",      select_pair},
    {"[U]ISETP{.EQ|.NE|.LT|.LE|.GT|.GE}{.S64|.U64}{.AND|.OR|.XOR}", "=p =T l l p", compare_pairs},
    {"VIMNMX3[.U32|.S16x2|.U16x2]",   "=r i i i t",    least_or_greatest},
    {"VIADDMNMX[.U32|.RELU]",         "=r -i -i i t",  least_or_greatest},
    {"IABS",                          "=r i",          absolute},
    {"IDP.4A{.S8|.U8}{.S8|.U8}",      "=r i i i",      dot_product},
    {"IDP.2A{.LO|.HI}{.S16|.U16}{.S8|.U8}", "=r i i i", dot_product},
    {"I2IP{.S8|.U8}.S32.SAT",         "=r i i i",      pack_bytes},
};
// clang-format on

}  // namespace

std::span<const Form> integer_forms() { return kIntegerForms; }

}  // namespace ptxprobe::lifter
