#include "injector/plan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <set>

#include "injector/plan/columns.h"
#include "injector/plan/counter_layout.h"
#include "injector/plan/gaps.h"
#include "injector/plan/regions.h"
#include "injector/plan/sharing.h"
#include "injector/plan/site_facts.h"
#include "injector/refusal.h"
#include "probes/term_builder.h"

namespace ptxprobe::injector {
namespace {

using probes::AttachPoint;
using probes::Probe;
using probes::Term;

static_assert(probes::kMaxProbes <= abi::kMaxProbes);

constexpr double kAssumedTrips = 8;
/// So many counters fit the lanes of accumulators.
constexpr size_t kFewClasses = 16;
/// A slot's tag has a bit for each.
constexpr size_t kMaxKeyWords = 32;

AccessShape shape_of(const Site& site) {
  if (site.copy) return {.lane_bytes = site.copy->lane_bytes, .is_copy = true};
  if (!site.access) return {};
  const bool is_generic = site.space == ptxparse::Space::kGeneric;
  if (site.access->matrix_rows != 0) return {is_generic, 16, site.access->matrix_rows};
  return {.is_generic = is_generic,
          .lane_bytes = site.access->bytes,
          .is_plain_load = site.access->kind == ptxparse::AccessKind::kLoad};
}

/// A step before it has counters.
struct Draft {
  Step step;
  std::optional<abi::Group> group;
  bool counts_unclosed = false;
  std::optional<std::string> sharing_class;
};

class Planner {
 public:
  Planner(const KernelSites& sites, const probes::Spec& spec, const PlanOptions& options)
      : sites_(sites), spec_(spec), options_(options) {
    plan_.table.kernel = sites.names().short_name;
    for (uint32_t i = 0; i < spec.probes.size(); ++i) {
      const Probe& probe = spec.probes[i];
      const bool is_done = options.silenced[i] && probe.aggregates.empty() && probe.sets.empty();
      if (is_done || !probe.matches(sites.names())) continue;
      chosen_.push_back(i);
      if (probe.at.contains(AttachPoint::Region)) add_region(i);
    }
  }

  Plan run() {
    for (const Site& site : sites_.all()) {
      for (const uint32_t probe : chosen_) match(site, probe);
    }
    plan_.gaps = gaps_.messages();
    if (drafts_.empty())
      throw NoSites(lacks_lines() ? "it has no line information" : "", plan_.gaps);
    drop_costly_classes();
    for (Draft& draft : drafts_) add_step(std::move(draft));
    layout_.finish();
    std::set<uint32_t> probes;
    for (const Step& step : plan_.steps) probes.insert(step.probe);
    plan_.table.probes.assign(probes.begin(), probes.end());
    return std::move(plan_);
  }

 private:
  /// Whether a probe picks sites by source line, and the kernel has none.
  bool lacks_lines() const {
    const auto picks = [&](uint32_t probe) { return picks_lines(spec_.probes[probe]); };
    return std::ranges::any_of(chosen_, picks) && !sites_.slice().functions[0].source.at(0);
  }

  void add_region(uint32_t probe) {
    RegionEnds ends = find_region_ends(sites_, spec_.probes[probe], plan_.warnings);
    if (std::ranges::count(ends.opens, true) != 0) regions_.emplace(probe, std::move(ends));
  }

  void match(const Site& site, uint32_t probe) {
    if (const auto region = regions_.find(probe); region != regions_.end()) {
      return match_region(site, probe, region->second);
    }
    const probes::AttachSet at = spec_.probes[probe].at;
    if (at.contains(site.point)) {
      add(site, probe);
    } else if (at.contains(AttachPoint::Instruction) && site.is_instruction()) {
      add(site.as(AttachPoint::Instruction), probe);
    } else if (site.point == AttachPoint::Instruction) {
      gaps_.check_hidden_access(site, spec_.probes[probe]);
    }
    if (at.contains(AttachPoint::WarpExit) && site.point == AttachPoint::KernelExit) {
      add(site.as(AttachPoint::WarpExit), probe);
    }
  }

