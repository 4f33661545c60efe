// Finds steps that always count the same, so that one counter serves them all: those that are
// control-equivalent, and whose addresses differ only by a constant that changes no count.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "injector/analysis/base_offsets.h"
#include "injector/analysis/equivalence.h"
#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::AttachPoint;
using probes::Field;
using probes::Op;
using probes::Term;

/// Equal for instructions with the same counts. Moving all lanes' addresses by whole sectors
/// changes no count, and moving them by whole banks does not change `bank_conflicts`.
std::optional<std::string> pattern_of(const Step& step, const Bases& bases) {
  const CodeSite& site = step.site;
  const Action& action = step.action;
  std::optional<std::string> pattern = "";
  const auto add = [&](std::optional<size_t> operand, uint64_t period) {
    const auto found = operand ? bases.find({site.origin, *operand}) : bases.end();
    if (found == bases.end() || !pattern) return pattern.reset();
    const auto& [base, written, offset] = found->second;
    *pattern += fmt::format("{}@{}+{} ", base, written, period == 0 ? offset : offset % period);
  };
  if (action.is_guarded) {
    if (site.instruction->guard.value().negated) *pattern += '!';
    add(kGuardOperand, 0);
  }
  const bool reads_address = action.reads(Field::Sectors) || action.reads(Field::SectorsNeeded) ||
                             action.reads(Field::SameAddrLanes);
  if (reads_address) add(site.access ? site.access->address : site.copy->address, kSectorBytes);
  if (site.copy && (reads_address || action.reads(Field::Size))) add(site.copy->size, 0);
  if (action.reads(Field::BankConflicts)) {
    add(site.access ? site.access->address : site.copy->shared_address, kBankBytes);
  }
  return pattern;
}

/// Whether the node may differ between two accesses that have one pattern of addresses.
bool needs_more_than_pattern(const Term& term) {
  if (term.op != Op::Field) {
    return term.op == Op::Operand || term.op == Op::Variable || term.op == Op::Call;
  }
  return term.field != Field::Sectors && term.field != Field::SectorsNeeded &&
         term.field != Field::BankConflicts && term.field != Field::SameAddrLanes &&
         term.field != Field::Size;
}

bool can_share(const Draft& draft) {
  const CodeSite& site = draft.step.site;
  const Action& action = draft.step.action;
  // Other guarded steps are so seldom alike that they do better to share by key.
  const bool tells_guards_apart = action.level == probes::Level::Warp && !site.is_poll() &&
                                  (action.updates.size() == 1 || is_usual_case(draft.passes));
  return draft.group && site.is_instruction() && !site.ends_thread() &&
         site.point != AttachPoint::Region && site.point != AttachPoint::FunctionExit &&
         (!action.is_guarded || tells_guards_apart) && !action.emits && action.stores.empty() &&
         action.key.empty() && !action.has(needs_more_than_pattern);
}

bool counts_passes(const Action& action) {
  return action.trigger.is_constant() && action.updates.size() == 1;
}

/// For a step that only counts its passes, under no guard: the first statement that is passed
/// exactly as often.
std::optional<size_t> first_as_frequent(const KernelSites& sites, const Step& step) {
  if (!counts_passes(step.action) || step.action.is_guarded) return std::nullopt;
  const Equivalence& own = sites.equivalence(step.site.function)[step.site.origin];
  return step.action.level == probes::Level::Lane ? own.lanes : own.warps;
}

/// Steps can share counters by class, which saves code, or by their `by` key, which may need fewer
/// counters. This drops a probe's classes if there are too many of them.
void drop_costly_classes(std::deque<Draft>& drafts) {
  constexpr size_t kFewClasses = 16;  // So many counters still fit the lanes of accumulators.
  std::map<uint32_t, std::set<std::string>> classes;  // By probe.
  std::map<uint32_t, std::set<std::string>> keys;
  const auto is_kept = [](const Draft& draft) {
    return draft.step.site.point == AttachPoint::Instruction || is_usual_case(draft.passes);
  };
  for (const Draft& draft : drafts) {
    if (!draft.sharing_class || is_kept(draft)) continue;
    classes[draft.step.probe].insert(*draft.sharing_class);
    keys[draft.step.probe].insert(key_text(*draft.group));
  }
  for (Draft& draft : drafts) {
    const Step& step = draft.step;
    if (is_kept(draft) || draft.counts_starts) continue;
    // A plain count has little code to save.
    const size_t tolerated = step.action.updates.size() > 1 ? kFewClasses : 0;
    if (classes[step.probe].size() > std::max(keys[step.probe].size(), tolerated)) {
      draft.sharing_class.reset();
    }
  }
}

/// A class of one saves no code, and its unusual cases can then share counters by key.
void drop_lone_usual_classes(std::deque<Draft>& drafts) {
  std::unordered_map<std::string, size_t> sizes;
  for (const Draft& draft : drafts) {
    if (draft.sharing_class && is_usual_case(draft.passes)) ++sizes[*draft.sharing_class];
  }
  for (Draft& draft : drafts) {
    if (draft.sharing_class && is_usual_case(draft.passes) && sizes[*draft.sharing_class] == 1)
      draft.sharing_class.reset();
  }
}

}  // namespace

bool absorb_count(const KernelSites& sites, Draft& earlier, const Draft& later) {
  const auto place_of = [&](const Draft& draft) -> std::optional<size_t> {
    if (draft.step.site.point != AttachPoint::Instruction || !can_share(draft)) return std::nullopt;
    return first_as_frequent(sites, draft.step);
  };
  const std::optional<size_t> place = place_of(later);
  return place && earlier.step.site.function == later.step.site.function &&
         place_of(earlier) == place && add_constants(earlier.group.value(), later.group.value());
}

void find_sharing(const KernelSites& sites, std::deque<Draft>& drafts) {
  std::map<size_t, Bases> bases;  // By function, made on demand.
  for (Draft& draft : drafts) {
    if (!can_share(draft)) continue;
    const CodeSite& site = draft.step.site;
    const Action& action = draft.step.action;
    const FunctionView& view = sites.view(site);
    const Equivalence& own = sites.equivalence(site.function)[site.origin];
    const auto pattern = [&] {
      const auto [known, is_new] = bases.try_emplace(site.function);
      if (is_new) known->second = find_bases(view);
      return pattern_of(draft.step, known->second);
    };
    std::string place;
    const bool is_count = counts_passes(action);
    if (const std::optional<size_t> first = first_as_frequent(sites, draft.step)) {
      place = fmt::format("passes {} {}", site.function, *first);
      draft.counts_starts =
          site.function == 0 && first == 0U && view.cfg.block(0).predecessors.empty();
    } else if (is_count || ((site.access || site.copy) && !action.access.is_generic)) {
      if (const std::optional<std::string> text = pattern()) {
        place = fmt::format("pattern {} {} {} {} {}", is_usual_case(draft.passes), site.function,
                            own.mask, *text, is_count ? "" : to_string(action));
      }
    }
    if (place.empty()) continue;
    draft.sharing_class = fmt::format("{} {}", draft.step.probe, place);
    if (is_count && action.level == probes::Level::Warp) draft.pass_class = std::move(place);
  }
  drop_costly_classes(drafts);
  drop_lone_usual_classes(drafts);
}

}  // namespace ptxprobe::injector
