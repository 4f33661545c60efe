// Decides which counters are kept in registers, and numbers the cells.
#include <algorithm>
#include <bit>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

// An accumulator takes two registers throughout the kernel. Colder counters go straight to memory.
constexpr size_t kMaxThreadAccumulators = 6;
constexpr size_t kMaxLaneAccumulators = 3;
constexpr size_t kMaxUnusualAccumulators = 2;   // In lanes, for steps whose usual case has stripes.
constexpr size_t kMaxBitFieldAccumulators = 4;  // These take one register each.
constexpr uint32_t kLanes = 32;
constexpr uint32_t kRegisterBits = 32;
// A flush gives each count a lane. The narrowest bit field holds a warp's 32.
static_assert(kMaxBitFieldAccumulators * (kRegisterBits / std::bit_width(kLanes)) +
                  kMaxThreadAccumulators <=
              kLanes);

/// Not for sampled updates, which are rare and cheaper behind a branch, nor for those that go with
/// an event, which must be sampled together with it.
bool fits_registers(const Action& action) {
  return action.key.empty() && action.sampling == Sampling::AfterTrigger && !action.emits &&
         std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) == 0;
}

/// Whether each update's total for the warp is uniform, so that any one lane can add it.
bool fits_lanes(const Action& action) {
  return action.updates.size() <= kLanes &&
         std::ranges::all_of(action.updates, [&](const Update& update) {
           return update.kind == CellKind::Count ||
                  (update.kind != CellKind::FloatSum && action.level == probes::Level::Warp &&
                   std::ranges::all_of(update.values, is_warp_uniform));
         });
}

uint32_t lanes_used(const Accumulator& accumulator) {
  uint32_t count = 0;
  for (const auto& [probe, lanes] : accumulator.lanes) count += std::popcount(lanes);
  return count;
}

bool keep_in_threads(std::vector<Accumulator>& all, Step& step) {
  const size_t used = std::ranges::count(all, LaneUse::AllLanes, &Accumulator::lane_use) +
                      std::ranges::count(all, LaneUse::FewLanes, &Accumulator::lane_use);
  if (used + step.targets.size() > kMaxThreadAccumulators) return false;
  for (size_t i = 0; i < step.targets.size(); ++i) {
    step.targets[i].accumulator = all.size();
    all.push_back({step.action.updates[i].kind,
                   step.action.level == probes::Level::Warp ? LaneUse::FewLanes : LaneUse::AllLanes,
                   {{step.probe, UINT32_MAX}}});
  }
  step.action.storage = Storage::Threads;
  return true;
}

/// A step's sums share one accumulator, and so do its minima and maxima.
bool keep_in_lanes(std::vector<Accumulator>& accumulators, Step& step, size_t most) {
  std::vector<Accumulator> all = accumulators;
  std::vector<CellRef> targets = step.targets;
  const std::vector<Update>& updates = step.action.updates;
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    const auto has_kind = [&](const Update& update) { return merged_as(update.kind) == kind; };
    const auto needed = static_cast<uint32_t>(std::ranges::count_if(updates, has_kind));
    if (needed == 0) continue;
    auto found = std::ranges::find_if(all, [&](const Accumulator& other) {
      return other.lane_use == LaneUse::OneLane && other.kind == kind &&
             lanes_used(other) + needed <= kLanes;
    });
    if (found == all.end()) found = all.insert(found, {kind, LaneUse::OneLane});
    for (size_t i = 0; i < updates.size(); ++i) {
      if (!has_kind(updates[i])) continue;
      targets[i].accumulator = found - all.begin();
      targets[i].lane = lanes_used(*found);
      found->lanes[step.probe] |= 1U << targets[i].lane;
    }
  }
  const size_t used = std::ranges::count(all, LaneUse::OneLane, &Accumulator::lane_use);
  if (used > most) return false;
  accumulators = std::move(all);
  step.targets = std::move(targets);
  step.action.storage = Storage::Lanes;
  return true;
}

/// Works on the first step of each set, and copies the result to the others at the end.
class CounterLayout {
 public:
  CounterLayout(Plan& plan, const probes::Spec& spec, const std::vector<CounterSet>& sets)
      : plan_(plan), spec_(spec), sets_(sets) {}

