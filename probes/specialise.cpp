// Replaces fields by what a site knows of them, and applies operations to nulls, lists and strings.
#include "probes/specialise.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <stdexcept>
#include <vector>

#include "probes/glob.h"
#include "probes/placeholders.h"
#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

using build::Item;

// One string that a text may be. nullopt stands for `phase`. That and a placeholder() are known
// only at the launch.
using Choice = std::optional<std::string>;

// An intermediate result. Null has no items. Text has `choices`, and its one item indexes them.
struct Value {
  std::vector<Item> items;
  bool is_list = false;
  std::vector<Choice> choices;
  std::vector<std::string> names;
  bool is_path = false;

  bool is_null() const { return items.empty(); }
  bool is_text() const { return !choices.empty(); }
};

// Whether a test on a list gives one Bool, or one for each element, as any(), all() and `?:` need.
enum class Lists { AnyElement, EachElement };

Value number(Term term) {
  Value value;
  value.items.push_back({std::move(term)});
  return value;
}

Term integer(uint64_t bits) { return build::constant(Scalar::I64, bits); }

Value text(std::string string, Field field = {}) {
  Value value = number(integer(0));
  value.choices.emplace_back(std::move(string));
  value.is_path = is_path(field);
  return value;
}

Item operand_item(Term leaf) {
  const Element element = leaf.element;
  return {build::decode(element, std::move(leaf)), true};
}

std::vector<Term> terms_of(Value value) {
  std::vector<Term> terms;
  terms.reserve(value.items.size());
  for (Item& item : value.items) terms.push_back(std::move(item.term));
  return terms;
}

Scalar scalar_of(FieldType type) {
  if (type == FieldType::Bool) return Scalar::Bool;
  return type == FieldType::U64 ? Scalar::U64 : Scalar::I64;
}

bool fits_field(const FieldInfo& field, const Fact& fact) {
  const bool is_number = field.type != FieldType::Text && field.type != FieldType::Operand;
  switch (fact.kind) {
    case Fact::Kind::Absent: return true;
    case Fact::Kind::Integer: return is_number || fact.bits < field.choices.size();
    case Fact::Kind::Text: return field.type == FieldType::Text;
    case Fact::Kind::RunTime:
      if (field.is_static()) return field.field == Field::Size;
      return is_number || !field.choices.empty() || field.field == Field::Phase ||
             is_from_stack(field.field);
    case Fact::Kind::Operand: return field.type == FieldType::Operand;
  }
  return false;
}

// Applies `expr`'s operation to each element of lists. A single number is broadcast.
Value elementwise(const Expr& expr, std::vector<Value> operands) {
  Value result;
  size_t count = 1;
  for (const Value& operand : operands) {
    if (operand.is_null()) return {};
    if (!operand.is_list) continue;
    count = result.is_list ? std::min(count, operand.items.size()) : operand.items.size();
    result.is_list = true;
  }
  for (size_t i = 0; i < count; ++i) {
    std::vector<Item> arguments;
    for (Value& operand : operands) {
      Item& item = operand.items[operand.is_list ? i : 0];
      const bool last_use = operand.is_list || i + 1 == count;
      arguments.push_back(last_use ? std::move(item) : item);
    }
    result.items.push_back({build::apply_operation(expr, std::move(arguments))});
  }
  return result;
}

Term phase_number() { return {.op = Op::Field, .type = Scalar::I64, .field = Field::Phase}; }
Term is_in_a_phase() { return build::convert(phase_number(), Scalar::Bool); }

// A run-time test of a text. `accepts` gives the test for each string that it may be.
template <typename Predicate>
Term text_is(const Value& value, Predicate accepts) {
  std::vector<Term> tests;
  size_t certain = 0;
  for (size_t i = 0; i < value.choices.size(); ++i) {
    Term holds = accepts(value.choices[i]);
    if (holds == build::boolean(false)) continue;
    Term is_chosen = build::compare(Op::Equal, value.items[0].term, integer(i));
    certain += holds.is_constant() ? 1 : 0;
    tests.push_back(holds.is_constant() ? std::move(is_chosen)
                                        : build::all_of({std::move(is_chosen), std::move(holds)}));
  }
  if (certain == value.choices.size()) return build::boolean(true);
  return build::any_of(std::move(tests));
}

