#include "injector/plan/action.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <utility>

#include "probes/histogram.h"
#include "probes/term_builder.h"
#include "runtime/abi/reductions.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;
using probes::Op;
using probes::Scalar;
using probes::SiteValue;
using probes::Term;

std::string joined(const std::vector<Term>& terms) {
  std::string text;
  for (const Term& term : terms) text += ' ' + to_string(term);
  return text;
}

abi::WordType word_type(Scalar type, SiteValue::Kind kind) {
  static_assert(probes::kNoPhaseChoice == abi::kNoPhaseWord);
  if (kind == SiteValue::Kind::Phase) return abi::WordType::Phase;
  if (kind == SiteValue::Kind::Choice) return abi::WordType::Choice;
  switch (type) {
    case Scalar::Bool: return abi::WordType::Bool;
    case Scalar::I64: return abi::WordType::Signed;
    case Scalar::U64: return abi::WordType::Unsigned;
    default: return abi::WordType::Float;
  }
}

/// The value, if the site's static facts decide it.
std::optional<abi::Value> constant_of(const SiteValue& value) {
  if (value.kind == SiteValue::Kind::Null) return abi::Value{};
  if (value.kind == SiteValue::Kind::Text) return value.text;
  const Term& term = value.terms.front();
  if (value.kind == SiteValue::Kind::List || !term.is_constant()) return std::nullopt;
  if (value.kind == SiteValue::Kind::Choice) return value.choices.at(term.bits);
  switch (term.type) {
    case Scalar::Bool: return term.bits != 0;
    case Scalar::I64: return static_cast<int64_t>(term.bits);
    case Scalar::U64: return term.bits;
    default: return std::bit_cast<double>(term.bits);
  }
}

std::string value_text(const abi::Value& value) {
  const std::string text = std::visit(
      []<class T>(const T& held) -> std::string {
        if constexpr (!std::is_same_v<T, std::monostate>) return fmt::format("{}", held);
        return {};
      },
      value);
  return fmt::format("{}:{}:{}", value.index(), text.size(), text);
}

CellKind cell_kind(abi::Reduction reduction, Scalar type) {
  if (reduction == abi::Reduction::Min) return CellKind::Min;
  if (reduction == abi::Reduction::Max) return CellKind::Max;
  return type == Scalar::F64 ? CellKind::FloatSum : CellKind::IntegerSum;
}

void add_aggregate(const probes::Aggregate& aggregate, SiteValue value, abi::Contribution& part,
                   Action& action, bool folds_constant) {
  std::vector<Update>& updates = action.updates;
  if (part.reduction == abi::Reduction::Histogram) {
    for (Term& term : value.terms) term = probes::bucket_of(aggregate, std::move(term));
    part.count = probes::bucket_count(aggregate);
    part.cell = static_cast<int32_t>(updates.size());
    updates.push_back({CellKind::Histogram, std::move(value.terms), part.count});
    return;
  }
  Scalar type = value.terms.front().type;
  for (const Term& term : value.terms) type = probes::build::common_type(type, term.type);
  for (Term& term : value.terms) term = probes::build::convert(std::move(term), type);
  part.type = word_type(type, SiteValue::Kind::List);
  if (part.reduction == abi::Reduction::Average) part.count = value.terms.size();
  if (const auto constant = constant_of(value); constant && folds_constant) {
    part.constant = *constant;
    return;
  }
  part.cell = static_cast<int32_t>(updates.size());
  updates.push_back({cell_kind(part.reduction, type), std::move(value.terms)});
}

abi::Capture make_capture(SiteValue value, std::vector<Term>& words) {
  if (const auto constant = constant_of(value)) return {*constant};
  abi::Capture capture{.is_list = value.kind == SiteValue::Kind::List,
                       .choices = std::move(value.choices),
                       .names = std::move(value.names)};
  for (Term& term : value.terms) {
    capture.words.push_back(word_type(term.type, value.kind));
    words.push_back(std::move(term));
  }
  return capture;
}