  void run() {
    std::vector<const CounterSet*> candidates;
    for (const CounterSet& set : sets_) {
      first_of(set).targets.resize(first_of(set).action.updates.size());
      if (first_of(set).action.storage == Storage::WarpAtomics) candidates.push_back(&set);
    }
    std::ranges::sort(candidates, {},
                      [](const auto* set) { return std::pair(-set->frequency, set); });
    // For a single counter outside any loop, an accumulator would only add a flush.
    if (candidates.size() == 1 && candidates.front()->frequency <= 1) candidates.clear();
    if (plan_.has_redux) keep_in_bit_fields(candidates);
    for (const CounterSet* set : candidates) choose_storage(*set);
    number_cells();
    count_rows_of_a_key();
    for (const CounterSet& set : sets_) {
      if (!first_of(set).action.key.empty()) lay_out_table(set);
      publish(set);
    }
  }

 private:
  Step& first_of(const CounterSet& set) { return plan_.steps[set.steps.front()]; }

  bool all_steps(const CounterSet& set, bool (*fit)(const Action&)) const {
    return std::ranges::all_of(set.steps, [&](size_t i) { return fit(plan_.steps[i].action); });
  }

  /// All of the bounded counts, or none: more of them take fewer registers in lanes.
  void keep_in_bit_fields(const std::vector<const CounterSet*>& candidates) {
    std::vector<Accumulator> all;
    std::vector<std::pair<Step*, CellRef>> places;
    for (const CounterSet* set : candidates) {
      Step& step = first_of(*set);
      if (set->may_repeat || set->frequency == 0 || step.targets.size() != 1 ||
          step.action.updates[0].kind != CellKind::Count || !all_steps(*set, fits_registers)) {
        continue;
      }
      const auto bits = static_cast<uint32_t>(std::bit_width(kLanes * set->steps.size()));
      auto found = std::ranges::find_if(all, [&](const Accumulator& other) {
        return other.lanes.contains(step.probe) &&
               (other.fields + 1) * std::max(other.field_bits, bits) <= kRegisterBits;
      });
      if (found == all.end())
        found =
            all.insert(found, {CellKind::Count, LaneUse::BitFields, {{step.probe, UINT32_MAX}}});
      found->field_bits = std::max(found->field_bits, bits);
      places.push_back(
          {&step,
           {.accumulator = static_cast<uint32_t>(found - all.begin()), .lane = found->fields++}});
    }
    if (all.size() > kMaxBitFieldAccumulators) return;
    plan_.accumulators = std::move(all);
    for (const auto& [step, place] : places) {
      step->targets[0] = place;
      step->action.storage = Storage::BitField;
    }
  }

  void choose_storage(const CounterSet& set) {
    Step& step = first_of(set);
    if (step.action.storage == Storage::BitField) return;
    if (set.frequency == 0 || !all_steps(set, fits_registers)) return;
    // Storage::Threads is the cheapest to update, but takes the most registers and flushing.
    const bool prefers_threads = set.frequency > 1 && step.targets.size() <= 2 && !step.pass;
    if (prefers_threads && keep_in_threads(plan_.accumulators, step)) return;
    if (all_steps(set, fits_lanes) &&
        keep_in_lanes(plan_.accumulators, step,
                      step.pass ? kMaxUnusualAccumulators : kMaxLaneAccumulators))
      return;
    if (!step.pass) keep_in_threads(plan_.accumulators, step);
  }

  /// A shard, one copy of the cells, has integer sums first, then float sums, then maxima.
  void number_cells() {
    abi::SiteTable& table = plan_.table;
    number_lane_cells(CellKind::IntegerSum);
    for (Accumulator& accumulator : plan_.accumulators) {
      if (accumulator.lane_use == LaneUse::BitFields)
        accumulator.cell = std::exchange(next_cell_, next_cell_ + accumulator.fields);
    }
    for (Step& step : plan_.steps) {
      if (step.action.emits) step.event_cell = cell_of(table.event_counters, step.probe);
      if (!step.action.key.empty())
        step.overflow_cell = cell_of(table.overflow_counters, step.probe);
    }
    number_shard_cells({CellKind::Count, CellKind::IntegerSum, CellKind::Histogram});
    table.cells.integer_sums = next_cell_;
    number_shard_cells({CellKind::FloatSum});
    table.cells.float_sums = next_cell_ - table.cells.total();
    number_lane_cells(CellKind::Max);
    number_shard_cells({CellKind::Min, CellKind::Max});
    table.cells.maxima = next_cell_ - table.cells.total();
  }

  /// The probe's cell in `counters`; allocated on first use.
  uint32_t cell_of(std::vector<abi::ProbeCounter>& counters, uint32_t probe) {
    const auto found = std::ranges::find(counters, probe, &abi::ProbeCounter::probe);
    if (found != counters.end()) return found->cell;
    return counters.emplace_back(abi::ProbeCounter{probe, next_cell_++}).cell;
  }