bool may_be_phase(const Value& value) { return std::ranges::count(value.choices, Choice()) != 0; }

bool is_launchs(const Choice& choice) { return !choice || is_placeholder(*choice); }

// Compares two texts of which at least one is the launch's. The host makes the test at each launch.
Term launch_matches(bool is_glob, const Choice& subject, const Choice& wanted,
                    const SiteFacts& facts) {
  if (!subject && !wanted) return is_in_a_phase();
  const bool is_reversed = !is_launchs(subject);
  const TextRelation glob = is_reversed ? TextRelation::IsMatchedBy : TextRelation::Matches;
  const std::string phase = placeholder(info(Field::Phase).name);
  const uint32_t test = facts.text_test((is_reversed ? wanted : subject).value_or(phase),
                                        is_glob ? glob : TextRelation::Equals,
                                        (is_reversed ? subject : wanted).value_or(phase));
  return build::convert({Op::Operand, Scalar::U64, 0, Field::Phase, test}, Scalar::Bool);
}

Term exists(const Choice& choice, const SiteFacts& facts) {
  if (!choice) return is_in_a_phase();
  return is_placeholder(*choice) ? launch_matches(true, choice, "*", facts) : build::boolean(true);
}

bool may_be_launchs(const Value& value) { return std::ranges::any_of(value.choices, is_launchs); }

// Whether the value is not null at run time.
Term exists(const Value& value, const SiteFacts& facts) {
  if (!may_be_launchs(value)) return build::boolean(!value.is_null());
  return text_is(value, [&](const Choice& choice) { return exists(choice, facts); });
}

// Compares two strings. If exactly one is a path, the other may omit its leading folders.
bool texts_match(bool is_glob, const std::string& subject, bool subject_is_path,
                 const std::string& wanted, bool wanted_is_path) {
  const auto fits = [&](const std::string& tail) {
    return is_glob ? glob_matches(wanted, tail) : tail == wanted;
  };
  if (subject_is_path == wanted_is_path) return fits(subject);
  if (subject_is_path) return some_tail_of(subject, fits);
  return is_glob ? fits(subject) : texts_match(false, wanted, true, subject, false);
}

// Lowers ==, !=, ~ or `in` on texts, none of which is null.
Term test_texts(ExprKind kind, const std::vector<Value>& operands, const SiteFacts& facts) {
  std::vector<Term> ways;
  for (size_t i = 1; i < operands.size(); ++i) {
    const Value& other = operands[i];
    for (size_t j = 0; j < other.choices.size(); ++j) {
      const auto accepts = [&](const Choice& choice) {
        const bool is_glob = kind == ExprKind::Glob;
        const Choice& wanted = other.choices[j];
        if (is_launchs(choice) || is_launchs(wanted))
          return launch_matches(is_glob, choice, wanted, facts);
        return build::boolean(
            texts_match(is_glob, *choice, operands[0].is_path, *wanted, other.is_path));
      };
      ways.push_back(build::all_of({build::compare(Op::Equal, other.items[0].term, integer(j)),
                                    text_is(operands[0], accepts)}));
    }
  }
  Term found = build::any_of(std::move(ways));
  if (kind != ExprKind::NotEqual) return found;
  Term differs = build::negation(std::move(found));
  if (std::ranges::none_of(operands, may_be_launchs)) return differs;
  return build::all_of(
      {exists(operands[0], facts), exists(operands[1], facts), std::move(differs)});
}