  void match_region(const Site& site, uint32_t probe, const RegionEnds& ends) {
    const auto variable = static_cast<uint32_t>(spec_.variables.size() + probe);
    if (ends.closes[site.id]) {
      add(site.as(AttachPoint::Region), probe,
          {.region_role = RegionRole::Closes,
           .region_variable = variable,
           .is_region_known = !options_.naive && !ends.may_be_closed[site.id]});
      plan_.table.sites.back().at = "region.to";
    }
    if (ends.opens[site.id]) {
      const Action opens{.region_role = RegionRole::Opens,
                         .region_variable = variable,
                         .is_region_known = !options_.naive && !ends.may_be_open[site.id]};
      const Step& step =
          drafts_.emplace_back(Draft{{site.as(AttachPoint::Region), probe, opens}}).step;
      plan_.table.sites.push_back(Facts(sites_, step.site).describe(probe));
      plan_.table.sites.back().at = "region.from";
    }
    if (site.point == AttachPoint::KernelExit) {
      const Term start{.op = probes::Op::Variable, .type = probes::Scalar::U64, .index = variable};
      const Action counts{.trigger = probes::build::convert(start, probes::Scalar::Bool),
                          .updates = {{CellKind::Count}}};
      drafts_.push_back({.step = {site, probe, counts}, .counts_unclosed = true});
    }
  }

  void add(const Site& site, uint32_t index, Action action = {}) {
    const Probe& probe = spec_.probes[index];
    const Facts facts(sites_, site, &plan_.needs);
    action.trigger = probes::specialise_condition(probe.when, facts);
    const bool is_judged = site.is_instruction() && site.point != AttachPoint::Region;
    if (is_judged) gaps_.check_fields(site, probe);
    if (is_constant(action.trigger, false) && action.region_role == RegionRole::None) {
      if (is_judged) gaps_.check_types(site, probe, action);
      return;
    }
    // There, one lane stands for its warp.
    action.level = site.point == AttachPoint::WarpExit ? probes::Level::Warp : probe.level;
    action.sampling = probe.sample > 1 ? Sampling::First : Sampling::Last;
    action.is_guarded = site.is_conditional();
    action.is_two_way = site.point == AttachPoint::Branch && !options_.naive &&
                        !ptxparse::is_indirect_branch(*site.instruction);
    action.ends_thread = site.ends_thread();
    action.access = shape_of(site);
    action.is_naive = options_.naive;
    for (const probes::Assignment& set : probe.sets) {
      probes::SiteValue value = probes::specialise(set.expr, facts);
      if (!value.terms.empty()) action.stores.push_back({set.variable, std::move(value.terms[0])});
    }

    plan_.table.sites.push_back(facts.describe(index));
    drafts_.push_back({{site, index, std::move(action)}});
    if (site.point == AttachPoint::WarpExit) plan_.table.cells.scratch_bytes = 4 * kWarpSlots;
    if (probe.emits_events() && !options_.silenced[index]) add_captures(probe, facts);
    if (!probe.aggregates.empty()) add_aggregates(probe, facts);
    Draft& draft = drafts_.back();
    if (site.access && site.access->matrix_rows == 0 &&
        draft.step.action.reads(probes::Field::BankConflicts)) {
      draft.step.action.access.machine_bytes = sites_.machine_access(site).bytes;
    }
    if (draft.group && !options_.naive) draft.sharing_class = sharing_.class_of(draft.step);
    if (is_judged) gaps_.check_types(site, probe, draft.step.action);
  }

  void check_length(const Probe& probe, std::string_view what, size_t words, size_t room) const {
    if (words <= room) return;
    const bool needs_ring = what == "record" && words <= abi::kMaxRecordWords;
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("probe {} has a {} of {} numbers at PTX line {}, and {} fit{}",
                              probe.name, what, words, plan_.table.sites.back().ptx_line, room,
                              needs_ring ? "; raise --ring-size" : ""));
  }

  // These two add to the last draft.

