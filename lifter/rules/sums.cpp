// Integer sums. A 64-bit sum is two instructions with the carry in a predicate. Where
// the second finds the first, it computes the whole sum, and the first is usually dead:
//
//   IADD3 R2, P0, R4, R6, RZ;  IADD3.X R3, R5, R7, RZ, P0, !PT    =>    add.s64 {R2,R3}, {R4,R5},
//   {R6,R7}
#include "lifter/rules/sums.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <set>

#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// An instruction that computes the term, without its sign.
std::pair<std::string, PtxList> recipe_of(const Step& step, const Term& term) {
  const Ptx value = step.word(term.operand);
  switch (term.kind) {
    case Term::Kind::Plain: return {"mov.b32", {value}};
    case Term::Kind::Shifted: return {"shl.b32", {value, integer(term.shift)}};
    case Term::Kind::SignWord: return {"shr.s32", {value, integer(32 - term.shift)}};
    case Term::Kind::HighWord:
      if (term.other.is_zero()) return {"shr.u32", {value, integer(32 - term.shift)}};
      return {"shf.l.clamp.b32", {value, step.word(term.other), integer(term.shift)}};
    default:
      const Ptx factor = step.word(term.other);
      return {"mul.lo.s32", {value, term.other.minus ? step.out.b32("neg.s32", {factor}) : factor}};
  }
}

Ptx value_of(const Step& step, const Term& term) {
  if (term.kind == Term::Kind::Plain) return step.word(term.operand);
  auto [opcode, sources] = recipe_of(step, term);
  return step.out.b32(opcode, std::move(sources));
}

struct Addend {
  Ptx value;
  bool minus = false;
};

/// Adds all but the last, and returns the instruction that completes the sum.
std::pair<std::string, PtxList> last_addition(PtxBuffer& out, Width width,
                                              std::vector<Addend> addends) {
  const std::string bits = width == Width::B64 ? "64" : "32";
  std::erase_if(addends, [](const Addend& each) { return is_immediate(each.value, 0); });
  if (const auto plus = std::ranges::find(addends, false, &Addend::minus); plus != addends.end()) {
    std::rotate(addends.begin(), plus, plus + 1);
  }
  if (addends.empty()) addends.push_back({integer(0)});
  std::pair<std::string, PtxList> last = {(addends[0].minus ? "neg.s" : "mov.b") + bits,
                                          {addends[0].value}};
  for (size_t i = 1; i < addends.size(); ++i) {
    const Ptx so_far = last.first.starts_with("mov") ? last.second[0]
                                                     : out.compute(width, last.first, last.second);
    last = {(addends[i].minus ? "sub.s" : "add.s") + bits, {so_far, addends[i].value}};
  }
  return last;
}

/// The instruction whose carries are exactly those that `step` adds.
std::optional<Step> low_half_of(const Step& step, const Sum& sum) {
  if (sum.carries_in.empty() || !sum.carries_out.empty()) return std::nullopt;
  std::optional<Step> low = step.maker(sum.carries_in[0]);
  const std::optional<Sum> low_sum = low ? sum_of(*low) : std::nullopt;
  if (!low_sum || !low_sum->carries_in.empty() ||
      low_sum->carries_out.size() != sum.carries_in.size())
    return std::nullopt;
  std::set<RegisterId> carries;
  for (const size_t i : sum.carries_in) {
    const std::optional<Step> maker = step.maker(i);
    if (step.operand(i).inverted || !maker || maker->node() != low->node()) return std::nullopt;
    carries.insert(step.operand(i).reg);
  }
  const auto terms = 3 - std::ranges::count_if(low_sum->terms, &Term::is_zero);
  return carries.size() == sum.carries_in.size() && terms <= std::ssize(carries) + 1 ? low
                                                                                     : std::nullopt;
}

bool is_one_shift(const Step& low_step, const Term& low, const Step& step, const Term& high) {
  const Origin origin = step.origin(high.operand);
  return low.kind == Term::Kind::Shifted && low.shift == high.shift && origin != Origin() &&
         (high.kind == Term::Kind::HighWord || high.kind == Term::Kind::SignWord) &&
         low_step.origin(low.operand) == origin;
}