SiteValue site_text(Value value, const SiteFacts& facts) {
  Term index = value.items[0].term;
  if (index.is_constant() && value.choices[index.bits]) {
    return {.kind = SiteValue::Kind::Text, .text = *value.choices[index.bits]};
  }
  SiteValue result{.kind = may_be_phase(value) ? SiteValue::Kind::Phase : SiteValue::Kind::Choice};
  if (result.kind == SiteValue::Kind::Phase) {
    const auto is_phase = [](const Choice& choice) { return build::boolean(!choice); };
    index = build::select(text_is(value, is_phase),
                          build::binary(Op::Add, phase_number(), integer(kNoPhaseChoice)),
                          std::move(index));
  }
  if (may_be_launchs(value)) {  // An index past the choices is null.
    const auto is_null = [&](const Choice& choice) {
      return choice ? build::negation(exists(choice, facts)) : build::boolean(false);
    };
    index = build::select(text_is(value, is_null), integer(value.choices.size()), std::move(index));
  }
  result.terms = {std::move(index)};
  result.choices.reserve(value.choices.size());
  for (Choice& choice : value.choices) result.choices.push_back(std::move(choice).value_or(""));
  return result;
}

Value select_text(Term test, Value if_true, Value if_false) {
  Term later =
      build::binary(Op::Add, std::move(if_false.items[0].term), integer(if_true.choices.size()));
  Value result =
      number(build::select(std::move(test), std::move(if_true.items[0].term), std::move(later)));
  result.is_path = if_true.is_path || if_false.is_path;
  result.choices = std::move(if_true.choices);
  result.choices.insert(result.choices.end(), if_false.choices.begin(), if_false.choices.end());
  return result;
}

class Specialiser {
 public:
  explicit Specialiser(const SiteFacts& facts) : facts_(facts) {}

  Value value(const Expr& expr, Lists lists) const {
    switch (expr.kind) {
      case ExprKind::Number: return number(build::constant(expr.scalar, expr.bits));
      case ExprKind::Text: return text(expr.text, expr.field);
      case ExprKind::Field: return expr.field == Field::Location ? location() : field(expr);
      case ExprKind::Variable:
        return number({.op = Op::Variable, .type = expr.scalar, .index = expr.index});
      case ExprKind::Param: return param(expr.param);
      case ExprKind::Select: return select(expr, lists);
      default: break;
    }
    if (expr.kind == ExprKind::Call) {
      const Expr& argument = expr.operands[0];
      if (expr.function == Function::Has) return number(exists(value(argument, lists), facts_));
      if (expr.function == Function::Any || expr.function == Function::All) {
        const auto reduce = expr.function == Function::Any ? build::any_of : build::all_of;
        return number(reduce(terms_of(truth(argument, Lists::EachElement))));
      }
    }
    std::vector<Value> operands;
    operands.reserve(expr.operands.size());
    const bool is_logic =
        expr.kind == ExprKind::Not || expr.kind == ExprKind::And || expr.kind == ExprKind::Or;
    for (const Expr& operand : expr.operands) {
      operands.push_back(is_logic ? truth(operand, lists) : value(operand, lists));
    }
    return is_test(expr) ? test(expr, std::move(operands), lists)
                         : elementwise(expr, std::move(operands));
  }

  // `expr` as a condition. A null counts as false, so the result is never null.
  Value truth(const Expr& expr, Lists lists) const { return as_truth(value(expr, lists), lists); }

 private:
  static Value as_truth(Value value, Lists lists) {
    if (value.is_list && !value.is_null() && lists == Lists::EachElement) return value;
    return number(build::any_of(terms_of(std::move(value))));
  }

  Value test(const Expr& expr, std::vector<Value> operands, Lists lists) const {
    // A null member of a set equals nothing, but the other members still count.
    if (expr.kind == ExprKind::InSet && !operands[0].is_null()) {
      std::erase_if(operands, [](const Value& member) { return member.is_null(); });
    }
    if (std::ranges::any_of(operands, &Value::is_null)) return number(build::boolean(false));
    if (operands[0].is_text()) return number(test_texts(expr.kind, operands, facts_));
    return as_truth(elementwise(expr, std::move(operands)), lists);
  }

