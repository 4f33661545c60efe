#include "injector/plan/sharing.h"

#include <fmt/core.h>

namespace ptxprobe::injector {
namespace {

using probes::AttachPoint;
using probes::Field;
using probes::Op;
using probes::Term;

/// Whether the node may differ between two accesses that have one pattern of addresses.
bool needs_more_than_pattern(const Term& term) {
  if (term.op != Op::Field) {
    return term.op == Op::Operand || term.op == Op::Variable || term.op == Op::Call;
  }
  return term.field != Field::Sectors && term.field != Field::SectorsNeeded &&
         term.field != Field::BankConflicts && term.field != Field::SameAddrLanes &&
         term.field != Field::Size;
}

bool is_plain_instruction(const CodeSite& site) {
  return site.is_instruction() && !site.ends_thread() && site.point != AttachPoint::Region &&
         site.point != AttachPoint::FunctionExit;
}

bool counts_passes(const Action& action) {
  return action.trigger.is_constant() && action.updates.size() == 1;
}

size_t class_for(const Action& action, const Equivalence& own) {
  return action.level == probes::Level::Lane ? own.lanes : own.warps;
}

}  // namespace

std::optional<std::string> Sharing::class_of(const Step& step) {
  const Action& action = step.action;
  const CodeSite& site = step.site;
  if (!is_plain_instruction(site) || action.is_guarded || action.emits || !action.stores.empty() ||
      !action.key.empty() || action.has(needs_more_than_pattern)) {
    return std::nullopt;
  }
  std::vector<Equivalence>& all = equivalence_[site.function];
  if (all.empty()) all = find_equivalence(sites_.view(site));
  const Equivalence& own = all[site.origin];

  const std::string owner = fmt::format("{} {}", step.probe, site.function);
  if (counts_passes(action)) return fmt::format("passes {} {}", owner, class_for(action, own));
  const std::optional<std::string> pattern = pattern_of(step);
  if (!pattern) return std::nullopt;
  return fmt::format("pattern {} {} {} {}", owner, own.mask, *pattern, to_string(action));
}

bool Sharing::counts_starts(const Step& step) const {
  const CodeSite& site = step.site;
  return counts_passes(step.action) && site.function == 0 &&
         class_for(step.action, equivalence_.at(0)[site.origin]) == 0 &&
         sites_.view(site).cfg.block(0).predecessors.empty();
}

// Moving all lanes' addresses by whole sectors changes no count, and by whole banks only `sectors`.
std::optional<std::string> Sharing::pattern_of(const Step& step) {
  const CodeSite& site = step.site;
  if ((!site.access && !site.copy) || step.action.access.is_generic) return std::nullopt;
  const Bases& bases = bases_.try_emplace(site.function, sites_.view(site)).first->second;
  std::string pattern;
  const auto add = [&](std::optional<size_t> operand, uint64_t period) {
    const std::optional<BaseOffset> value =
        operand ? bases.find(site.origin, *operand) : std::nullopt;
    if (!value) return false;
    pattern += fmt::format("{}@{}+{} ", value->base, value->written,
                           period == 0 ? value->offset : value->offset % period);
    return true;
  };
  const Action& action = step.action;
  const bool needs_far_side = action.reads(Field::Sectors) || action.reads(Field::SectorsNeeded) ||
                              action.reads(Field::SameAddrLanes);
  bool is_known = true;
  if (needs_far_side)
    is_known = add(site.access ? site.access->address : site.copy->address, kSectorBytes);
  if (site.copy && (needs_far_side || action.reads(Field::Size))) {
    is_known = is_known && add(site.copy->size, 0);
  }
  if (action.reads(Field::BankConflicts)) {
    is_known =
        is_known && add(site.access ? site.access->address : site.copy->shared_address, kBankBytes);
  }
  return is_known ? std::optional(pattern) : std::nullopt;
}

}  // namespace ptxprobe::injector
