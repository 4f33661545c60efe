#include "injector/plan/counter_layout.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace ptxprobe::injector {
namespace {

// An accumulator takes two registers throughout the kernel. Colder counters go straight to memory.
constexpr size_t kMaxThreadAccumulators = 6;
constexpr size_t kMaxLaneAccumulators = 3;
constexpr uint32_t kLanes = 32;

/// The probe's cell in `counters`, which gets the next one if it has none.
uint32_t cell_of(std::vector<abi::ProbeCounter>& counters, uint32_t probe, uint32_t& next) {
  const auto found = std::ranges::find(counters, probe, &abi::ProbeCounter::probe);
  return found != counters.end() ? found->cell
                                 : counters.emplace_back(abi::ProbeCounter{probe, next++}).cell;
}

/// Sampled updates are rare, and cheaper behind a branch. Those that go with events must be sampled
/// with them.
bool fits_registers(const Action& action) {
  return action.key.empty() && action.sampling == Sampling::Last && !action.emits &&
         std::ranges::count(action.updates, CellKind::Histogram, &Update::kind) == 0;
}

/// Whether all lanes know what the whole warp adds, so that any of them can add it.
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

}  // namespace

std::optional<size_t> CounterLayout::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? std::nullopt : std::optional(found->second);
}

std::pair<size_t, bool> CounterLayout::attach_last_step(const std::string& name, double heat) {
  const auto [entry, is_new] = names_.try_emplace(name, counters_.size());
  if (is_new) counters_.emplace_back().targets.resize(plan_.steps.back().action.updates.size());
  counters_[entry->second].steps.push_back(plan_.steps.size() - 1);
  counters_[entry->second].heat += heat;
  return {entry->second, is_new};
}

void CounterLayout::add_group(abi::Group group, size_t counters) {
  counters_[counters].group = plan_.table.groups.size();
  plan_.table.groups.push_back(std::move(group));
  counters_of_group_.push_back(counters);
}

const Action& CounterLayout::action_of(const Counters& counters) const {
  return plan_.steps[counters.steps.front()].action;
}

uint32_t CounterLayout::probe_of(const Counters& counters) const {
  return plan_.steps[counters.steps.front()].probe;
}

// ---- Storage

void CounterLayout::choose_storage(Counters& counters) {
  const auto all_steps = [&](bool (*fit)(const Action&)) {
    return std::ranges::all_of(counters.steps,
                               [&](size_t step) { return fit(plan_.steps[step].action); });
  };
  if (counters.heat == 0 || !all_steps(fits_registers)) return;
  // Threads are the cheapest to update, even in a split warp, but the dearest to keep and flush.
  const bool prefers_threads = counters.heat > 1 && counters.targets.size() <= 2;
  if (prefers_threads && keep_in_threads(counters)) return;
  if (all_steps(fits_lanes) && keep_in_lanes(counters)) return;
  keep_in_threads(counters);
}

bool CounterLayout::keep_in_threads(Counters& counters) {
  std::vector<Accumulator>& all = plan_.accumulators;
  const size_t used = all.size() - std::ranges::count(all, Holders::OneLane, &Accumulator::holders);
  if (used + counters.targets.size() > kMaxThreadAccumulators) return false;
  const Action& action = action_of(counters);
  for (size_t i = 0; i < counters.targets.size(); ++i) {
    counters.targets[i].accumulator = all.size();
    all.push_back({action.updates[i].kind,
                   action.level == probes::Level::Warp ? Holders::FewLanes : Holders::AllLanes,
                   {{probe_of(counters), UINT32_MAX}}});
  }
  counters.storage = Storage::Threads;
  return true;
}

// A step's sums share one accumulator, and so do its extremes.
bool CounterLayout::keep_in_lanes(Counters& counters) {
  std::vector<Accumulator> all = plan_.accumulators;
  std::vector<Target> targets = counters.targets;
  const std::vector<Update>& updates = action_of(counters).updates;
  for (const CellKind kind : {CellKind::IntegerSum, CellKind::Max}) {
    const auto is_own = [&](const Update& update) { return merged_as(update.kind) == kind; };
    const auto needed = static_cast<uint32_t>(std::ranges::count_if(updates, is_own));
    if (needed == 0) continue;
    auto home = std::ranges::find_if(all, [&](const Accumulator& other) {
      return other.holders == Holders::OneLane && other.kind == kind &&
             lanes_used(other) + needed <= kLanes;
    });
    if (home == all.end()) home = all.insert(home, {kind, Holders::OneLane});
    for (size_t i = 0; i < updates.size(); ++i) {
      if (!is_own(updates[i])) continue;
      Target& target = targets[i];
      target.accumulator = home - all.begin();
      target.lane = lanes_used(*home);
      home->lanes[probe_of(counters)] |= 1U << target.lane;
    }
  }
  const size_t used = std::ranges::count(all, Holders::OneLane, &Accumulator::holders);
  if (used > kMaxLaneAccumulators) return false;
  plan_.accumulators = std::move(all);
  counters.targets = std::move(targets);
  counters.storage = Storage::Lanes;
  return true;
}