  Value select(const Expr& expr, Lists lists) const {
    std::vector<Value> operands(3);
    Value& if_true = operands[1] = value(expr.operands[1], lists);
    Value& if_false = operands[2] = value(expr.operands[2], lists);
    const bool is_text = if_true.is_text() || if_false.is_text();
    if (if_true.is_list || if_false.is_list) lists = Lists::EachElement;
    operands[0] = truth(expr.operands[0], is_text ? Lists::AnyElement : lists);

    Term& condition = operands[0].items[0].term;
    if (if_true.is_null() || if_false.is_null()) {
      // Nulls exist only at rewrite time, so only a static condition can avoid the null side.
      if (operands[0].is_list || !condition.is_constant()) return {};
      return std::move(condition.bits != 0 ? if_true : if_false);
    }
    if (is_text) return select_text(std::move(condition), std::move(if_true), std::move(if_false));
    return elementwise(expr, std::move(operands));
  }

  Value field(const Expr& expr) const {
    const FieldInfo& field = info(expr.field);
    Fact fact = expr.field == Field::Src   ? facts_.source(expr.index)
                : expr.field == Field::Reg ? facts_.named_register(expr.text)
                                           : facts_.field(expr.field);
    if (!fits_field(field, fact)) {
      throw std::logic_error("a site's fact doesn't fit the field " + std::string(field.name));
    }
    const Scalar type = scalar_of(field.type);
    Value result;
    switch (fact.kind) {
      case Fact::Kind::Absent: break;
      case Fact::Kind::Integer:
        if (field.type == FieldType::Text) return text(std::string(field.choices[fact.bits]));
        return number(build::convert(build::constant(Scalar::U64, fact.bits), type));
      case Fact::Kind::Text: return text(std::move(fact.string), field.field);
      case Fact::Kind::RunTime:
        if (field.field == Field::Phase) return {{{integer(0)}}, false, {Choice()}};
        if (is_from_stack(field.field)) return text(placeholder(field.name));
        result = number({.op = Op::Field, .type = type, .field = field.field});
        result.choices = std::vector<Choice>(field.choices.begin(), field.choices.end());
        break;
      case Fact::Kind::Operand:
        result.is_list = fact.is_list || fact.elements.size() > 1;
        result.names = std::move(fact.names);
        for (uint32_t i = 0; i < fact.elements.size(); ++i) {
          result.items.push_back(operand_item(
              {Op::Operand, Scalar::U64, fact.bits, field.field, i, fact.elements[i]}));
          result.items.back().is_integer = i < fact.is_integer.size() && fact.is_integer[i];
        }
        break;
    }
    return result;
  }

  Value location() const {
    const Fact line = facts_.field(Field::UserLine);
    if (line.kind != Fact::Kind::Absent) {
      return text(fmt::format("{}{}:{}", line.is_guess ? "near " : "",
                              base_name(facts_.field(Field::UserFile).string), line.bits));
    }
    const Fact pc = facts_.field(Field::Pc);
    if (pc.kind != Fact::Kind::Absent) return text(fmt::format("SASS:{:#x}", pc.bits));
    const Fact ptx_line = facts_.field(Field::PtxLine);
    if (ptx_line.kind == Fact::Kind::Absent) return {};
    return text("PTX:" + std::to_string(ptx_line.bits));
  }

  Value param(const ParamRef& ref) const {
    Value result;
    if (const std::optional<Element> element = facts_.param(ref)) {
      result.items.push_back(
          operand_item({Op::Operand, Scalar::U64, ref.offset.value_or(0), Field::Param, ref.index,
                        ref.element.value_or(*element)}));
    }
    return result;
  }

  const SiteFacts& facts_;
};

