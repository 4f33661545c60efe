#include "injector/plan/plan.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <set>

#include "injector/checks/check.h"
#include "injector/plan/planning.h"
#include "probes/term_builder.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {
namespace {

using probes::AttachPoint;
using probes::Probe;
using probes::Term;

static_assert(probes::kMaxProbes <= abi::kMaxProbes);

constexpr double kAssumedTrips = 8;  ///< Of any loop, for guessing which counters are hot.
/// A hash-table row's tag has one bit for each word of the key.
constexpr size_t kMaxKeyWords = 32;

AccessShape shape_of(const CodeSite& site) {
  if (site.copy) return {.lane_bytes = site.copy->lane_bytes, .is_copy = true};
  if (!site.access) return {};
  const bool is_generic = site.space == ptxparse::Space::kGeneric;
  if (site.access->matrix_rows != 0) return {is_generic, 16, site.access->matrix_rows};
  return {.is_generic = is_generic,
          .lane_bytes = site.access->bytes,
          .is_plain_load = site.access->kind == ptxparse::AccessKind::kLoad};
}

class Planner {
 public:
  Planner(const KernelSites& sites, const probes::Spec& spec, const TwinOptions& options)
      : sites_(sites), spec_(spec), options_(options) {
    plan_.table.kernel = sites.names().short_name;
    plan_.has_redux = sites.slice().module.sm() >= 80;
    for (uint32_t i = 0; i < spec.probes.size(); ++i) {
      const Probe& probe = spec.probes[i];
      const bool is_done = options.silenced[i] && probe.aggregates.empty() && probe.sets.empty();
      if (is_done || options.left_out[i] || !probe.matches(sites.names())) continue;
      if (probe.check) {
        plan_check(sites, spec, i, options, plan_);
        continue;
      }
      chosen_.push_back(i);
      if (!probe.at.contains(AttachPoint::Region)) continue;
      RegionEnds ends = find_region_ends(sites, probe, plan_.warnings);
      if (std::ranges::count(ends.opens, true) != 0) regions_.emplace(i, std::move(ends));
    }
  }

  /// Drafts an unoptimised step for each probe at each of its sites.
  void match_all(Storage storage) {
    storage_ = storage;
    for (const CodeSite& site : sites_.all()) {
      for (const uint32_t probe : chosen_) match(site, probe);
    }
    std::ranges::move(gaps_.messages(), std::back_inserter(plan_.gaps));
    if (!drafts_.empty() || !plan_.checks.empty()) return;
    const auto picks = [&](uint32_t probe) { return picks_lines(spec_.probes[probe]); };
    const bool lacks_lines =
        std::ranges::any_of(chosen_, picks) && !sites_.slice().functions[0].source.at(0);
    throw NoSites(lacks_lines ? "it has no line information" : "", plan_.gaps);
  }

  /// Makes the drafts cheaper to run. Their results stay the same.
  void optimise() {
    for (Draft& draft : drafts_) {
      const CodeSite& site = draft.step.site;
      Action& action = draft.step.action;
      action.has_fast_paths = site.access || site.copy;
      action.has_redux = plan_.has_redux;
      action.has_all_lanes = sites_.has_all_lanes(site);
      action.is_two_way =
          site.point == AttachPoint::Branch && !ptxparse::is_indirect_branch(*site.instruction);
      if (action.region_role != RegionRole::None) {
        const RegionEnds& ends = regions_.at(draft.step.probe);
        const bool opens = action.region_role == RegionRole::Opens;
        action.is_region_known = !(opens ? ends.may_be_open : ends.may_be_closed)[site.id];
      }
      choose_schedule(action, site.function == 0);
      action.is_converged =
          action.writes_inline && (action.has_all_lanes || sites_.is_converged(site));
    }
    plan_inputs(sites_, drafts_);
    if (plan_.has_redux) find_cases(sites_, spec_, drafts_);
    find_sharing(sites_, drafts_);
    derive_passes(sites_, drafts_);
  }

