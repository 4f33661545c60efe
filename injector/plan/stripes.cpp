// Plans the counters of a warp's passes. rewrite/stripe_writer.h has their code.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "injector/plan/planning.h"
#include "probes/term_builder.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;

// Of all the stripes of a kernel.
constexpr uint32_t kMaxStripeRegisters = 3;
constexpr uint32_t kMaxBitRegisters = 3;
constexpr uint32_t kStripesInBitRegister = 32;
constexpr size_t kMaxUsualTests = 1024;  ///< Each is in line. The deepest loops come first.
/// So many counts of a probe in loops do better in Storage::Threads, which needs no branch for
/// absent lanes.
constexpr size_t kFewInLoops = 2;

uint32_t stripes_for(size_t counters) { return (counters + Stripes::kLanes - 1) / Stripes::kLanes; }

Passes passes_of(const Action& action) {
  const AccessShape& access = action.access;
  if (action.reads(Field::Divergent)) return action.is_two_way ? Passes::ByWay : Passes::All;
  if (access.is_generic || !std::has_single_bit(access.lane_bytes) ||
      std::max(access.lane_bytes, access.machine_bytes) > kWidestAccess)
    return Passes::All;
  if (action.reads(Field::BankConflicts)) return Passes::ConflictFree;
  const bool reads_sectors = action.reads(Field::Sectors) || action.reads(Field::SectorsNeeded);
  return reads_sectors && access.lanes == Stripes::kLanes ? Passes::Coalesced : Passes::All;
}

uint32_t counters_for(Passes passes) { return passes == Passes::ByWay ? 2 : 1; }

void assume_case(Facts& facts, Passes passes, uint32_t counter, const AccessShape& access) {
  if (passes == Passes::Coalesced) {
    const auto sectors = probes::Fact::integer(Stripes::kLanes * access.lane_bytes / kSectorBytes);
    facts.assume(Field::Sectors, sectors);
    facts.assume(Field::SectorsNeeded, sectors);
  } else {
    facts.assume(passes == Passes::ByWay ? Field::Divergent : Field::BankConflicts,
                 probes::Fact::integer(counter));
  }
}

bool may_have_cases(const Draft& draft) {
  const Action& action = draft.step.action;
  if (!draft.group || action.level != probes::Level::Warp || action.emits || !action.can_wait ||
      action.sampling != Sampling::AfterTrigger || !action.key.empty())
    return false;
  const Passes passes = passes_of(action);
  return is_usual_case(passes) || (passes == Passes::ByWay && draft.step.site.instruction->guard);
}

/// What each pass adds, if the probe then always fires and its values are constants.
std::optional<abi::Group> constant_group(const probes::Probe& probe, const Facts& facts,
                                         abi::Group group) {
  if (!is_constant(probes::specialise_condition(probe.when, facts), true)) return std::nullopt;
  Action rest;
  group.contributions = make_group(probe, facts, rest).contributions;
  if (rest.updates.size() != 1) return std::nullopt;
  return group;
}

void add_cases(const KernelSites& sites, const probes::Probe& probe, Draft& draft) {
  const Action& action = draft.step.action;
  const Passes passes = passes_of(action);
  std::vector<abi::Group> cases;
  for (uint32_t i = 0; i < counters_for(passes); ++i) {
    Facts facts(sites, draft.step.site);
    assume_case(facts, passes, i, action.access);
    std::optional<abi::Group> group = constant_group(probe, facts, draft.group.value());
    if (!group) return;
    cases.push_back(std::move(*group));
  }
  draft.passes = passes;
  draft.cases = std::move(cases);
}

/// Leaves only a count of passes where the branch never diverges, or all lanes have one address.
/// Returns whether it did.
bool reduce_to_count(const KernelSites& sites, const probes::Probe& probe, Draft& draft) {
  const CodeSite& site = draft.step.site;
  const Uniformity& uniformity = sites.uniformity(site.function);
  if (site.access ? !uniformity.has_one_address(site.origin) || site.access->matrix_rows != 0
                  : site.copy || !uniformity.runs_alike(site.origin))
    return false;
  Facts facts(sites, site);
  const auto assume = [&](Field field, uint64_t value) {
    if (draft.step.action.reads(field)) facts.assume(field, probes::Fact::integer(value));
  };
  assume(Field::Divergent, 0);
  assume(Field::BankConflicts, 0);
  assume(Field::Sectors, 1);
  assume(Field::SectorsNeeded, 1);
  std::optional<abi::Group> group = constant_group(probe, facts, draft.group.value());
  if (!group) return false;
  draft.group = std::move(group);
  draft.step.action.trigger = probes::build::boolean(true);
  draft.step.action.updates.resize(1);
  return true;
}

}  // namespace