/// Adds each element of `value` to the key, unless another aggregate has done so.
void add_to_key(uint32_t aggregate, abi::Reduction reduction, const SiteValue& value,
                std::map<std::string, int32_t>& known, abi::Group& group, Action& action) {
  std::vector<SiteValue> elements = {value};
  if (value.kind == SiteValue::Kind::Number || value.kind == SiteValue::Kind::List) {
    elements.clear();
    for (const Term& term : value.terms) {
      const bool is_rounded = reduction == abi::Reduction::Quantile;
      elements.push_back({.kind = SiteValue::Kind::Number,
                          .terms = {is_rounded ? probes::quantile_bucket(term) : term}});
    }
  }
  for (SiteValue& element : elements) {
    const auto next = static_cast<int32_t>(group.key.size());
    const int32_t index =
        element.kind == SiteValue::Kind::Number
            ? known.try_emplace(to_string(element.terms.front()), next).first->second
            : next;
    if (index == next) group.key.push_back(make_capture(std::move(element), action.key));
    group.contributions.push_back({.aggregate = aggregate, .reduction = reduction, .cell = index});
  }
}

}  // namespace

bool any_node(const Term& term, const std::function<bool(const Term&)>& holds) {
  return holds(term) || std::ranges::any_of(term.operands, [&](const Term& operand) {
           return any_node(operand, holds);
         });
}

bool Action::has(const std::function<bool(const Term&)>& holds) const {
  const auto in_term = [&](const Term& term) { return any_node(term, holds); };
  const auto in_update = [&](const Update& own) {
    return std::ranges::any_of(own.values, in_term);
  };
  return in_term(trigger) || std::ranges::any_of(stores, in_term, &Store::value) ||
         std::ranges::any_of(words, in_term) || std::ranges::any_of(key, in_term) ||
         std::ranges::any_of(updates, in_update);
}

bool Action::reads(Field field) const {
  return has([&](const Term& term) { return term.op == Op::Field && term.field == field; });
}

bool Action::calls_user_code() const {
  return has([](const Term& term) { return term.op == Op::Call; });
}

void choose_schedule(Action& action, bool is_in_kernel) {
  if (!action.stores.empty() || action.region_role != RegionRole::None ||
      action.calls_user_code()) {
    return;  // It has side effects.
  }
  action.is_gated = action.emits || action.sampling == Sampling::BeforeTrigger;
  // The other two use more registers. In a callee those become stack, at each level of a recursion.
  if (!is_in_kernel) return;
  action.can_wait = !action.has([](const Term& term) { return term.op == Op::Variable; });
  const bool is_selective = any_node(action.trigger, [](const Term& term) {
    if (term.op == Op::Field) return term.field != Field::Size && term.field != Field::Space;
    return term.op == Op::Operand || term.op == Op::Variable;
  });
  // The updates must not depend on which lanes run together: at `warp.exit`, only one fires.
  const bool can_update_later =
      action.ends_warp() || (action.ends_thread && action.level == probes::Level::Lane);
  action.writes_inline = action.emits && action.sampling == Sampling::AfterTrigger &&
                         !is_selective && action.limit == 0 &&
                         (action.updates.empty() || can_update_later) &&
                         action.words.size() <= kMaxInlineWords;
}

bool is_warp_uniform(const Term& term) {
  if (term.op == Op::Operand || term.op == Op::Variable || term.op == Op::Call) return false;
  if (term.op != Op::Field) return std::ranges::all_of(term.operands, is_warp_uniform);
  const bool is_of_block = term.field >= Field::CtaidX && term.field <= Field::NctaidZ;
  return is_of_block || probes::info(term.field).group == probes::FieldGroup::Launch ||
         term.field == Field::Warp || term.field == Field::Warpgroup || term.field == Field::Sm ||
         term.field == Field::Sectors || term.field == Field::SectorsNeeded ||
         term.field == Field::BankConflicts || term.field == Field::SameAddrLanes ||
         term.field == Field::Divergent || term.field == Field::ActiveLanes;
}