  /// Gives the drafts their counters.
  Plan finish() {
    StripePlanner stripes(sites_, drafts_, plan_);
    plan_.steps.reserve(drafts_.size());
    for (; !drafts_.empty(); drafts_.pop_front()) {
      if (stripes.add(drafts_.front())) add_step(std::move(drafts_.front()));
    }
    stripes.finish();
    find_runs(sites_, plan_);
    lay_out_counters(plan_, spec_, counters_);
    if (storage_ != Storage::LaneAtomics) choose_sharded_row(plan_, counters_);
    std::set<uint32_t> probes;
    for (const Step& step : plan_.steps) probes.insert(step.probe);
    for (const abi::Group& group : plan_.table.groups) probes.insert(group.probe);
    for (const abi::CheckTable& check : plan_.table.checks) probes.insert(check.probe);
    plan_.table.probes.assign(probes.begin(), probes.end());
    choose_shards();
    for (const auto& [probe, ends] : regions_) {
      const auto found = counters_by_name_.find(open_count_name(probe));
      if (found == counters_by_name_.end()) continue;
      const Step& step = plan_.steps[counters_[found->second].steps.front()];
      plan_.table.unclosed_counters.push_back({probe, step.targets.front().cell});
    }
    return std::move(plan_);
  }

 private:
  /// Names the counter of the threads that end inside the probe's region.
  static std::string open_count_name(uint32_t probe) { return fmt::format("open {}", probe); }