  void add_captures(const Probe& probe, const Facts& facts) {
    Step& step = drafts_.back().step;
    step.action.emits = true;
    step.action.limit = probe.limit.value_or(0);
    step.emitter = plan_.table.emitters.size();
    plan_.table.emitters.push_back(
        {plan_.table.sites.back(), make_columns(probe.captures, facts, step.action.words)});
    check_length(probe, "record", step.action.words.size(), options_.max_record_words);
  }

  void add_aggregates(const Probe& probe, const Facts& facts) {
    Draft& draft = drafts_.back();
    draft.group = make_group(probe, facts, draft.step.action);
    draft.group->probe = draft.step.probe;
    check_length(probe, "key", draft.step.action.key.size(), kMaxKeyWords);
  }

  /// Steps share counters by class, which saves code, or else by key, which may save counters.
  void drop_costly_classes() {
    std::map<uint32_t, std::set<std::string>> classes;  // By probe.
    std::map<uint32_t, std::set<std::string>> keys;
    for (const Draft& draft : drafts_) {
      if (!draft.sharing_class || draft.step.site.point == AttachPoint::Instruction) continue;
      classes[draft.step.probe].insert(*draft.sharing_class);
      keys[draft.step.probe].insert(identity_of(*draft.group));
    }
    for (Draft& draft : drafts_) {
      const Step& step = draft.step;
      if (!draft.sharing_class || step.site.point == AttachPoint::Instruction ||
          sharing_.counts_starts(step)) {
        continue;
      }
      // A plain count has little code to save.
      const size_t tolerated = step.action.updates.size() > 1 ? kFewClasses : 0;
      if (classes[step.probe].size() > std::max(keys[step.probe].size(), tolerated)) {
        draft.sharing_class.reset();
      }
    }
  }

  void add_step(Draft draft) {
    if (const auto counters =
            draft.sharing_class ? layout_.find(*draft.sharing_class) : std::nullopt) {
      return layout_.add_group(std::move(*draft.group), *counters);
    }
    Step& step = plan_.steps.emplace_back(std::move(draft.step));
    if (draft.sharing_class && step.action.sampling == Sampling::Last &&
        sharing_.counts_starts(step)) {
      step.action.storage = Storage::Blocks;
    }
    if (draft.counts_unclosed) {
      const std::string name = fmt::format("unclosed {}", step.probe);
      layout_.add_unclosed(step.probe, layout_.attach_last_step(name, 0).first);
    }
    if (!draft.group) return;
    // Rows with run-time keys must be shared all the same, or `max_keys` would hold fewer of them.
    const bool is_alone = options_.naive && step.action.key.empty();
    const std::string name = is_alone              ? fmt::format("step {}", plan_.steps.size())
                             : draft.sharing_class ? *draft.sharing_class
                                                   : identity_of(*draft.group);
    const auto [counters, is_new] =
        layout_.attach_last_step(name, is_alone ? 0 : heat_of(step.site));
    if (is_new) layout_.add_group(std::move(*draft.group), counters);
  }

  /// About how often a thread passes the site. The entry and the exits count for nothing: a thread
  /// passes them once, so a register saves no work.
  double heat_of(const Site& site) const {
    if (site.point == AttachPoint::KernelEntry || site.ends_thread()) return 0;
    return std::pow(kAssumedTrips, sites_.view(site).loops.depth(site.block));
  }

  const KernelSites& sites_;
  const probes::Spec& spec_;
  const PlanOptions& options_;
  std::vector<uint32_t> chosen_;
  std::map<uint32_t, RegionEnds> regions_;  ///< By probe.
  Sharing sharing_{sites_};
  Gaps gaps_{sites_};
  std::deque<Draft> drafts_;
  Plan plan_;
  CounterLayout layout_{plan_};
};

}  // namespace

Plan make_plan(const KernelSites& sites, const probes::Spec& spec, const PlanOptions& options) {
  return Planner(sites, spec, options).run();
}

}  // namespace ptxprobe::injector
