// Builds well-typed terms. Each function inserts the conversions that it needs, and folds what is
// constant.
#pragma once

#include <cstdint>
#include <vector>

#include "probes/expr.h"
#include "probes/term.h"

namespace ptxprobe::probes::build {

inline Term constant(Scalar type, uint64_t bits) { return {.type = type, .bits = bits}; }
inline Term boolean(bool value) { return constant(Scalar::Bool, value ? 1 : 0); }

/// Op::Convert, unless `term` already has the type.
Term convert(Term term, Scalar type);
/// The low bits of an integer or Bool, read as `element`.
Term decode(Element element, Term bits);
/// The bits of `value` as an F32 or F64.
Term encode(Element element, Term value);

/// C's usual arithmetic conversions, with Bool as I64.
Scalar common_type(Scalar a, Scalar b);

/// Negate, BitNot, Popcount, Abs, WarpMin, WarpMax, WarpSum, BitWidth of a U64, or Sqrt or Log2 of
/// an F64.
Term unary(Op op, Term a);
/// An arithmetic or bit operation, Min or Max. A shift has the type of `a`.
Term binary(Op op, Term a, Term b);
/// Equal, NotEqual, Less or LessEqual. Signed and unsigned compare as the numbers that they are.
Term compare(Op op, Term a, Term b);
/// IsNan or IsInf.
Term classify(Op op, Term a);

/// These take numbers of any type, and test them against zero.
Term negation(Term test);
Term all_of(std::vector<Term> tests);
Term any_of(std::vector<Term> tests);
Term select(Term test, Term if_true, Term if_false);

/// A number, or one element of a list.
struct Item {
  Term term;
  /// The term is Decode(Operand): `value`, `param()` or the like, whose raw bits are available.
  bool is_operand = false;
  bool is_integer = false;  ///< As in Fact.
};

/// The operator or function at the top of `expr`, applied to `arguments`. Not for leaves, has(),
/// any(), all() or `~`, whose operands aren't plain numbers.
Term apply_operation(const Expr& expr, std::vector<Item> arguments);

}  // namespace ptxprobe::probes::build
