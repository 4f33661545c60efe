// Finds a row with a run-time key that all warps of a launch update: see runtime/abi/row_shards.h.
#include <algorithm>
#include <set>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;
using probes::Op;
using probes::Term;

/// Whether the term has one value in all threads of a launch, given variables that do.
bool is_launch_uniform(const Term& term, const std::set<uint32_t>& variables) {
  switch (term.op) {
    case Op::Variable: return variables.contains(term.index);
    case Op::Operand: return term.field == Field::Param || term.field == Field::Phase;
    case Op::Field:
      return (term.field >= Field::NtidX && term.field <= Field::NctaidZ) ||
             probes::info(term.field).group == probes::FieldGroup::Launch;
    case Op::Call:
    case Op::WarpSum: return false;
    default:
      return std::ranges::all_of(term.operands, [&](const Term& operand) {
        return is_launch_uniform(operand, variables);
      });
  }
}

bool is_at_entry(const Step& step) { return step.site.point == probes::AttachPoint::KernelEntry; }

/// Those that are set only at the kernel's entry, and from terms that are alike in that way.
std::set<uint32_t> uniform_variables(const Plan& plan,
                                     bool (*is_alike)(const Term&, const std::set<uint32_t>&)) {
  std::set<uint32_t> uniform;
  std::set<uint32_t> others;
  for (const Step& step : plan.steps) {
    for (const Store& store : step.action.stores) {
      const bool is_uniform =
          is_at_entry(step) && is_alike(step.action.trigger, {}) && is_alike(store.value, {});
      (is_uniform ? uniform : others).insert(store.variable);
    }
  }
  for (const uint32_t variable : others) uniform.erase(variable);
  return uniform;
}

abi::ShardedRow row_of(const Step& step) {
  const Action& action = step.action;
  const auto cells_of = [&](CellKind kind) {
    uint32_t cells = 0;
    for (const Update& update : action.updates)
      cells += merged_as(update.kind) == kind ? update.cells : 0;
    return cells;
  };
  return {.first_slot = step.first_slot,
          .slots = action.slots,
          .key_words = static_cast<uint32_t>(action.key.size()),
          .integer_end = cells_of(CellKind::IntegerSum),
          .float_end = cells_of(CellKind::IntegerSum) + cells_of(CellKind::FloatSum),
          .end = cells_in_row(action).back(),
          .overflow_cell = step.overflow_cell};
}

}  // namespace

void choose_sharded_row(Plan& plan, const std::vector<CounterSet>& sets) {
  const std::set<uint32_t> variables = uniform_variables(plan, is_launch_uniform);
  const CounterSet* busiest = nullptr;
  for (const CounterSet& set : sets) {
    const Step& first = plan.steps[set.steps.front()];
    const auto has_the_key = [&](size_t index) {
      const Step& step = plan.steps[index];
      const auto is_uniform = [&](const Term& word) {
        // At the entry, a variable may have yet to be set.
        return is_launch_uniform(word, is_at_entry(step) ? std::set<uint32_t>() : variables);
      };
      return step.action.key == first.action.key &&
             std::ranges::all_of(step.action.key, is_uniform);
    };
    if (!first.action.key.empty() && row_of(first).words() <= abi::kRowShardWords &&
        std::ranges::all_of(set.steps, has_the_key) &&
        (busiest == nullptr || set.frequency > busiest->frequency))
      busiest = &set;
  }
  if (busiest == nullptr) return;
  plan.table.cells.sharded_row = row_of(plan.steps[busiest->steps.front()]);
  const std::set<uint32_t> alike_in_warp = uniform_variables(plan, is_alike_in_whole_warp);
  for (const size_t index : busiest->steps) {
    plan.steps[index].action.has_sharded_row = true;
    plan.steps[index].action.uniform_variables = alike_in_warp;
  }
}

}  // namespace ptxprobe::injector