class NoSite : public SiteFacts {
 public:
  Fact field(Field /*field*/) const override { return Fact::absent(); }
  std::optional<Element> param(const ParamRef& /*ref*/) const override { return std::nullopt; }
};

/// Knows a launch's stack, and nothing else.
class StackOnly : public NoSite {
 public:
  explicit StackOnly(const std::function<std::string(Field)>& text_of) : text_of_(text_of) {}

  Fact field(Field field) const override {
    std::string text = text_of_(field);
    return text.empty() ? Fact::absent() : Fact::text(std::move(text));
  }

  /// Nothing if `expr` depends on more than that.
  std::optional<bool> decide(const Expr& expr) const {
    if (expr.kind == ExprKind::Not) {
      const std::optional<bool> inner = decide(expr.operands[0]);
      return inner ? std::optional(!*inner) : std::nullopt;
    }
    if (expr.kind == ExprKind::And || expr.kind == ExprKind::Or) {
      const bool decisive = expr.kind == ExprKind::Or;
      std::optional<bool> result = !decisive;
      for (const Expr& operand : expr.operands) {
        const std::optional<bool> own = decide(operand);
        if (own == decisive) return decisive;
        if (!own) result.reset();
      }
      return result;
    }
    if (!is_known(expr)) return std::nullopt;
    const Term holds = specialise_condition(expr, *this);
    return holds.is_constant() ? std::optional(holds.bits != 0) : std::nullopt;
  }

 private:
  static bool is_known(const Expr& expr) {
    if (expr.kind == ExprKind::Field) return is_from_stack(expr.field);
    return expr.kind != ExprKind::Param && expr.kind != ExprKind::Variable &&
           expr.kind != ExprKind::UserCall && std::ranges::all_of(expr.operands, is_known);
  }

  const std::function<std::string(Field)>& text_of_;
};

Expr literal(const ScalarValue& value, const Expr& column) {
  if (column.type == ExprType::Text) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      return {.kind = ExprKind::Text, .text = *text, .field = column.field};
    }
  } else if (const std::optional<Term> number = as_term(value)) {
    // Signed where it fits, so that the difference of two counts can be negative.
    const bool fits =
        number->type == Scalar::U64 && number->bits <= std::numeric_limits<int64_t>::max();
    return {.scalar = fits ? Scalar::I64 : number->type, .bits = number->bits};
  }
  return {.kind = ExprKind::Field};  // Null, since NoSite has no fields.
}

void substitute(Expr& expr, std::span<const ScalarValue> row) {
  if (expr.kind == ExprKind::Column) expr = literal(row[expr.index], expr);
  for (Expr& operand : expr.operands) substitute(operand, row);
}

}  // namespace

SiteValue specialise(const Expr& expr, const SiteFacts& facts) {
  Value value = Specialiser(facts).value(expr, Lists::AnyElement);
  if (value.is_null()) return {};
  if (value.is_text()) return site_text(std::move(value), facts);
  const SiteValue::Kind kind = value.is_list ? SiteValue::Kind::List : SiteValue::Kind::Number;
  std::vector<std::string> names = std::move(value.names);
  return {.kind = kind, .terms = terms_of(std::move(value)), .names = std::move(names)};
}

Term specialise_condition(const Expr& expr, const SiteFacts& facts) {
  return std::move(Specialiser(facts).truth(expr, Lists::AnyElement).items[0].term);
}

bool may_hold(const Expr& expr, const std::function<std::string(Field)>& text_of) {
  return StackOnly(text_of).decide(expr).value_or(true);
}

ScalarValue host_value(const Expr& expr, std::span<const ScalarValue> row) {
  Expr closed = expr;
  substitute(closed, row);
  const SiteValue value = specialise(closed, NoSite());
  if (value.kind == SiteValue::Kind::Text) return value.text;
  return value.kind == SiteValue::Kind::Number ? value_of(value.terms[0]) : ScalarValue();
}

}  // namespace ptxprobe::probes
