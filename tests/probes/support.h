// A made-up site, and short ways to load specs.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "probes/spec.h"
#include "probes/specialise.h"
#include "probes/term.h"
#include "tests/probes/expr_text.h"

namespace ptxprobe::probes {

/// A site, and one thread's values there. What isn't set is absent.
class FakeSite : public SiteFacts {
 public:
  FakeSite& with(Field field, Fact fact) {
    facts_[field] = std::move(fact);
    return *this;
  }
  FakeSite& with_run_time(Field field, uint64_t bits) {
    bits_[field] = {bits};
    return with(field, Fact::run_time());
  }
  FakeSite& with_value(Element element, const std::vector<uint64_t>& elements) {
    bits_[Field::Value] = elements;
    return with(Field::Value, Fact::operand(element, elements.size(), elements.size() > 1));
  }
  /// A list of mixed types.
  FakeSite& with_list(Field field, std::vector<Element> elements, std::vector<uint64_t> bits) {
    bits_[field] = std::move(bits);
    return with(field,
                {.kind = Fact::Kind::Operand, .elements = std::move(elements), .is_list = true});
  }
  FakeSite& with_params(std::vector<Element> params) {
    params_ = std::move(params);
    return *this;
  }

  Fact field(Field field) const override {
    return facts_.contains(field) ? facts_.at(field) : Fact::absent();
  }
  std::optional<Element> param(const ParamRef& ref) const override {
    if (ref.index >= params_.size()) return std::nullopt;
    return ref.element.value_or(params_[ref.index]);
  }

  uint64_t run(const Term& term) const {
    return evaluate(term, [&](const Term& leaf) { return bits_.at(leaf.field).at(leaf.index); });
  }

 private:
  std::map<Field, Fact> facts_;
  std::map<Field, std::vector<uint64_t>> bits_;
  std::vector<Element> params_;
};

inline Spec load_file(const std::string& text, const Overrides& overrides = {}) {
  return load_specs({{"spec.yaml", text}}, overrides);
}

inline Probe load_inline(const std::string& text) {
  return load_specs({{"-e", text, true}}).probes.at(0);
}

/// `text` as a capture of a probe that has every field.
inline Expr expression(const std::string& text) {
  return load_inline("at: [load, branch]\ncapture:\n  x: |\n    " + text).captures.at(0).expr;
}

/// The rules of term.h, which a back end relies on.
inline bool is_well_typed(const Term& term) {
  const std::vector<Term>& operands = term.operands;
  const auto are = [&](std::vector<Scalar> types) {
    for (size_t i = 0; i < operands.size(); ++i) {
      if (i >= types.size() || operands[i].type != types[i] || !is_well_typed(operands[i]))
        return false;
    }
    return operands.size() == types.size();
  };
  const Scalar type = term.type;
  const bool is_bool = type == Scalar::Bool;
  const bool is_integer = type == Scalar::I64 || type == Scalar::U64;
  switch (term.op) {
    case Op::Constant: return are({}) && (!is_bool || term.bits <= 1);
    case Op::Field: return are({}) && type != Scalar::F64;
    case Op::Operand: return are({}) && type == Scalar::U64;
    case Op::Variable: return are({});
    case Op::Call: return std::ranges::all_of(operands, is_well_typed);
    case Op::BitWidth: return are({Scalar::U64}) && type == Scalar::U64;
    case Op::Decode: return are({Scalar::U64}) && type == decoded_type(term.element);
    case Op::Encode: return are({Scalar::F64}) && type == Scalar::U64;
    case Op::Convert: return are({operands.at(0).type}) && operands[0].type != type;
    case Op::WarpMin:
    case Op::WarpMax:
    case Op::WarpSum:
    case Op::Negate:
    case Op::Abs: return are({type}) && !is_bool;
    case Op::Add:
    case Op::Subtract:
    case Op::Multiply:
    case Op::Divide:
    case Op::Min:
    case Op::Max: return are({type, type}) && !is_bool;
    case Op::BitNot:
    case Op::Popcount: return are({type}) && is_integer;
    case Op::Remainder:
    case Op::BitAnd:
    case Op::BitOr:
    case Op::BitXor: return are({type, type}) && is_integer;
    case Op::ShiftLeft:
    case Op::ShiftRight: return are({type, Scalar::U64}) && is_integer;
    case Op::Equal:
    case Op::NotEqual:
    case Op::Less:
    case Op::LessEqual:
      return are({operands.at(0).type, operands.at(0).type}) && operands[0].type != Scalar::Bool &&
             is_bool;
    case Op::Sqrt:
    case Op::Log2: return are({Scalar::F64}) && type == Scalar::F64;
    case Op::IsNan:
    case Op::IsInf: return are({Scalar::F64}) && is_bool;
    case Op::Not: return are({Scalar::Bool}) && is_bool;
    case Op::And:
    case Op::Or:
      return are(std::vector(operands.size(), Scalar::Bool)) && operands.size() >= 2 && is_bool;
    case Op::Select: return are({Scalar::Bool, type, type});
  }
  return false;
}

}  // namespace ptxprobe::probes