  void match(const CodeSite& site, uint32_t probe) {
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

  void match_region(const CodeSite& site, uint32_t probe, const RegionEnds& ends) {
    const auto variable = static_cast<uint32_t>(spec_.variables.size() + probe);
    if (ends.closes[site.id]) {
      add(site.as(AttachPoint::Region), probe,
          {.region_role = RegionRole::Closes, .region_variable = variable});
      plan_.table.sites.back().at = "region.to";
    }
    if (ends.opens[site.id]) {
      const Action opens{.region_role = RegionRole::Opens, .region_variable = variable};
      const Step& step =
          drafts_.emplace_back(Draft{{site.as(AttachPoint::Region), probe, opens}}).step;
      plan_.table.sites.push_back(Facts(sites_, step.site).describe(probe));
      plan_.table.sites.back().at = "region.from";
    }
    const bool is_closed = storage_ != Storage::LaneAtomics && site.is_instruction() &&
                           !ends.may_be_open[site.id] && !ends.opens[site.id];
    if (site.point == AttachPoint::KernelExit && !is_closed) {
      const Term start{.op = probes::Op::Variable, .type = probes::Scalar::U64, .index = variable};
      const Action counts{.trigger = probes::build::convert(start, probes::Scalar::Bool),
                          .updates = {{CellKind::Count}}};
      drafts_.push_back({{site, probe, counts}});
    }
  }

  void add(const CodeSite& site, uint32_t index, Action action = {}) {
    const Probe& probe = spec_.probes[index];
    const Facts facts(sites_, site, &plan_.needs);
    action.trigger = probes::specialise_condition(probe.when, facts);
    const bool is_judged = site.is_instruction() && site.point != AttachPoint::Region;
    if (is_judged) gaps_.check_fields(site, probe);
    if (is_constant(action.trigger, false) && action.region_role == RegionRole::None) {
      if (is_judged) gaps_.check_types(site, probe, action);
      return;
    }
    // At `warp.exit`, one lane fires for its whole warp.
    action.level = site.point == AttachPoint::WarpExit ? probes::Level::Warp : probe.level;
    action.sampling = probe.sample > 1 ? Sampling::BeforeTrigger : Sampling::AfterTrigger;
    action.is_guarded = site.is_conditional();
    action.ends_thread = site.ends_thread();
    action.access = shape_of(site);
    action.storage = storage_;
    for (const probes::Assignment& set : probe.sets) {
      probes::SiteValue value = probes::specialise(set.expr, facts);
      if (!value.terms.empty()) action.stores.push_back({set.variable, std::move(value.terms[0])});
    }

    plan_.table.sites.push_back(facts.describe(index));
    if (probe.emits_events()) plan_.table.sites.back().chain = chain_of(facts);
    drafts_.push_back({{site, index, std::move(action)}});
    if (site.point == AttachPoint::WarpExit) plan_.table.cells.scratch_bytes = kScratchBytes;
    Draft& draft = drafts_.back();
    if (probe.emits_events() && !options_.silenced[index]) add_captures(draft.step, probe, facts);
    if (!probe.aggregates.empty()) {
      draft.group = make_group(probe, facts, draft.step.action);
      draft.group->probe = index;
      locate(*draft.group, probe, facts);
      check_length(probe, "key", draft.step.action.key.size(), kMaxKeyWords);
    }
    if (site.access && site.access->matrix_rows == 0 &&
        draft.step.action.reads(probes::Field::BankConflicts)) {
      draft.step.action.access.machine_bytes = sites_.machine_access(site).bytes;
    }
    if (is_judged) gaps_.check_types(site, probe, draft.step.action);

    Draft*& latest = latest_drafts_[index];
    if (storage_ != Storage::LaneAtomics && latest != nullptr &&
        absorb_count(sites_, *latest, draft)) {
      drafts_.pop_back();
    } else {
      latest = &draft;
    }
  }

  int32_t chain_of(const Facts& facts) {
    const auto [entry, is_new] = chains_.try_emplace(facts.chain(), plan_.table.chains.size());
    if (is_new) plan_.table.chains.push_back(entry->first);
    return entry->second;
  }

  /// A row that names the user's line also says how the code got there.
  void locate(abi::Group& group, const Probe& probe, const Facts& facts) {
    const auto is_keyed_by = [&](probes::Field field) {
      return std::ranges::any_of(probe.by,
                                 [&](const auto& key) { return names_field(key.expr, field); });
    };
    if (!is_keyed_by(probes::Field::UserLine)) return;
    group.chain = chain_of(facts);
    if (is_keyed_by(probes::Field::Location) && plan_.table.chains[group.chain].frames.empty())
      group.opcode = plan_.table.sites.back().opcode;
  }

  /// Each stack that launches the twin gets its own counters, so large ones have fewer shards.
  void choose_shards() {
    constexpr uint32_t kMostBytes = 64 << 10;
    constexpr uint32_t kLeastShards = 32;
    abi::CellCounts& cells = plan_.table.cells;
    const auto is_by_stack = [&](uint32_t probe) { return needs_stacks(spec_.probes[probe]); };
    if (!plan_.table.emitters.empty() || std::ranges::none_of(plan_.table.probes, is_by_stack))
      return;
    while (cells.shards > kLeastShards && cells.slots_offset() > kMostBytes) cells.shards /= 2;
  }

  void check_length(const Probe& probe, std::string_view what, size_t words, size_t room) const {
    if (words <= room) return;
    const bool needs_ring = what == "record" && words <= abi::kMaxRecordWords;
    throw Refusal(abi::Outcome::UnsupportedPtx,
                  fmt::format("probe {} has a {} of {} numbers at PTX line {}, and {} fit{}",
                              probe.name, what, words, plan_.table.sites.back().ptx_line, room,
                              needs_ring ? "; raise --ring-size" : ""));
  }

  void add_captures(Step& step, const Probe& probe, const Facts& facts) {
    step.action.emits = true;
    step.action.limit = probe.limit.value_or(0);
    step.emitter = plan_.table.emitters.size();
    plan_.table.emitters.push_back(
        {plan_.table.sites.back(), make_captures(probe.captures, facts, step.action.words)});
    check_length(probe, "record", step.action.words.size(), options_.max_record_words);
  }

  /// Steps whose counters have the same name share them.
  std::string counters_name(const Draft& draft) const {
    const Action& action = draft.step.action;
    if (!draft.group) return open_count_name(draft.step.probe);
    if (draft.sharing_class) return *draft.sharing_class;
    // Rows with run-time keys are always shared, or `max_keys` would hold fewer of them.
    const bool is_alone = action.storage == Storage::LaneAtomics && action.key.empty();
    return is_alone ? fmt::format("step {}", plan_.steps.size()) : key_text(*draft.group);
  }

  void add_step(Draft draft) {
    Step& step = draft.step;
    if (!step.action.updates.empty()) {
      const auto [entry, is_new] =
          counters_by_name_.try_emplace(counters_name(draft), counters_.size());
      CounterSet& set = is_new ? counters_.emplace_back() : counters_[entry->second];
      if (draft.group && (is_new || draft.sharing_class))
        add_group(plan_.table, set.groups, std::move(*draft.group));
      if (draft.sharing_class && !is_new) return;  // The first step of its class counts for it.
      if (draft.counts_starts && step.action.sampling == Sampling::AfterTrigger) {
        step.action.storage = Storage::Blocks;
      }
      set.steps.push_back(plan_.steps.size());
      set.frequency += frequency_of(step.site);
      const auto& loops = sites_.view(step.site).loops;
      set.may_repeat |= step.site.function != 0 || loops.has_irreducible_flow() ||
                        loops.depth(step.site.block) != 0;
    }
    plan_.steps.push_back(std::move(step));
  }

  /// About how often a thread passes the site. The entry and the exits get 0: they run once, so an
  /// accumulator would save nothing.
  double frequency_of(const CodeSite& site) const {
    if (site.point == AttachPoint::KernelEntry || site.ends_thread()) return 0;
    return std::pow(kAssumedTrips, sites_.view(site).loops.depth(site.block));
  }

  const KernelSites& sites_;
  const probes::Spec& spec_;
  const TwinOptions& options_;
  std::vector<uint32_t> chosen_;
  std::map<uint32_t, RegionEnds> regions_;      ///< By probe.
  std::map<abi::InlineChain, int32_t> chains_;  ///< Their indexes in the table.
  Gaps gaps_{sites_};
  std::deque<Draft> drafts_;
  std::map<uint32_t, Draft*> latest_drafts_;  ///< By probe, while sites are matched.
  Storage storage_ = Storage::WarpAtomics;
  std::vector<CounterSet> counters_;
  std::map<std::string, size_t> counters_by_name_;
  Plan plan_;
};

/// Sends all records through the emitter that publishes them at once, and has each warp write an
/// end mark last of all. A plan with no events stays as it is.
void deliver_immediately(Plan& plan, const KernelSites& sites) {
  abi::SiteTable& table = plan.table;
  if (table.emitters.empty()) return;
  plan.delivery = Delivery::Immediate;
  for (Step& step : plan.steps) step.action.writes_inline = step.action.is_noted = false;
  table.cells.scratch_bytes = kScratchBytes;
  // The emitter counts every record, so the marks get a cell that nobody reads.
  const uint32_t spare_cell = table.cells.total();
  ++table.cells.maxima;
  // Steps at one site run in the order of their probes, so the mark takes the last probe's number.
  const uint32_t probe = table.probes.back();
  const auto emitter = static_cast<uint32_t>(table.emitters.size());
  table.emitters.push_back({.site = {.probe = probe, .at = std::string(abi::kEndMark)}});
  for (const CodeSite& site : sites.all()) {
    if (site.point != AttachPoint::KernelExit) continue;
    Action marks{.trigger = probes::build::boolean(true),
                 .level = probes::Level::Warp,
                 .is_guarded = true,
                 .emits = true};
    choose_schedule(marks, site.function == 0);
    plan.steps.push_back({site.as(AttachPoint::WarpExit), probe, marks, emitter, spare_cell});
  }
}

}  // namespace

void add_group(abi::SiteTable& table, std::vector<size_t>& owned, abi::Group group) {
  if (!owned.empty() && add_constants(table.groups[owned.back()], group)) return;
  owned.push_back(table.groups.size());
  table.groups.push_back(std::move(group));
}

Plan make_plan(const KernelSites& sites, const probes::Spec& spec, const TwinOptions& options) {
  Planner planner(sites, spec, options);
  const bool optimises = options.mode.optimisation == Optimisation::Full;
  planner.match_all(optimises ? Storage::WarpAtomics : Storage::LaneAtomics);
  if (optimises) planner.optimise();
  Plan plan = planner.finish();
  if (options.mode.delivery == Delivery::Immediate) deliver_immediately(plan, sites);
  return plan;
}

}  // namespace ptxprobe::injector
