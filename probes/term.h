// An expression after it has been specialised for one site: typed, scalar and folded. No string,
// list or null is left in it, so a back end translates it node by node.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "probes/catalogue.h"

namespace ptxprobe::probes {

/// How the bits of an operand are read. `B` types are untyped and read as unsigned.
enum class Element { B8, B16, B32, B64, U8, U16, U32, U64, S8, S16, S32, S64, F16, BF16, F32, F64 };

/// 8, 16, 32 or 64.
unsigned bit_width(Element element);
/// What Op::Decode gives for `element`.
Scalar decoded_type(Element element);
/// PTX's name for it, without the dot: "u32".
std::string_view to_string(Element element);
/// The inverse. Empty if `name` is not an element type.
std::optional<Element> element_named(std::string_view name);

// clang-format off
/// Unless a line says otherwise, all operands of a node have one type, and it is the node's type.
/// Integer arithmetic wraps.
enum class Op {
  Constant,  ///< `bits`. A Bool is 0 or 1.
  Field,     ///< Run-time `field`, of the catalogue's type: Bool, I64 (an index for Text) or U64.
             ///< For Field::Phase, the number of the path; 0 outside any phase.
  Operand,   ///< U64: the bits of element `index` of operand `field`, zero-extended. For
             ///< Field::Param, the `element` at byte offset `bits` of parameter `index`. For the
             ///< others, `bits` is the Fact's. For Field::Phase, 1 if the text test `index` holds.
  Variable,  ///< This thread's Spec::variables[index].
  Call,      ///< Spec::functions[index] of the operands, which have its parameters' types.
  Decode,    ///< Reads the low bits of its U64 operand as `element`. Gives I64, U64 or F64.
  Encode,    ///< U64: the bits of its F64 operand, rounded to `element` (F32 or F64).
  Convert,   ///< To `type`. F64 to integer truncates and saturates, NaN gives 0. To Bool: != 0.
  Negate, Add, Subtract, Multiply,
  Divide, Remainder,  ///< By zero gives 0, for floats too. INT64_MIN / -1 wraps. Remainder: integers.
  BitNot, BitAnd, BitOr, BitXor, Popcount,
  BitWidth,               ///< U64: how many bits its U64 operand needs, from 0 to 64.
  ShiftLeft, ShiftRight,  ///< The count is a U64; 64 or more shifts every bit out. To the right,
                          ///< an I64 is filled with its sign.
  Min, Max, Abs,          ///< Min and Max ignore a NaN operand.
  Sqrt, Log2,             ///< Of an F64. The GPU's Log2 may differ in its last two bits.
  WarpMin, WarpMax, WarpSum,  ///< Over the active lanes. Never of Bools, and never folded.
  Equal, NotEqual, Less, LessEqual,  ///< Give Bool, never from Bools. With a NaN only NotEqual holds.
  IsNan, IsInf,                      ///< F64 to Bool.
  Not,
  And, Or,  ///< Two or more Bools, left to right, stopping when the result is known.
  Select,   ///< A Bool, then the values for true and for false.
};
// clang-format on

struct Term {
  Op op = Op::Constant;
  Scalar type = Scalar::Bool;
  uint64_t bits = 0;
  Field field{};
  uint32_t index = 0;
  Element element{};
  std::vector<Term> operands;

  bool is_constant() const { return op == Op::Constant; }
  bool operator==(const Term&) const = default;
};

inline constexpr uint64_t kNoPhaseChoice = uint64_t{1} << 32;

/// The result of specialising an expression for one site.
struct SiteValue {
  enum class Kind {
    Null,    ///< The site lacks a field that it needs.
    Text,    ///< `text`.
    Number,  ///< `terms[0]`, of any Scalar.
    Choice,  ///< A string picked at run time: `choices[terms[0]]`.
    Phase,   ///< Like Choice, but index kNoPhaseChoice + N stands for phase path N.
    List,    ///< One term per element. Their types may differ.
  };
  Kind kind = Kind::Null;
  std::string text;
  std::vector<Term> terms;
  std::vector<std::string> choices;
  std::vector<std::string> names;  ///< Of a List's elements, if it is `registers`.
};

/// A readable form that identifies the term, for dumps and cache keys.
std::string to_string(const Term& term);

/// A value on the host: a key, the result of an aggregate or a bucket's bound. monostate is null.
using ScalarValue = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string>;

/// `value` as a constant term, if it is a number or a bool.
std::optional<Term> as_term(const ScalarValue& value);
/// The inverse of as_term().
ScalarValue value_of(const Term& constant);

/// Gives the bits of a term that only the GPU knows: a field, an operand, a variable, a call of
/// user code, or a warp's minimum, maximum or sum.
using LeafReader = std::function<uint64_t(const Term& leaf)>;

/// Computes `term` on the host, which defines what generated code must compute. The result is 0 or
/// 1, two's complement, or an IEEE double. And, Or and Select read only the leaves that they need.
/// `read` may be empty if the term has no leaves.
uint64_t evaluate(const Term& term, const LeafReader& read = {});

}  // namespace ptxprobe::probes
