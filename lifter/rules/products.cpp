// Integer products of 64 bits. That of two 64-bit numbers is the wide product of their low words,
// with the two cross products added to its high word:
//
//   IMAD.WIDE.U32 R2, x, y, c;  IMAD t, p, y, RZ;  IMAD t, x, q, t;  IADD3 R3, R3, t, RZ
//   =>  mad.lo.s64 {R2,R3}, {x,p}, {y,q}, c
#include <list>

#include "lifter/rules/sums.h"
#include "lifter/unliftable.h"

namespace ptxprobe::lifter {
namespace {

/// An operand as an instruction reads it.
struct Factor {
  Step reader;
  Operand operand;

  bool is_same(const Factor& other) const {
    if (operand.kind == Operand::Kind::Constant) {
      return other.operand.kind == operand.kind && other.operand.bank == operand.bank &&
             other.operand.value == operand.value;
    }
    const Origin origin = reader.origin(operand);
    return origin != Origin() && origin == other.reader.origin(other.operand);
  }
};

struct HighWord {
  std::vector<Step> wide_products;
  std::list<std::pair<Factor, Factor>> cross_products;

  /// False if the sum has anything else.
  bool collect(const Step& step, const Sum& sum, int depth) {
    if (!sum.carries_in.empty() || !sum.carries_out.empty()) return false;
    for (const Term& term : sum.terms) {
      if (term.is_zero()) continue;
      if (term.operand.minus || term.operand.inverted || term.other.minus) return false;
      if (term.kind == Term::Kind::Product || term.kind == Term::Kind::Shifted) {
        const Operand power{.kind = Operand::Kind::Integer,
                            .value = int64_t{1} << (term.shift & 31)};
        cross_products.push_back(
            {{step, term.operand}, {step, term.kind == Term::Kind::Product ? term.other : power}});
      } else if (term.kind != Term::Kind::Plain || !collect_source(step, term.operand, depth)) {
        return false;
      }
    }
    return true;
  }

  bool collect_source(const Step& step, const Operand& operand, int depth) {
    const Origin origin = step.origin(operand);
    const std::optional<NodeId> node = step.lifting.values.maker(origin, step.lanes());
    if (!node) return false;
    const Step maker = step.earlier(*node);
    if (maker.instruction().opcode.ends_with("IMAD.WIDE.U32")) {
      wide_products.push_back(maker);
      return step.lifting.values[origin.value].reg == maker.operand(0).reg + 1;
    }
    const std::optional<Sum> inner = sum_of(maker);
    return inner && depth < 2 && collect(maker, *inner, depth + 1);
  }

  /// Removes the cross product that has `low` as a factor, and gives its other factor; or else
  /// zero.
  Factor take_partner(const Factor& low) {
    for (auto each = cross_products.begin(); each != cross_products.end(); ++each) {
      if (!each->first.is_same(low) && !each->second.is_same(low)) continue;
      Factor partner = each->first.is_same(low) ? each->second : each->first;
      cross_products.erase(each);
      return partner;
    }
    return {low.reader, {.kind = Operand::Kind::Register}};
  }
};

/// `a * b + c` in 64 bits. `IMAD.HI` keeps the high word.
void multiply_wide(Step& step) {
  PtxBuffer& out = step.out;
  const Ptx a = step.i32(2);
  const Ptx b = step.i32(3);
  const Operand& c = step.operand(4);
  const bool has_carries = step.has("X") || !step.operand(1).is_true();
  if (c.minus && has_carries) throw Unliftable("has the carry of a difference");
  if (step.has("HI") && !has_carries && !c.minus && step.origin(c).constant == 0U) {
    if (c.is_zero()) return step.set(0, "mul.hi" + step.sign(), {a, b});
    return step.set(0, "mad.hi" + step.sign(), {a, b, step.word(c, 1)});
  }
  const Ptx addend = step.i64(4);
  const std::string opcode = (is_immediate(addend, 0) ? "mul.wide" : "mad.wide") + step.sign();
  const PtxList sources = is_immediate(addend, 0) ? PtxList{a, b} : PtxList{a, b, addend};
  if (!step.has("HI") && !has_carries) return step.set(0, opcode, sources);
  Ptx total = step.main(Width::B64, opcode, sources);
  if (!step.operand(1).is_true()) step.set(1, "setp.lt.u64", {total, addend});
  if (step.has("X"))
    total =
        out.b64("add.s64",
                {total, out.b64("selp.b64", {integer(1), integer(0), step.predicate_register(5)})});
  if (step.has("HI")) return step.set(0, "mov.b32", {out.word_of(total, true)});
  step.set(0, "mov.b64", {total});
}

// clang-format off
constexpr Form kProductForms[] = {
    {"[U]IMAD.WIDE",          "=l =T? i i -l",           multiply_wide},
    {"[U]IMAD.WIDE.U32",      "=l =p? i i -l",           multiply_wide},
    {"[U]IMAD.WIDE.U32.X",    "=l =T? i i l p",          multiply_wide},
    {"[U]IMAD.HI",            "=r =T? i i l",            multiply_wide},
    {"[U]IMAD.HI.U32",        "=r =p? i i l",            multiply_wide},
    {"IMAD.HI.U32.X",         "=r =T? i i l p",          multiply_wide},
};
// clang-format on

}  // namespace

std::span<const Form> product_forms() { return kProductForms; }

bool lift_wide_product(Step& step, const Sum& sum) {
  HighWord high;
  if (!high.collect(step, sum, 0) || high.wide_products.size() != 1 || high.cross_products.empty())
    return false;
  const Step& wide = high.wide_products[0];
  const Factor x{wide, wide.operand(2)};
  const Factor y{wide, wide.operand(3)};
  const Factor q = high.take_partner(x);
  const Factor p = high.take_partner(y);
  if (!high.cross_products.empty()) return false;
  PtxList operands = {join_words(wide, x.operand, p.reader, p.operand),
                      join_words(wide, y.operand, q.reader, q.operand)};
  const Ptx addend = wide.i64(4);
  if (!is_immediate(addend, 0)) operands.push_back(addend);
  operands.insert(
      operands.begin(),
      step.lifting.registers.write_high(
          step.operand(0).reg, step.lifting.values.after(wide.node(), wide.operand(0).reg)));
  step.emit(is_immediate(addend, 0) ? "mul.lo.s64" : "mad.lo.s64", std::move(operands));
  return true;
}

}  // namespace ptxprobe::lifter