// ---- Numbers

void CounterLayout::number_probe_cells(uint32_t& next) {
  abi::SiteTable& table = plan_.table;
  for (Step& step : plan_.steps) {
    if (step.action.emits) step.event_cell = cell_of(table.event_counters, step.probe, next);
    if (step.action.key.empty()) continue;
    step.overflow_cell = cell_of(table.overflow_counters, step.probe, next);
  }
}

void CounterLayout::number_lane_cells(CellKind kind, uint32_t& next) {
  for (Accumulator& accumulator : plan_.accumulators) {
    if (accumulator.holders != Holders::OneLane || accumulator.kind != kind) continue;
    accumulator.cell = next;
    next += lanes_used(accumulator);
  }
}

void CounterLayout::number_shard_cells(CellKind kind, uint32_t& next) {
  for (Counters& counters : counters_) {
    const Action& action = action_of(counters);
    if (!action.key.empty() || counters.storage == Storage::Lanes) continue;
    for (size_t i = 0; i < action.updates.size(); ++i) {
      if (action.updates[i].kind != kind) continue;
      counters.targets[i].cell = next;
      next += action.updates[i].cells;
    }
  }
}

void CounterLayout::lay_out_tables() {
  abi::CellCounts& cells = plan_.table.cells;
  std::map<uint32_t, uint32_t> first_slots;  // By probe, so that one's overflow spares the others.
  for (Counters& counters : counters_) {
    const Action& action = action_of(counters);
    if (action.key.empty()) continue;
    uint32_t next = 0;
    for (size_t i = 0; i < action.updates.size(); ++i) {
      counters.targets[i].cell = next;
      next += action.updates[i].cells;
    }
    cells.slot_cells = std::max<uint32_t>(cells.slot_cells, 1 + action.key.size() + next);
    for (const size_t index : counters.steps) {
      Step& step = plan_.steps[index];
      const auto [entry, is_new] = first_slots.try_emplace(step.probe, cells.slots);
      if (is_new) cells.slots += action.slots;
      step.first_slot = entry->second;
      step.group = counters.group;
    }
  }
}

void CounterLayout::tell_steps(Counters& counters) {
  for (Target& target : counters.targets) {
    if (counters.storage == Storage::Memory) break;
    uint32_t& first = plan_.accumulators[target.accumulator].cell;
    if (counters.storage == Storage::Threads) first = target.cell;
    target.cell = first + target.lane;
  }
  for (const size_t index : counters.steps) {
    if (counters.storage != Storage::Memory) plan_.steps[index].action.storage = counters.storage;
    plan_.steps[index].targets = counters.targets;
  }
}

void CounterLayout::number_cells() {
  abi::CellCounts& cells = plan_.table.cells;
  uint32_t next = 0;
  number_lane_cells(CellKind::IntegerSum, next);
  number_probe_cells(next);
  for (const CellKind kind : {CellKind::Count, CellKind::IntegerSum, CellKind::Histogram}) {
    number_shard_cells(kind, next);
  }
  cells.integer_sums = next;
  number_shard_cells(CellKind::FloatSum, next);
  cells.float_sums = next - cells.total();
  number_lane_cells(CellKind::Max, next);
  number_shard_cells(CellKind::Min, next);
  number_shard_cells(CellKind::Max, next);
  cells.maxima = next - cells.total();
  lay_out_tables();
}

void CounterLayout::finish() {
  std::vector<size_t> by_heat(counters_.size());
  std::iota(by_heat.begin(), by_heat.end(), 0);
  std::ranges::sort(by_heat, {}, [&](size_t i) { return std::pair(-counters_[i].heat, i); });
  std::erase_if(by_heat,
                [&](size_t i) { return action_of(counters_[i]).storage == Storage::Blocks; });
  // For one update, an accumulator only adds a flush.
  if (by_heat.size() == 1 && counters_[by_heat.front()].heat <= 1) by_heat.clear();
  for (const size_t index : by_heat) choose_storage(counters_[index]);
  number_cells();
  for (Counters& counters : counters_) tell_steps(counters);

  for (size_t i = 0; i < plan_.table.groups.size(); ++i) {
    abi::Group& group = plan_.table.groups[i];
    const std::vector<Target>& own = counters_[counters_of_group_[i]].targets;
    group.firings_cell = own.front().cell;
    for (abi::Contribution& part : group.contributions) {
      if (part.cell >= 0) part.cell = static_cast<int32_t>(own[part.cell].cell);
    }
  }
  for (const auto& [probe, counters] : unclosed_) {
    plan_.table.unclosed_counters.push_back({probe, counters_[counters].targets.front().cell});
  }
}

}  // namespace ptxprobe::injector