/// How likely it is that two terms are the halves of one number. Any pairing gives the right sum.
int affinity(const Step& low_step, const Term& low, const Step& step, const Term& high) {
  const Operand& a = low.operand;
  const Operand& b = high.operand;
  const bool are_plain = low.kind == Term::Kind::Plain && high.kind == Term::Kind::Plain;
  const bool are_neighbours =
      a.kind == b.kind &&
      (a.kind == Operand::Kind::Register ? b.reg == a.reg + 1 : b.value == a.value + 4);
  const bool is_held =
      step.lifting.registers.find_pair(low_step.origin(a), step.origin(b), step.lanes())
          .has_value();
  const auto is_number = [](const Operand& each) {
    return each.kind == Operand::Kind::Integer || each.is_zero();
  };
  return (is_one_shift(low_step, low, step, high) || (are_plain && is_held) ? 16 : 0) +
         (a.minus == b.inverted ? 8 : 0) + (are_plain && are_neighbours ? 4 : 0) +
         (low.is_zero() && high.is_zero() ? 2 : 0) + (is_number(a) == is_number(b) ? 1 : 0);
}

/// `-{low, high}` is written as `-low` and `~high`.
Addend join_terms(const Step& low_step, const Term& low, const Step& step, const Term& high) {
  PtxBuffer& out = step.out;
  const bool minus = low.operand.minus;
  if (minus == high.operand.inverted) {
    if (low.kind == Term::Kind::Plain && high.kind == Term::Kind::Plain) {
      return {join_words(low_step, low.operand, step, high.operand), minus};
    }
    if (is_one_shift(low_step, low, step, high)) {
      const Ptx whole =
          high.kind == Term::Kind::HighWord
              ? join_words(step, high.operand, step, high.other)
              : out.b64("cvt.s64.s32", {out.in_register(step.word(high.operand), Width::B32)});
      return {out.b64("shl.b64", {whole, integer(low.shift)}), minus};
    }
  }
  Ptx upper = value_of(step, high);
  if (minus != high.operand.inverted)
    upper = is_immediate(upper) ? integer(~upper.value) : out.b32("not.b32", {upper});
  return {out.pack(value_of(low_step, low), upper), minus};
}

void add_wide(Step& step, const Sum& high, const Step& low_step) {
  const Sum low = sum_of(low_step).value();
  std::array<size_t, 3> order = {0, 1, 2};
  std::pair<int, std::array<size_t, 3>> best = {-1, order};
  do {
    int score = 0;
    for (size_t i = 0; i < 3; ++i)
      score += affinity(low_step, low.terms[i], step, high.terms[order[i]]);
    if (score > best.first) best = {score, order};
  } while (std::ranges::next_permutation(order).found);

  std::vector<Addend> addends;
  addends.reserve(3);
  for (size_t i = 0; i < 3; ++i)
    addends.push_back(join_terms(low_step, low.terms[i], step, high.terms[best.second[i]]));
  auto [opcode, operands] = last_addition(step.out, Width::B64, std::move(addends));
  const RegisterId low_result = low_step.operand(0).reg;
  const ValueId low_value =
      low_result == kZero ? kUndefined : step.lifting.values.after(low_step.node(), low_result);
  operands.insert(operands.begin(),
                  step.lifting.registers.write_high(step.operand(0).reg, low_value));
  step.emit(opcode, std::move(operands));
}

/// `-x` adds `~x + 1`, so it carries unless something is borrowed.
void set_carries(Step& step, const Sum& sum, const std::vector<Addend>& addends) {
  PtxBuffer& out = step.out;
  if (addends.size() == 2 && sum.carries_out.size() == 1 &&
      !(addends[0].minus && addends[1].minus)) {
    const size_t first = addends[0].minus ? 1 : 0;
    const Addend& second = addends[1 - first];
    const Ptx limit = second.minus ? second.value : out.b32("not.b32", {second.value});
    return step.set(sum.carries_out[0], second.minus ? "setp.ge.u32" : "setp.gt.u32",
                    {addends[first].value, limit});
  }
  if (3 - std::ranges::count_if(sum.terms, &Term::is_zero) > std::ssize(sum.carries_out) + 1) {
    throw Unliftable("drops one of two carries");
  }
  Ptx total = integer(0);
  for (const Addend& addend : addends) {
    const Ptx value = out.pack(addend.value, integer(0));
    total = out.b64("add.s64",
                    {total, addend.minus ? out.b64("sub.s64", {integer(1L << 32), value}) : value});
  }
  // Only their sum is ever used, so it does not matter which is which.
  for (size_t k = 0; k < sum.carries_out.size(); ++k) {
    step.set(sum.carries_out[k], "setp.gt.u32",
             {out.word_of(total, true), integer(static_cast<int64_t>(k))});
  }
}

