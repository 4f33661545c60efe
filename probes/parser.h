// The front end for expressions: lexer, parser, name resolution and type checker.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/expr.h"

namespace ptxprobe::probes {

/// An error at `position` in an expression's own text. The spec reader makes it a SpecError.
struct ExprError : std::runtime_error {
  ExprError(size_t at, const std::string& message, std::string fix = {})
      : std::runtime_error(message), position(at), hint(std::move(fix)) {}
  size_t position;
  std::string hint;
};

struct Token {
  enum class Kind { End, Literal, Name, Symbol };
  Kind kind = Kind::End;
  std::string_view text;  ///< As written. A name includes its dots: "tid.x".
  size_t position = 0;
  Expr literal;  ///< A Number or Text.
};

/// The tokens of `text`, which they point into, and then one End. Throws ExprError.
std::vector<Token> tokenise(std::string_view text);

/// The value of `text` if it is one number, with an optional sign, or true or false.
std::optional<Expr> parse_number(std::string_view text);

/// Whether `text` is letters, digits and underscores, with no digit first.
bool is_identifier(std::string_view text);

struct UserSignature {
  uint32_t index = 0;  ///< In Spec::functions.
  Scalar result = Scalar::Bool;
  std::vector<Scalar> parameters;
};

/// Totals over all the specs of a run, of two things that take little text but much memory.
struct SpecUsage {
  size_t param_bytes = 0;  ///< Each use of a text param is a copy of it.
  size_t regexes = 0;
};

/// The names that a spec adds to the catalogue's.
struct Scope {
  template <typename Meaning>
  using ByName = std::map<std::string, Meaning, std::less<>>;

  ByName<Expr> values;  ///< Params, and either vars or a report's columns.
  ByName<const VariableType*> variables;
  ByName<UserSignature> functions;
  ByName<ExprError> unusable;  ///< Names that exist but can't be used here, and why.
  bool has_code = false;
  bool is_report = false;  ///< A report sees the table's columns, and no fields.
  SpecUsage* usage =
      nullptr;  ///< Null only without `values`. It outlives the scope and its copies.
};

/// Resolves a name that is not a call. Throws ExprError.
Expr resolve_name(const Scope& scope, const Token& name);
/// Converts `value` to `type`. Errors name `receiver`, the function or var that takes the value.
Expr converted(Expr value, Scalar type, std::string_view receiver);

/// Whether the language itself gives `name(...)` a meaning in expressions.
bool is_built_in_call(std::string_view name);

/// Throws ExprError.
Expr parse_expression(std::string_view text, const Scope& scope);

struct AggregateCall {
  AggregateKind kind = AggregateKind::Count;
  std::vector<Expr> arguments;  ///< As many as the aggregator takes.
};

/// Parses "count()", "sum(EXPRESSION)" and the like. Throws ExprError.
AggregateCall parse_aggregate(std::string_view text, const Scope& scope);

/// The most terms that the expressions of one probe may grow to at a site.
inline constexpr size_t kMaxTerms = 200'000;

struct Checked {
  ExprType type = ExprType::Bool;
  size_t terms = 1;  ///< An upper estimate of its size in terms at a site.
};

/// Type-checks `expr` for a probe attached at `points`. It finds every type error before any site
/// is known, so that specialise() cannot fail. Throws ExprError.
Checked check(const Expr& expr, AttachSet points);

/// The error for `registers` anywhere but as a whole capture.
ExprError misplaced_registers(const Expr& registers);

/// The first part of `expr` that is known only at run time, or null.
const Expr* find_run_time_part(const Expr& expr);

/// Whether `expr` is the same at every site and in every thread.
bool is_constant(const Expr& expr);

}  // namespace ptxprobe::probes