  void number_lane_cells(CellKind kind) {
    for (Accumulator& accumulator : plan_.accumulators) {
      if (accumulator.lane_use != LaneUse::OneLane || accumulator.kind != kind) continue;
      accumulator.cell = std::exchange(next_cell_, next_cell_ + lanes_used(accumulator));
    }
  }

  void number_shard_cells(std::initializer_list<CellKind> kinds) {
    for (const CellKind kind : kinds) {
      for (const CounterSet& set : sets_) {
        Step& step = first_of(set);
        const Storage storage = step.action.storage;
        if (!step.action.key.empty() || storage == Storage::Lanes || storage == Storage::BitField)
          continue;
        for (size_t i = 0; i < step.targets.size(); ++i) {
          if (step.action.updates[i].kind != kind) continue;
          step.targets[i].cell =
              std::exchange(next_cell_, next_cell_ + step.action.updates[i].cells);
        }
      }
    }
  }

  /// Sets keep rows of their own even where their keys are equal, as those of sites do whose values
  /// differ in type.
  void count_rows_of_a_key() {
    std::map<std::string, uint32_t> sets_by_constants;
    for (const CounterSet& set : sets_) {
      if (first_of(set).action.key.empty()) continue;
      const abi::Group& group = plan_.table.groups[set.groups.back()];
      abi::Group constants{.probe = group.probe};
      for (const abi::Capture& part : group.key) constants.key.push_back({part.constant});
      uint32_t& most = rows_of_a_key_[group.probe];
      most = std::max(most, ++sets_by_constants[key_text(constants)]);
    }
  }

  /// For a set with a run-time key, whose cells are in the rows of a hash table.
  void lay_out_table(const CounterSet& set) {
    abi::CellCounts& cells = plan_.table.cells;
    Step& first = first_of(set);
    const std::vector<uint32_t> in_row = cells_in_row(first.action);
    for (size_t i = 0; i < first.targets.size(); ++i) first.targets[i].cell = in_row[i];
    cells.slot_cells =
        std::max<uint32_t>(cells.slot_cells, 1 + first.action.key.size() + in_row.back());
    const auto [entry, is_new] = first_slots_.try_emplace(first.probe, cells.slots);
    const auto slots = static_cast<uint32_t>(
        std::min<uint64_t>(uint64_t{slots_for(spec_.probes[first.probe].max_keys)} *
                               std::bit_ceil(rows_of_a_key_[first.probe]),
                           slots_for(probes::kMostMaxKeys)));
    if (is_new) cells.slots += slots;
    for (const size_t index : set.steps) {
      plan_.steps[index].action.slots = slots;
      plan_.steps[index].first_slot = entry->second;
      plan_.steps[index].group = set.groups.back();
    }
  }

  /// Writes the set's cells into its accumulators, its other steps and its groups.
  void publish(const CounterSet& set) {
    Step& first = first_of(set);
    for (CellRef& target : first.targets) {
      if (!uses_accumulators(first.action.storage)) break;
      uint32_t& base = plan_.accumulators[target.accumulator].cell;
      if (first.action.storage == Storage::Threads) base = target.cell;
      target.cell = base + target.lane;
    }
    for (const size_t index : set.steps) {
      plan_.steps[index].action.storage = first.action.storage;
      plan_.steps[index].targets = first.targets;
    }
    for (const size_t index : set.groups) {
      abi::Group& group = plan_.table.groups[index];
      group.firings_cell = first.targets.front().cell;
      for (abi::Contribution& part : group.contributions) {
        if (part.cell >= 0 && !is_in_key(part.reduction))
          part.cell = static_cast<int32_t>(first.targets[part.cell].cell);
      }
    }
  }

  Plan& plan_;
  const probes::Spec& spec_;
  const std::vector<CounterSet>& sets_;
  uint32_t next_cell_ = plan_.table.cells.integer_sums;  ///< The stripes come first.
  /// Each probe has a table of its own, so that one's overflow spares the others.
  std::map<uint32_t, uint32_t> first_slots_;
  std::map<uint32_t, uint32_t> rows_of_a_key_;  ///< By probe: the most that one key can take.
};

}  // namespace

void lay_out_counters(Plan& plan, const probes::Spec& spec, const std::vector<CounterSet>& sets) {
  CounterLayout(plan, spec, sets).run();
}

}  // namespace ptxprobe::injector
