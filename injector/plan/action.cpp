#include "injector/plan/action.h"

#include <fmt/core.h>

#include <algorithm>

namespace ptxprobe::injector {
namespace {

using probes::Field;
using probes::Op;
using probes::Term;

bool any_node(const Term& term, const std::function<bool(const Term&)>& holds) {
  return holds(term) || std::ranges::any_of(term.operands, [&](const Term& operand) {
           return any_node(operand, holds);
         });
}

/// Other than its results.
bool has_effects(const Action& action) {
  return !action.stores.empty() || action.region_role != RegionRole::None ||
         action.has([](const Term& term) { return term.op == Op::Call; });
}

}  // namespace

CellKind merged_as(CellKind kind) {
  if (kind == CellKind::Min || kind == CellKind::Max) return CellKind::Max;
  return kind == CellKind::FloatSum ? kind : CellKind::IntegerSum;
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

bool Action::can_wait() const {
  return !has_effects(*this) && !has([](const Term& term) { return term.op == Op::Variable; });
}

bool Action::is_gated() const {
  return !is_naive && (emits || sampling == Sampling::First) && !has_effects(*this);
}

bool Action::is_dense() const {
  const bool is_selective = any_node(trigger, [](const Term& term) {
    if (term.op == Op::Field) return term.field != Field::Size && term.field != Field::Space;
    return term.op == Op::Operand || term.op == Op::Variable;
  });
  return is_gated() && sampling == Sampling::Last && !is_selective && limit == 0 &&
         updates.empty() && words.size() <= kMaxDenseWords;
}

bool is_warp_uniform(const Term& term) {
  if (term.op == Op::Operand || term.op == Op::Variable || term.op == Op::Call) return false;
  if (term.op != Op::Field) return std::ranges::all_of(term.operands, is_warp_uniform);
  return term.field == Field::Sectors || term.field == Field::SectorsNeeded ||
         term.field == Field::BankConflicts || term.field == Field::SameAddrLanes ||
         term.field == Field::Divergent || term.field == Field::ActiveLanes;
}

std::string to_string(const Action& action) {
  const AccessShape& access = action.access;
  std::string text = fmt::format(
      "when {} level={} sample={} guarded={} access={},{},{},{},{},{} region={},{} emits={} "
      "limit={} "
      "storage={} slots={} naive={} two_way={} region_known={} ends={}",
      probes::to_string(action.trigger), static_cast<int>(action.level),
      static_cast<int>(action.sampling), action.is_guarded, access.is_generic, access.lane_bytes,
      access.lanes, access.is_plain_load, access.is_copy, access.machine_bytes,
      static_cast<int>(action.region_role), action.region_variable, action.emits, action.limit,
      static_cast<int>(action.storage), action.slots, action.is_naive, action.is_two_way,
      action.is_region_known, action.ends_thread);
  for (const Store& store : action.stores) {
    text += fmt::format("\nset {} {}", store.variable, probes::to_string(store.value));
  }
  for (const probes::Term& word : action.words) text += "\nword " + probes::to_string(word);
  for (const probes::Term& word : action.key) text += "\nkey " + probes::to_string(word);
  for (const Update& update : action.updates) {
    text += fmt::format("\nupdate {}", static_cast<int>(update.kind));
    for (const probes::Term& value : update.values) text += ' ' + probes::to_string(value);
  }
  return text;
}

}  // namespace ptxprobe::injector
