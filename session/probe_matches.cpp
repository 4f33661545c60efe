#include "session/probe_matches.h"

#include <fmt/format.h>

#include <algorithm>

#include "injector/kernel_names.h"
#include "probes/placeholders.h"
#include "probes/specialise.h"

namespace ptxprobe::session {
namespace {

using abi::Outcome;

/// In a framework's own kernels, the user's line is that of the program, which needs nothing more.
bool probe_uses_lines(const probes::Probe& probe, bool has_framework) {
  const auto uses = [&](const auto& named) {
    return names_lines(named.expr) && !(has_framework && names_user_line(named.expr));
  };
  return picks_lines(probe) || std::ranges::any_of(probe.captures, uses) ||
         std::ranges::any_of(probe.by, uses) || std::ranges::any_of(probe.aggregates, uses) ||
         std::ranges::any_of(probe.sets, uses);
}

/// A probe that only sets variables serves the others.
bool decides_probing(const probes::Probe& probe) {
  return probe.emits_events() || !probe.aggregates.empty();
}

}  // namespace

ProbeMatches::ProbeMatches(const probes::Spec& spec,
                           const std::vector<probes::KernelPattern>& kernels, RunNotes& notes)
    : spec_(spec), kernels_(kernels), notes_(notes), sites_(spec.probes.size()) {}

ProbeSet ProbeMatches::probes_of(const std::string& kernel) const {
  const probes::KernelNames names = injector::kernel_names(kernel);
  ProbeSet named;
  if (!probes::selects(kernels_, names)) return named;
  for (size_t i = 0; i < spec_.probes.size(); ++i) named[i] = spec_.probes[i].matches(names);
  return named;
}

Outcome ProbeMatches::select(const std::string& kernel, const ProbeSet& silenced) {
  const ProbeSet named = probes_of(kernel);
  const std::lock_guard lock(mutex_);
  named_ |= named;
  for (size_t i = 0; i < spec_.probes.size(); ++i) {
    const probes::Probe& probe = spec_.probes[i];
    const bool gives_results = !probe.aggregates.empty() || (probe.emits_events() && !silenced[i]);
    if (named[i] && gives_results) return Outcome::Probed;
  }
  if (named.any() && (named & silenced).none()) return Outcome::Probed;
  has_seen_a_launch_ = true;
  return named.any() ? Outcome::LimitReached : Outcome::NotSelected;
}

bool ProbeMatches::depends_on_stack(const std::string& kernel) const {
  const ProbeSet named = probes_of(kernel);
  for (size_t i = 0; i < spec_.probes.size(); ++i) {
    if (named[i] && decides_probing(spec_.probes[i]) && names_stack_field(spec_.probes[i].when))
      return true;
  }
  return false;
}

bool ProbeMatches::may_fire(const std::string& kernel, const abi::StackTexts& stack) const {
  const auto text_of = [&](probes::Field field) {
    return stack.at(probes::placeholder(info(field).name));
  };
  const ProbeSet named = probes_of(kernel);
  for (size_t i = 0; i < spec_.probes.size(); ++i) {
    if (named[i] && decides_probing(spec_.probes[i]) && may_hold(spec_.probes[i].when, text_of))
      return true;
  }
  return false;
}

void ProbeMatches::begin_twin(const std::string& kernel) {
  const ProbeSet named = probes_of(kernel);
  const std::lock_guard lock(mutex_);
  has_seen_a_launch_ = true;
  attempted_ |= named;
}

void ProbeMatches::interrupt_twin(const std::string& kernel) {
  const ProbeSet named = probes_of(kernel);
  const std::lock_guard lock(mutex_);
  interrupted_ |= named;
}

void ProbeMatches::add_no_sites(const std::string& kernel, bool has_lines) {
  const ProbeSet named = probes_of(kernel);
  const std::lock_guard lock(mutex_);
  searched_ |= named;
  if (has_lines) had_lines_ |= named;
  if (!has_lines) toolchain_ = notes_.toolchain_of(kernel);
}

void ProbeMatches::add_sites(const std::string& kernel, const abi::SiteTable& table) {
  const ProbeSet named = probes_of(kernel);
  const Toolchain toolchain = notes_.toolchain_of(kernel);
  const bool has_framework = toolchain == Toolchain::Jax || toolchain == Toolchain::PyTorch;
  bool wants_lines = false;
  bool has_lines = false;
  const std::lock_guard lock(mutex_);
  searched_ |= named;
  for (const abi::Site& site : table.sites) {
    wants_lines = wants_lines || probe_uses_lines(spec_.probes.at(site.probe), has_framework);
    has_lines = has_lines || !site.file.empty();
    sites_.at(site.probe).emplace(kernel, site.id, site.is_lifted ? site.pc : site.ptx_line);
  }
  if (has_lines) had_lines_ |= named;
  if (wants_lines && !has_lines) {
    notes_.warn(fmt::format("{}: it has no line information, so `file` and `line` are null: {}",
                            table.kernel, line_info_remedy(toolchain)));
  }
}

bool ProbeMatches::has_seen_a_launch() const {
  const std::lock_guard lock(mutex_);
  return has_seen_a_launch_;
}

uint64_t ProbeMatches::sites(size_t probe) const {
  const std::lock_guard lock(mutex_);
  return sites_.at(probe).size();
}

std::string ProbeMatches::why_unmatched(size_t probe) const {
  const std::lock_guard lock(mutex_);
  if (!has_seen_a_launch_ && named_.none()) return "no kernel was launched while it was in force";
  if (interrupted_[probe]) return "the run ended while its kernel was being assembled";
  if (searched_[probe]) {
    std::string why = "no site in its kernels fits its `at` and `when`";
    if (!picks_lines(spec_.probes[probe])) return why;
    return why +
           (had_lines_[probe]
                ? " (`ptxprobe list -e 'at: instruction' FILE` shows the lines that have code; "
                  "for inlined code, use `inner_file` and `inner_line`)"
                : fmt::format(" (`file` and `line` need line information: {})",
                              line_info_remedy(toolchain_)));
  }
  if (attempted_[probe]) return "its kernels all ran unprobed";
  if (named_[probe]) return "no launch of its kernels was chosen for probing while it was in force";
  return kernels_.empty() ? "no launched kernel fits its `kernel`"
                          : "no launched kernel fits both --kernel and its `kernel`";
}

}  // namespace ptxprobe::session