void add(Step& step) {
  const Sum sum = sum_of(step).value();
  if (const std::optional<Step> low = low_half_of(step, sum)) return add_wide(step, sum, *low);
  if (lift_wide_product(step, sum)) return;
  std::vector<Addend> addends;
  for (const Term& term : sum.terms) {
    if (term.is_zero()) continue;
    const Ptx value = value_of(step, term);
    addends.push_back(
        {term.operand.inverted ? step.out.b32("not.b32", {value}) : value, term.operand.minus});
  }
  for (const size_t i : sum.carries_in) {
    addends.push_back(
        {step.out.b32("selp.b32", {integer(1), integer(0), step.predicate_register(i)})});
  }

  const Term& first = sum.terms[0];
  const bool is_whole =
      first.kind != Term::Kind::Plain && !first.operand.minus && !first.operand.inverted;
  auto [opcode, sources] = is_whole && addends.size() == 1
                               ? recipe_of(step, first)
                               : last_addition(step.out, Width::B32, addends);
  if (first.kind == Term::Kind::Product && addends.size() == 2 && !addends[1].minus) {
    opcode = "mad.lo.s32";
    sources = recipe_of(step, first).second;
    sources.push_back(addends[1].value);
  }
  step.set(0, opcode, std::move(sources));
  if (!sum.carries_out.empty()) set_carries(step, sum, addends);
}

void add_whole(Step& step) {
  std::vector<Addend> addends;
  for (const Operand& operand : std::span(step.instruction().operands).subspan(1)) {
    if (operand.kind != Operand::Kind::Predicate)
      addends.push_back({step.wide(operand), operand.minus});
  }
  auto [opcode, sources] = last_addition(step.out, Width::B64, std::move(addends));
  step.set(0, opcode, std::move(sources));
}

// clang-format off
constexpr Form kSumForms[] = {
    {"[U]IADD3",                           "=r =p? =p? -i -i -i",     add},
    {"[U]IADD3.X",                         "=r =p? =p? ~i ~i ~i p p", add},
    {"UIADD3.64",                          "=l =T? =T? -l -l -l",     add_whole},
    {"IADD.64",                            "=l -l -l",                add_whole},
    {"VIADD",                              "=r -i -i",                add},
    {"[U]LEA",                             "=r =p? -i -i #",          add},
    {"[U]LEA.X",                           "=r =p? ~i ~i # p",        add},
    {"[U]LEA.HI",                          "=r =p? -i -i i #",        add},
    {"[U]LEA.HI.X",                        "=r =p? ~i ~i i # p",      add},
    {"[U]LEA.HI.SX32",                     "=r =p? -i -i #",          add},
    {"[U]LEA.HI.X.SX32",                   "=r =p? ~i ~i # p",        add},
    {"[U]IMAD",                            "=r i -i -i",              add},
    {"IMAD{.U32|.MOV|.MOV.U32|.IADD|.IADD.U32|.SHL.U32}", "=r i i -i",          add},
    {"[U]IMAD[.U32].X",                    "=r i i ~i p",             add},
};
// clang-format on

}  // namespace

std::optional<Sum> sum_of(const Step& step) {
  using enum Term::Kind;
  const std::vector<Operand>& operands = step.instruction().operands;
  std::string_view mnemonic = step.instruction().mnemonic();
  if (mnemonic.starts_with('U')) mnemonic.remove_prefix(1);
  Sum sum;
  if (mnemonic == "IADD3") {
    sum.terms = {Term{operands[3]}, Term{operands[4]}, Term{operands[5]}};
  } else if (mnemonic == "VIADD") {
    sum.terms = {Term{operands[1]}, Term{operands[2]}};
  } else if (mnemonic == "LEA") {
    const bool has_high = step.has("HI") && !step.has("SX32");
    const Term::Kind kind = has_high ? HighWord : step.has("HI") ? SignWord : Shifted;
    sum.terms = {Term{operands[2], kind, operands[4], operands[has_high ? 5 : 4].value},
                 Term{operands[3]}};
  } else if (mnemonic == "IMAD" && !step.has("WIDE") && !step.has("HI")) {
    sum.terms[1] = {operands[3]};
    const Operand& factor = operands[2];
    if (factor.kind == Operand::Kind::Integer &&
        std::has_single_bit(static_cast<uint32_t>(factor.value))) {
      const int shift = std::countr_zero(static_cast<uint32_t>(factor.value));
      sum.terms[0] = {operands[1], shift == 0 ? Plain : Shifted, {}, shift};
    } else if (!operands[1].is_zero() && !factor.is_zero()) {
      sum.terms[0] = {operands[1], Product, factor};
    }
  } else {
    return std::nullopt;
  }
  bool is_result = true;
  for (size_t i = 1; i < operands.size(); ++i) {
    const bool is_carry = operands[i].kind == Operand::Kind::Predicate;
    is_result = is_result && is_carry;
    if (!is_carry || (is_result ? operands[i].is_true() : operands[i].is_false())) continue;
    (is_result ? sum.carries_out : sum.carries_in).push_back(i);
  }
  return sum;
}

std::span<const Form> sum_forms() { return kSumForms; }

}  // namespace ptxprobe::lifter
