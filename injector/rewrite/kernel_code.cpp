#include "injector/rewrite/kernel_code.h"

#include <algorithm>

namespace ptxprobe::injector {
namespace {

using probes::AttachPoint;
using Kind = Port::Kind;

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
  for (const Site& site : code.sites.all()) {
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

KernelCode::When when_of(const Site& site) {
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

bool CompiledStep::uses(Kind kind) const {
  return std::ranges::find(snippet.ports, kind, &Port::kind) != snippet.ports.end();
}

bool CompiledStep::times_inside() const {
  if (step.site.ends_thread() || step.site.point == AttachPoint::KernelEntry) return false;
  return step.site.point == AttachPoint::Region || uses(Kind::Clock) || uses(Kind::Time) ||
         uses(Kind::Latency) || uses(Kind::Elapsed);
}

bool CompiledStep::reads_registers() const {
  return std::ranges::any_of(snippet.ports, [](const Port& port) {
    return port.kind == Kind::Operand && port.field != probes::Field::Value;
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
    const Site& site = step->site;
    const Action& action = step->action;
    // Both take registers, which in a callee are stack, perhaps at each level of a recursion.
    const bool may_hold = site.function == 0 && !action.is_naive;
    const CompiledStep compiled{*step, *use(compiler.action(action)),
                                action.is_gated() ? use(compiler.gate(action)) : nullptr,
                                may_hold && action.can_wait(),
                                may_hold && action.is_dense() && !plan.is_flight_recorder};
    require_for_site(compiled);
    by_function[site.function].push_back(compiled);
    steps_[{site.function, site.statement, when_of(site)}].push_back(compiled);
  }
  for (uint32_t i = 0; i < plan.accumulators.size(); ++i) {
    state.require({Kind::Accumulator, i});
    for (const auto& [probe, lanes] : plan.accumulators[i].lanes)
      state.require(threshold_of(probe));
    flushes.push_back(use(compiler.flush(plan.accumulators[i])));
    thinning = use(compiler.thin_out());
  }
  if (plan.table.cells.scratch_bytes != 0) {
    starts.push_back(use(compiler.warp_start()));
    warp_end = use(compiler.warp_end());
  }
  if (state.has({Kind::WarpHash})) starts.push_back(use(compiler.warp_hash()));
  if (state.has({Kind::Random})) {
    starts.push_back(use(compiler.seed()));
    draw = use(compiler.draw());
  }
  takes_state = find_state_takers(*this);
}

Port KernelCode::threshold_of(uint32_t probe) const {
  const std::vector<uint32_t>& probes = plan.table.probes;
  const auto position = static_cast<uint32_t>(std::ranges::find(probes, probe) - probes.begin());
  return {Kind::Context, 0, abi::context_bytes(0) + plan.needs.facts_bytes() + 4 * position, 4};
}

const Snippet* KernelCode::use(const Snippet& snippet) {
  for (const Port& port : snippet.ports) {
    if (port.kind != Kind::Accumulator) state.require(port);
  }
  return &snippet;
}

void KernelCode::require_for_site(const CompiledStep& compiled) {
  const Site& site = compiled.step.site;
  if (compiled.uses(Kind::Threshold)) state.require(threshold_of(compiled.step.probe));
  if (compiled.uses(Kind::Hits)) state.require(visits_of(site));
  if (compiled.uses(Kind::Elapsed) && site.ends_thread()) state.require({Kind::Started});
  const bool times_result =
      compiled.uses(Kind::Latency) || (compiled.uses(Kind::Elapsed) && site.is_attempt());
  if (times_result || compiled.reads_registers() || compiled.is_dense) state.require(kOpaqueZero);
}

std::span<const CompiledStep> KernelCode::steps(size_t function, size_t statement,
                                                When when) const {
  const auto found = steps_.find({function, statement, when});
  return found == steps_.end() ? std::span<const CompiledStep>() : found->second;
}

}  // namespace ptxprobe::injector