bool is_alike_in_whole_warp(const Term& term, const std::set<uint32_t>& variables) {
  if (term.op == Op::Variable) return variables.contains(term.index);
  if (term.op == Op::Field && (term.field == Field::Time || term.field == Field::Clock))
    return true;
  if (term.op == Op::Field || term.op == Op::Operand || term.op == Op::Call)
    return is_warp_uniform(term);
  return std::ranges::all_of(term.operands, [&](const Term& operand) {
    return is_alike_in_whole_warp(operand, variables);
  });
}

std::vector<uint32_t> cells_in_row(const Action& action) {
  std::vector<uint32_t> cells(action.updates.size() + 1);
  uint32_t& end = cells.back();
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::FloatSum, CellKind::Max}) {
    for (size_t i = 0; i < action.updates.size(); ++i) {
      const Update& update = action.updates[i];
      if (merged_as(update.kind) == kind) cells[i] = std::exchange(end, end + update.cells);
    }
  }
  return cells;
}

std::string to_string(const Action& action) {
  static constexpr std::array kSamplings = {"never sampled", "sampled before", "sampled after"};
  static constexpr std::array kKinds = {"count", "histogram", "sum", "float sum", "min", "max"};
  static constexpr std::array kStorages = {"warp atomics",           "lane atomics",
                                           "thread registers",       "lanes of a register",
                                           "one add for each block", "bits of a register"};
  std::string text = fmt::format("  when {}\n  by {}, {}", to_string(action.trigger),
                                 action.level == probes::Level::Warp ? "warp" : "lane",
                                 kSamplings.at(static_cast<size_t>(action.sampling)));
  const AccessShape& access = action.access;
  for (const auto& [is_set, word] : {std::pair{action.is_guarded, "guarded"},
                                     {action.ends_thread, "ends the thread"},
                                     {action.ends_warp(), "ends the warp"},
                                     {access.is_generic, "generic"},
                                     {access.is_plain_load, "load"},
                                     {access.is_copy, "copy"},
                                     {action.has_fast_paths, "fast paths"},
                                     {action.has_redux, "redux"},
                                     {action.has_all_lanes, "all lanes"},
                                     {action.is_converged, "converged"},
                                     {action.has_sharded_row, "sharded row"},
                                     {action.is_unusual, "unusual"},
                                     {action.is_two_way, "two-way"},
                                     {action.is_region_known, "region's state known"},
                                     {action.is_gated, "gated"},
                                     {action.updates_after_record(), "updates after its record"},
                                     {action.is_noted, "noted"}}) {
    if (is_set) text += fmt::format(", {}", word);
  }
  text += '\n';
  if (access.lane_bytes != 0) {
    text += fmt::format("  accesses {} bytes in {} lanes\n", access.lane_bytes, access.lanes);
  }
  if (!action.uniform_variables.empty())
    text += fmt::format("  uniform variables: {}\n", fmt::join(action.uniform_variables, " "));
  if (action.values_in_word != 0)
    text += fmt::format("  values: {} in a register\n", action.values_in_word);
  if (access.machine_bytes != 0)
    text += fmt::format("  assembled as {} bytes\n", access.machine_bytes);
  if (action.region_role != RegionRole::None) {
    text += fmt::format("  {} the region of variable {}\n",
                        action.region_role == RegionRole::Opens ? "opens" : "closes",
                        action.region_variable);
  }
  for (const Store& store : action.stores) {
    text += fmt::format("  set variable {} to {}\n", store.variable, to_string(store.value));
  }
  if (action.emits)
    text += fmt::format("  record, limit {}:{}\n", action.limit, joined(action.words));
  if (!action.key.empty())
    text += fmt::format("  key in {} slots:{}\n", action.slots, joined(action.key));
  for (const Update& update : action.updates) {
    text += fmt::format("  {}{} through {}\n", kKinds.at(static_cast<size_t>(update.kind)),
                        joined(update.values), kStorages.at(static_cast<size_t>(action.storage)));
  }
  return text;
}

std::vector<abi::Capture> make_captures(const std::vector<probes::NamedExpr>& expressions,
                                        const probes::SiteFacts& facts, std::vector<Term>& words) {
  std::vector<abi::Capture> captures;
  captures.reserve(expressions.size());
  for (const probes::NamedExpr& expression : expressions) {
    captures.push_back(make_capture(probes::specialise(expression.expr, facts), words));
  }
  return captures;
}

