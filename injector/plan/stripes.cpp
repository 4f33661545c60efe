// Plans the counters of a warp's passes. rewrite/stripe_writer.h has their code.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <set>
#include <utility>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;

// Of all the stripes of a kernel.
constexpr uint32_t kMaxStripeRegisters = 3;
constexpr uint32_t kMaxBitRegisters = 3;
constexpr uint32_t kStripesInBitRegister = 32;
constexpr uint32_t kWidestAccess = 16;  ///< In bytes, of those that have a usual case.

uint32_t stripes_for(size_t counters) { return (counters + Stripes::kLanes - 1) / Stripes::kLanes; }

UsualCase usual_case_of(const Action& action) {
  const AccessShape& access = action.access;
  if (action.reads(Field::Divergent))
    return action.is_two_way ? UsualCase::Uniform : UsualCase::None;
  if (access.is_generic || !std::has_single_bit(access.lane_bytes) ||
      std::max(access.lane_bytes, access.machine_bytes) > kWidestAccess)
    return UsualCase::None;
  if (action.reads(Field::BankConflicts)) return UsualCase::ConflictFree;
  const bool reads_sectors = action.reads(Field::Sectors) || action.reads(Field::SectorsNeeded);
  return reads_sectors && access.lanes == Stripes::kLanes ? UsualCase::Coalesced : UsualCase::None;
}

void assume_usual(Facts& facts, UsualCase usual, const AccessShape& access) {
  if (usual == UsualCase::Coalesced) {
    const auto sectors = probes::Fact::integer(Stripes::kLanes * access.lane_bytes / kSectorBytes);
    facts.assume(Field::Sectors, sectors);
    facts.assume(Field::SectorsNeeded, sectors);
  } else {
    facts.assume(usual == UsualCase::Uniform ? Field::Divergent : Field::BankConflicts,
                 probes::Fact::integer(0));
  }
}

/// Drafts with equal names share a counter. Empty for one that does not count in stripes.
std::string counter_name(const Plan& plan, const Draft& draft) {
  const Step& step = draft.step;
  if (!plan.has_redux || !step.action.can_wait || step.action.sampling != Sampling::AfterTrigger ||
      draft.counts_starts)
    return {};
  if (draft.pass_class) return *draft.pass_class;
  if (draft.usual == UsualCase::None) return {};
  return draft.sharing_class.value_or(fmt::format("site {} {}", step.probe, step.site.id));
}

}  // namespace

void find_usual_case(const KernelSites& sites, const probes::Probe& probe, Draft& draft) {
  const Action& action = draft.step.action;
  if (!draft.group || action.level != probes::Level::Warp || action.emits || !action.can_wait ||
      action.sampling != Sampling::AfterTrigger || !action.key.empty() ||
      sites.slice().module.sm() < 80)
    return;
  const UsualCase usual = usual_case_of(action);
  if (usual == UsualCase::None) return;
  Facts facts(sites, draft.step.site);
  assume_usual(facts, usual, action.access);
  if (!is_constant(probes::specialise_condition(probe.when, facts), true)) return;
  Action rest;
  std::vector<abi::Contribution> constants = make_group(probe, facts, rest).contributions;
  if (rest.updates.size() != 1) return;
  draft.usual = usual;
  draft.usual_group = std::make_unique<abi::Group>(*draft.group);
  draft.usual_group->contributions = std::move(constants);
}

StripePlanner::StripePlanner(const KernelSites& sites, const std::deque<Draft>& drafts, Plan& plan)
    : sites_(sites), plan_(plan) {
  std::map<uint32_t, std::set<std::string>> names;  // By probe.
  for (const Draft& draft : drafts) {
    if (std::string own = counter_name(plan, draft); !own.empty())
      names[draft.step.probe].insert(std::move(own));
  }
  std::map<std::set<std::string>, uint32_t> families;
  for (auto& [probe, own] : names) {
    const auto next = static_cast<uint32_t>(families.size());
    family_of_[probe] = families.try_emplace(std::move(own), next).first->second;
  }
  families_.resize(families.size());
  plan.stripes.resize(families.size());
}