void find_cases(const KernelSites& sites, const probes::Spec& spec, std::deque<Draft>& drafts) {
  std::multimap<uint32_t, Draft*, std::greater<>> by_depth;
  for (Draft& draft : drafts) {
    const CodeSite& site = draft.step.site;
    if (may_have_cases(draft) && !reduce_to_count(sites, spec.probes[draft.step.probe], draft))
      by_depth.emplace(sites.view(site).loops.depth(site.block), &draft);
  }
  size_t tests = 0;
  for (const auto& [depth, draft] : by_depth) {
    if (is_usual_case(passes_of(draft->step.action)) && ++tests > kMaxUsualTests) continue;
    add_cases(sites, spec.probes[draft->step.probe], *draft);
  }
}

StripePlanner::StripePlanner(const KernelSites& sites, const std::deque<Draft>& drafts, Plan& plan)
    : sites_(sites), plan_(plan) {
  std::map<uint32_t, std::set<std::string>> in_loops;  // By probe.
  for (const Draft& draft : drafts) {
    if (std::string own = name_of(draft); !own.empty() && is_counted_in_loop(draft))
      in_loops[draft.step.probe].insert(std::move(own));
  }
  for (const auto& [probe, own] : in_loops) {
    if (own.size() <= kFewInLoops) keep_loops_in_threads_.insert(probe);
  }

  std::map<uint32_t, std::set<std::string>> names;  // By probe.
  std::set<uint32_t> counts_starts;
  for (const Draft& draft : drafts) {
    std::string own = name_of(draft);
    if (own.empty()) continue;
    names[draft.step.probe].insert(std::move(own));
    if (draft.counts_starts) counts_starts.insert(draft.step.probe);
  }
  std::map<std::set<std::string>, uint32_t> families;
  for (auto& [probe, own] : names) {
    // Alone, the count of warps that start does better in Storage::Blocks, which needs no flush.
    if (own.size() == 1 && counts_starts.contains(probe)) continue;
    const auto next = static_cast<uint32_t>(families.size());
    family_of_[probe] = families.try_emplace(std::move(own), next).first->second;
  }
  families_.resize(families.size());
  plan.stripes.resize(families.size());
}

bool StripePlanner::is_counted_in_loop(const Draft& draft) const {
  const CodeSite& site = draft.step.site;
  return !is_usual_case(draft.passes) && !draft.step.action.has_all_lanes &&
         sites_.view(site).loops.depth(site.block) != 0;
}

std::string StripePlanner::name_of(const Draft& draft) const {
  const Step& step = draft.step;
  if (!plan_.has_redux || !step.action.can_wait || step.action.sampling != Sampling::AfterTrigger ||
      (keep_loops_in_threads_.contains(step.probe) && is_counted_in_loop(draft)))
    return {};
  if (draft.pass_class) return *draft.pass_class;
  if (draft.passes == Passes::All) return {};
  return draft.sharing_class.value_or(fmt::format("site {} {}", step.probe, step.site.id));
}