abi::Group make_group(const probes::Probe& probe, const probes::SiteFacts& facts, Action& action) {
  abi::Group group{.key = make_captures(probe.by, facts, action.key)};
  std::map<std::string, int32_t> values_in_key;
  action.updates = {{CellKind::Count}};
  group.contributions.reserve(probe.aggregates.size());
  const bool has_table = !action.key.empty() ||
                         std::ranges::any_of(probe.aggregates, &probes::Aggregate::keeps_values);
  for (uint32_t i = 0; i < probe.aggregates.size(); ++i) {
    const probes::Aggregate& aggregate = probe.aggregates[i];
    SiteValue value = probes::specialise(aggregate.expr, facts);
    if (value.kind == SiteValue::Kind::Null) continue;
    if (aggregate.keeps_values()) {
      add_to_key(i, abi::reduction_of(aggregate.kind), value, values_in_key, group, action);
      continue;
    }
    group.contributions.push_back({i, abi::reduction_of(aggregate.kind)});
    // Sites that fold different constants could not share a row of the table.
    const bool folds_constant = action.storage != Storage::LaneAtomics &&
                                (!has_table || aggregate.expr.kind == probes::ExprKind::Number);
    add_aggregate(aggregate, std::move(value), group.contributions.back(), action, folds_constant);
  }
  return group;
}

bool add_constants(abi::Group& group, const abi::Group& other) {
  const auto is_same = [](const abi::Capture& a, const abi::Capture& b) {
    // 0.0 and -0.0 are equal, and yet two keys.
    return a.words.empty() && b.words.empty() && a.constant == b.constant &&
           !std::holds_alternative<double>(a.constant);
  };
  // Larger ones could overflow here, where the host's totals would not.
  const auto small = [](const abi::Contribution& part) -> std::optional<uint64_t> {
    if (part.reduction != abi::Reduction::Sum || part.cell >= 0) return std::nullopt;
    if (const auto* flag = std::get_if<bool>(&part.constant)) return *flag ? 1 : 0;
    if (const auto* number = std::get_if<uint64_t>(&part.constant);
        number != nullptr && *number <= UINT32_MAX)
      return *number;
    if (const auto* number = std::get_if<int64_t>(&part.constant);
        number != nullptr && *number >= 0 && *number <= UINT32_MAX)
      return *number;
    return std::nullopt;
  };
  const auto can_add = [&](const abi::Contribution& a, const abi::Contribution& b) {
    return a.aggregate == b.aggregate && a.type == b.type && small(a) && small(b);
  };
  if (group.chain != other.chain || group.opcode != other.opcode ||
      !std::ranges::equal(group.key, other.key, is_same) ||
      !std::ranges::equal(group.contributions, other.contributions, can_add))
    return false;
  for (size_t i = 0; i < group.contributions.size(); ++i) {
    abi::Contribution& part = group.contributions[i];
    const uint64_t sum = small(part).value() + small(other.contributions[i]).value();
    part.constant = std::holds_alternative<int64_t>(part.constant)
                        ? abi::Value(static_cast<int64_t>(sum))
                        : abi::Value(sum);
  }
  return true;
}

std::string key_text(const abi::Group& group) {
  std::string text = fmt::format("{} {} {}", group.probe, group.chain, group.opcode);
  for (const abi::Capture& capture : group.key) {
    text += fmt::format(" {}{}", value_text(capture.constant), capture.is_list ? "[" : "(");
    for (const abi::WordType word : capture.words) text += std::to_string(static_cast<int>(word));
    for (const std::string& choice : capture.choices) text += '|' + value_text(choice);
  }
  for (const abi::Contribution& part : group.contributions) {
    text += fmt::format(" {}={},{},{},{}", part.aggregate, static_cast<int>(part.type), part.cell,
                        part.count, value_text(part.constant));
  }
  return text;
}

}  // namespace ptxprobe::injector