bool StripePlanner::add(Draft& draft) {
  std::string name = counter_name(plan_, draft);
  if (name.empty()) return true;
  Step& step = draft.step;
  const uint32_t index = family_of_.at(step.probe);
  Family& family = families_[index];
  const auto [entry, is_new] = family.by_class.try_emplace(std::move(name), family.counters.size());
  if (is_new) {
    const ptxparse::LoopInfo& loops = sites_.view(step.site).loops;
    const uint32_t least_depth = loops.has_irreducible_flow() ? 1 : 0;
    family.counters.push_back(
        {plan_.steps.size(), std::max(loops.depth(step.site.block), least_depth)});
    step.pass = {.stripes = index, .usual = draft.usual};
  }
  plan_.stripes[index].cells[step.probe] = 0;
  std::vector<size_t>& groups = family.counters[entry->second].groups[step.probe];
  if (draft.usual != UsualCase::None) {
    add_group(plan_.table, groups, std::move(*draft.usual_group));
    return true;  // Its sharing class, if it has one, decides.
  }
  add_group(plan_.table, groups, std::move(draft.group.value()));
  step.action = {.trigger = std::move(step.action.trigger), .can_wait = true};
  return is_new;
}

void StripePlanner::finish() {
  for (uint32_t i = 0; i < families_.size(); ++i) lay_out(i);
}

void StripePlanner::lay_out(uint32_t index) {
  Stripes& stripes = plan_.stripes[index];
  std::vector<Counter>& counters = families_[index].counters;
  std::ranges::sort(counters, {}, [](const Counter& counter) {
    return std::pair(-int64_t{counter.loop_depth}, counter.step);
  });
  const auto once = std::ranges::find(counters, 0U, &Counter::loop_depth);
  const size_t in_loops = once - counters.begin();
  stripes.counters = counters.size();
  stripes.in_registers = std::min(stripes_for(in_loops), kMaxStripeRegisters - registers_);
  registers_ += stripes.in_registers;

  // The counters that are left for bits come next. For a single one, a flush would gain nothing.
  const size_t held = std::min<size_t>(stripes.in_registers * Stripes::kLanes, counters.size());
  const size_t first_once = std::max(in_loops, held);
  size_t in_bits = counters.size() > 1 ? counters.size() - first_once : 0;
  if (bit_registers_ == kMaxBitRegisters) in_bits = 0;
  stripes.in_bits = std::min(stripes_for(in_bits), kStripesInBitRegister);
  bit_registers_ += stripes.in_bits != 0 ? 1 : 0;
  const size_t first_in_memory = held + stripes.in_bits * Stripes::kLanes;
  in_bits = std::min(in_bits, first_in_memory - held);

  const auto index_of = [&](size_t i) {
    if (i < held) return i;
    if (i < first_once) return first_in_memory + (i - held);
    if (i < first_once + in_bits) return held + (i - first_once);
    return first_in_memory + (i - held - in_bits);
  };
  if (counters.size() > held + in_bits)
    stripes.counters = first_in_memory + (counters.size() - held - in_bits);
  for (auto& [probe, cell] : stripes.cells) {
    uint32_t& next = plan_.table.cells.integer_sums;
    cell = std::exchange(next, next + stripes.counters);
  }
  for (size_t i = 0; i < counters.size(); ++i) {
    const auto own = static_cast<uint32_t>(index_of(i));
    plan_.steps[counters[i].step].pass.value().index = own;
    for (const auto& [probe, groups] : counters[i].groups) {
      for (const size_t group : groups)
        plan_.table.groups[group].firings_cell = stripes.cells.at(probe) + own;
    }
  }
}

}  // namespace ptxprobe::injector