bool StripePlanner::add(Draft& draft) {
  std::string name = name_of(draft);
  if (name.empty() || !family_of_.contains(draft.step.probe)) return true;
  Step& step = draft.step;
  const uint32_t index = family_of_.at(step.probe);
  Family& family = families_[index];
  const auto [entry, is_new] = family.by_class.try_emplace(std::move(name), family.counters.size());
  if (is_new) {
    const ptxparse::LoopInfo& loops = sites_.view(step.site).loops;
    const uint32_t least_depth = loops.has_irreducible_flow() ? 1 : 0;
    family.counters.push_back(
        {plan_.steps.size(), std::max(loops.depth(step.site.block), least_depth)});
    step.pass = {.passes = draft.passes, .stripes = index};
  }
  family.probes.insert(step.probe);
  if (draft.passes == Passes::All) draft.cases.push_back(std::move(draft.group.value()));
  for (uint32_t i = 0; i < draft.cases.size(); ++i) {
    add_group(plan_.table, family.counters[entry->second].groups[{step.probe, i}],
              std::move(draft.cases[i]));
  }
  step.action.is_unusual = is_usual_case(draft.passes);
  if (step.action.is_unusual) return true;  // Its sharing class, if it has one, decides.
  step.action = {.trigger = probes::build::boolean(true), .can_wait = true};
  return is_new;
}

void StripePlanner::finish() {
  for (size_t i = 0; i < families_.size(); ++i) {
    number(plan_.stripes[i], families_[i].counters);
    give_cells(plan_.stripes[i], families_[i]);
  }
}

// Registers go to the deepest loops. Counters outside loops fill them up, and then take bits.
void StripePlanner::number(Stripes& stripes, std::vector<Counter>& counters) {
  std::ranges::sort(counters, {}, [](const Counter& counter) {
    return std::pair(-int64_t{counter.loop_depth}, counter.step);
  });
  uint32_t next = 0;
  std::vector<const Counter*> in_memory;
  const auto place = [&](const Counter& counter, uint32_t end) {
    PassCounter& pass = pass_of(counter);
    const uint32_t width = counters_for(pass.passes);
    const uint32_t first = next + (next % Stripes::kLanes + width > Stripes::kLanes ? 1 : 0);
    if (first + width > end) return in_memory.push_back(&counter);
    pass.index = first;
    next = first + width;
  };

  const auto once = std::ranges::find(counters, 0U, &Counter::loop_depth);
  for (const Counter& counter : std::span(counters.begin(), once))
    place(counter, (kMaxStripeRegisters - registers_) * Stripes::kLanes);
  stripes.in_registers = stripes_for(next);
  registers_ += stripes.in_registers;

  // For a single counter, a flush would gain nothing.
  const bool has_bits = counters.size() > 1 && bit_registers_ < kMaxBitRegisters;
  const uint32_t held = stripes.in_registers + (has_bits ? kStripesInBitRegister : 0);
  for (const Counter& counter : std::span(once, counters.end()))
    place(counter, held * Stripes::kLanes);
  stripes.in_bits = stripes_for(next) - stripes.in_registers;
  if (stripes.in_bits != 0) ++bit_registers_;

  if (!in_memory.empty()) next = stripes_for(next) * Stripes::kLanes;
  for (const Counter* counter : std::exchange(in_memory, {})) place(*counter, UINT32_MAX);
  stripes.counters = next;
}

void StripePlanner::give_cells(Stripes& stripes, const Family& family) {
  uint32_t& next = plan_.table.cells.integer_sums;
  const auto take = [&] { return std::exchange(next, next + stripes.counters); };
  std::map<uint32_t, size_t> pair_of;  // By probe.
  for (const uint32_t probe : family.probes) {
    if (stripes.pairs.empty() || stripes.pairs.back().second) {
      stripes.pairs.push_back({.first = {probe, take()}});
    } else {
      // The cells that nearly all warps add to come first: cell 0 begins a sector.
      Stripes::Pair& pair = stripes.pairs.back();
      pair.common_cell = std::exchange(pair.first.cell, take());
      pair.second = {probe, take()};
    }
    pair_of[probe] = stripes.pairs.size() - 1;
  }
  for (const Counter& counter : family.counters) {
    for (const auto& [owner, groups] : counter.groups) {
      const Stripes::Pair& pair = stripes.pairs[pair_of.at(owner.first)];
      const bool is_second = pair.second && pair.second->probe == owner.first;
      const uint32_t index = pass_of(counter).index + owner.second;
      for (const size_t number : groups) {
        abi::Group& group = plan_.table.groups[number];
        group.firings_cell = (is_second ? pair.second->cell : pair.first.cell) + index;
        if (pair.second) group.common_cell = static_cast<int32_t>(pair.common_cell + index);
      }
    }
  }
}

}  // namespace ptxprobe::injector
