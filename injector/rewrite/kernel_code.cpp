#include "injector/rewrite/kernel_code.h"

#include <algorithm>

namespace ptxprobe::injector {
namespace {

using probes::AttachPoint;

std::vector<bool> find_state_takers(const KernelCode& code) {
  const std::vector<FunctionView>& functions = code.sites.slice().functions;
  std::vector<std::vector<size_t>> callers(functions.size());
  std::vector<size_t> work = {0};
  for (size_t caller = 0; caller < functions.size(); ++caller) {
    for (const auto& [statement, callee] : functions[caller].calls) {
      callers[callee].push_back(caller);
    }
    if (!code.by_function[caller].empty()) work.push_back(caller);
  }
  for (const CodeSite& site : code.sites.all()) {
    if (site.ends_thread() && code.ends_threads()) work.push_back(site.function);
  }
  std::vector<bool> takers(functions.size());
  while (!work.empty()) {
    const size_t function = work.back();
    work.pop_back();
    if (takers[function]) continue;
    takers[function] = true;
    work.insert(work.end(), callers[function].begin(), callers[function].end());
  }
  return takers;
}

KernelCode::When when_of(const CodeSite& site) {
  if (site.ends_thread()) return KernelCode::When::AtThreadEnd;
  const bool is_entry =
      site.point == AttachPoint::KernelEntry || site.point == AttachPoint::FunctionEntry;
  return is_entry ? KernelCode::When::AtEntry : KernelCode::When::AtStatement;
}

/// Orders the steps at one statement: by phase, by instruction where a call's arguments bring
/// several together, a region's opening last, and then by probe.
using Order = std::tuple<int, size_t, bool, uint32_t>;

Order order_of(const Step& step) {
  switch (step.site.point) {
    case AttachPoint::Block:
    case AttachPoint::Loop: return {0, 0, false, step.probe};
    case AttachPoint::LoopExit: return {2, 0, false, step.probe};
    case AttachPoint::FunctionExit: return {3, 0, false, step.probe};
    default: return {1, step.site.origin, step.action.region_role == RegionRole::Opens, step.probe};
  }
}

}  // namespace

bool CompiledStep::uses(ArgKind kind) const {
  return std::ranges::find(snippet.args, kind, &SnippetArg::kind) != snippet.args.end();
}

bool CompiledStep::times_inside() const {
  if (site.ends_thread() || site.point == AttachPoint::KernelEntry) return false;
  return site.point == AttachPoint::Region || uses(ArgKind::Clock) || uses(ArgKind::Time) ||
         uses(ArgKind::Latency) || uses(ArgKind::Elapsed);
}

bool CompiledStep::reads_registers() const {
  return std::ranges::any_of(snippet.args, [](const SnippetArg& arg) {
    return arg.kind == ArgKind::Operand && arg.field != probes::Field::Value;
  });
}

KernelCode::KernelCode(const KernelSites& kernel_sites, const Plan& kernel_plan,
                       ProbeCompiler& probe_compiler)
    : sites(kernel_sites),
      plan(kernel_plan),
      compiler(probe_compiler),
      by_function(sites.slice().functions.size()),
      state(sites.slice().fresh_stem, plan.context_bytes()) {
  std::multimap<Order, const Step*> in_order;
  for (const Step& step : plan.steps) in_order.emplace(order_of(step), &step);
  for (const auto& [order, step] : in_order) {
    const CodeSite& site = step->site;
    const Action& action = step->action;
    const CompiledStep compiled{*step, *use(compiler.action(action)),
                                action.is_gated ? use(compiler.gate(action)) : nullptr};
    require_for_site(compiled);
    by_function[site.function].push_back(compiled);
    steps_[{site.function, site.statement, when_of(site)}].push_back(compiled);
  }
  for (uint32_t i = 0; i < plan.accumulators.size(); ++i) {
    state.require({ArgKind::Accumulator, i});
    for (const auto& [probe, lanes] : plan.accumulators[i].lanes)
      state.require(threshold_of(probe));
    flushes.push_back(use(compiler.flush(plan.accumulators[i])));
    drop_unsampled = use(compiler.get("drop unsampled", lower_drop_unsampled));
  }
  if (plan.table.cells.scratch_bytes != 0) {
    starts.push_back(use(compiler.get("warp start", lower_warp_start)));
    warp_end = use(compiler.get("warp end", lower_warp_end));
  }
  if (state.has({ArgKind::WarpHash}))
    starts.push_back(use(compiler.get("warp hash", lower_warp_hash)));
  if (state.has({ArgKind::Random})) {
    starts.push_back(use(compiler.get("seed", lower_seed)));
    draw = use(compiler.get("draw", lower_draw));
  }
  takes_state = find_state_takers(*this);
}

SnippetArg KernelCode::threshold_of(uint32_t probe) const {
  const std::vector<uint32_t>& probes = plan.table.probes;
  const auto position = static_cast<uint32_t>(std::ranges::find(probes, probe) - probes.begin());
  return {ArgKind::Context, 0, abi::context_bytes(0) + plan.needs.facts_bytes() + 4 * position, 4};
}

const Snippet* KernelCode::use(const Snippet& snippet) {
  for (const SnippetArg& arg : snippet.args) {
    if (arg.kind != ArgKind::Accumulator) state.require(arg);
  }
  return &snippet;
}

void KernelCode::require_for_site(const CompiledStep& compiled) {
  const CodeSite& site = compiled.site;
  if (compiled.uses(ArgKind::Threshold)) state.require(threshold_of(compiled.step.probe));
  if (compiled.uses(ArgKind::Hits)) state.require(visits_of(site));
  if (compiled.uses(ArgKind::Elapsed) && site.ends_thread()) state.require({ArgKind::Started});
  const bool times_result =
      compiled.uses(ArgKind::Latency) || (compiled.uses(ArgKind::Elapsed) && site.is_attempt());
  if (times_result || compiled.reads_registers() || compiled.action.writes_inline)
    state.require(kOpaqueZero);
}

std::span<const CompiledStep> KernelCode::steps(size_t function, size_t statement,
                                                When when) const {
  const auto found = steps_.find({function, statement, when});
  return found == steps_.end() ? std::span<const CompiledStep>() : found->second;
}

}  // namespace ptxprobe::injector
