#include "injector/rewrite/kernel_code.h"

#include <algorithm>

#include "injector/checks/check_code.h"
#include "injector/rewrite/code_budget.h"
#include "injector/rewrite/stripe_writer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using probes::AttachPoint;

std::string type_of(const SnippetArg& arg) { return 'b' + std::to_string(arg.bits()); }

std::set<size_t> functions_needing_state(const KernelCode& code) {
  const std::vector<FunctionView>& functions = code.sites.slice().functions;
  std::vector<std::vector<size_t>> callers(functions.size());
  std::vector<size_t> probed = {0};
  for (size_t caller = 0; caller < functions.size(); ++caller) {
    for (const auto& [statement, callee] : functions[caller].calls)
      callers[callee].push_back(caller);
    const auto has_code = [&](const auto& check) { return check->has_code_in(caller); };
    if (!code.by_function[caller].empty() || std::ranges::any_of(code.plan.checks, has_code))
      probed.push_back(caller);
  }
  for (const CodeSite& site : code.sites.all()) {
    if (site.ends_thread() && code.ends_threads()) probed.push_back(site.function);
  }
  return reachable(probed, [&](size_t function) { return callers[function]; });
}

bool adds_to_stripe(const Plan& plan, const Step& step) {
  if (!step.pass) return false;
  if (is_usual_case(step.pass->passes)) return true;
  const Run::End end = plan.runs[step.pass->run].end;
  return step.pass->ends_run && (end == Run::End::Adds || end == Run::End::Collects);
}

/// Orders the steps at one statement: by attach point, then by instruction (a call's argument
/// stores share a statement), with a region's opening last, then by probe.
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

void ThreadState::require(const SnippetArg& arg) {
  if (arg.changes() || arg.kind == ArgKind::Context || arg.kind == ArgKind::Param ||
      arg.kind == ArgKind::Started) {
    slots_.emplace(arg, slots_.size());
  }
}

void ThreadState::declare_registers(BodyBuilder& out) const {
  for (const auto& [arg, slot] : slots_) {
    out.declare(make_register(type_of(arg), register_of(arg).name));
  }
}

void ThreadState::load_parameter(BodyBuilder& out, const SnippetArg& arg,
                                 const Variable& param) const {
  const Operand value = register_of(arg);
  if (arg.offset % arg.bytes == 0 && param.alignment() >= arg.bytes) {
    out.add("ld.param.u" + std::to_string(arg.bytes * 8), {value, address(param.name, arg.offset)});
    return;
  }
  // A misaligned load would fault.
  Temporaries temporaries(out);
  const Operand byte = temporaries.take("b64");
  out.add("mov.b64", {value, integer(0)});
  for (uint32_t i = arg.bytes; i-- > 0;) {
    out.add("ld.param.u8", {byte, address(param.name, arg.offset + i)});
    out.add("shl.b64", {value, value, integer(8)});
    out.add("or.b64", {value, value, byte});
  }
}

void ThreadState::enter_kernel(BodyBuilder& out, const Function& kernel, bool has_frame) const {
  declare_registers(out);
  for (const auto& [arg, slot] : slots_) {
    if (arg.changes()) {
      out.add("mov." + type_of(arg), {register_of(arg), integer(0)});
    } else if (arg.kind == ArgKind::Started) {
      out.add("mov.u64", {register_of(arg), name("%clock64")});
    } else {
      load_parameter(out, arg,
                     arg.kind == ArgKind::Context ? context_parameter() : kernel.params[arg.index]);
    }
  }
  if (!has_frame) return;
  const std::string frame = out.fresh_name("frame_memory");
  out.declare(make_bytes(Space::kLocal, frame, 8 * std::max<size_t>(slots_.size(), 1), 8));
  out.declare(frame_parameter());
  out.add("mov.u64", {name(frame_parameter().name), name(frame)});
  transfer(out, true, false);
}

void ThreadState::transfer(BodyBuilder& out, bool to_frame, bool changing) const {
  for (const auto& [arg, slot] : slots_) {
    if (arg.changes() != changing) continue;
    const Operand place = address(frame_parameter().name, int64_t{slot} * 8);
    if (to_frame) {
      out.add("st.local." + type_of(arg), {place, register_of(arg)});
    } else {
      out.add("ld.local." + type_of(arg), {register_of(arg), place});
    }
  }
}

std::vector<SnippetArg> CompiledStep::inputs() const {
  std::vector<SnippetArg> all = snippet.args;
  if (action.is_noted) all.insert(all.end(), gate->args.begin(), gate->args.end());
  return all;
}

bool CompiledStep::times_inside() const {
  if (site.ends_thread() || site.point == AttachPoint::KernelEntry) return false;
  return site.point == AttachPoint::Region || uses(ArgKind::Clock) || uses(ArgKind::Time) ||
         uses(ArgKind::Latency) || uses(ArgKind::Elapsed);
}

bool CompiledStep::reads_registers() const {
  return std::ranges::any_of(inputs(), [](const SnippetArg& arg) {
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
  const std::set<const Step*> called = choose_called_steps(sites, plan, compiler);
  const std::set<const Step*> looped = choose_looped_steps(sites, plan, compiler);
  std::multimap<Order, const Step*> in_order;
  for (const Step& step : plan.steps) in_order.emplace(order_of(step), &step);
  for (const auto& [order, step] : in_order) {
    const CodeSite& site = step->site;
    const Action& action = step->action;
    const CompiledStep compiled{*step,
                                *use(compiler.action(action)),
                                action.is_gated ? use(compiler.gate(action)) : nullptr,
                                called.contains(step),
                                looped.contains(step),
                                adds_to_stripe(plan, *step)};
    if (compiled.uses(ArgKind::Threshold)) state.require(threshold_of(step->probe));
    if (compiled.uses(ArgKind::LentShards)) state.require(lent_shards());
    if (action.has_sharded_row && lent_key == nullptr) {
      lent_key = use(compiler.lent_key(action));
      sharded_group = step->group;
    }
    if (compiled.uses(ArgKind::Hits)) state.require(visits_of(site));
    if (compiled.uses(ArgKind::Elapsed) && site.ends_thread()) state.require({ArgKind::Started});
    if (compiled.uses(ArgKind::Latency) || (compiled.uses(ArgKind::Elapsed) && site.is_poll()) ||
        compiled.reads_registers() || action.writes_inline) {
      state.require(kOpaqueZero);
    }
    by_function[site.function].push_back(compiled);
    const bool is_entry =
        site.point == AttachPoint::KernelEntry || site.point == AttachPoint::FunctionEntry;
    const When when = site.ends_thread() ? When::AtThreadEnd
                      : is_entry         ? When::AtEntry
                                         : When::AtStatement;
    steps_[{site.function, site.statement, when}].push_back(compiled);
  }
  require_stripe_state(*this);
  hashes_at_entry = state.has({ArgKind::WarpHash});
  for (uint32_t i = 0; i < plan.accumulators.size(); ++i) {
    state.require(accumulator(i));
    for (const auto& [probe, lanes] : plan.accumulators[i].lanes)
      state.require(threshold_of(probe));
    flushes.push_back(use(compiler.flush(plan.accumulators[i], plan.has_redux)));
    drop_unsampled = use(compiler.get("drop unsampled", lower_drop_unsampled));
  }
  if (plan.table.cells.scratch_bytes != 0) warp_end = use(compiler.get("warp end", lower_warp_end));
  if (state.has({ArgKind::WarpHash})) {
    warp_number = use(compiler.get("warp number", lower_warp_number));
    warp_hash = use(compiler.get("warp hash", lower_warp_hash));
  }
  if (state.has({ArgKind::Random})) {
    seed = use(compiler.get("seed", lower_seed));
    draw = use(compiler.get("draw", lower_draw));
  }
  require_check_state(plan, state);
  needs_state = functions_needing_state(*this);
}

bool KernelCode::ends_threads() const {
  return !flushes.empty() || warp_end != nullptr ||
         std::ranges::any_of(plan.stripes, &Stripes::needs_flush) ||
         std::ranges::any_of(plan.checks, &Check::ends_threads);
}

SnippetArg KernelCode::threshold_of(uint32_t probe) const {
  const std::vector<uint32_t>& probes = plan.table.probes;
  const auto position = static_cast<uint32_t>(std::ranges::find(probes, probe) - probes.begin());
  return {ArgKind::Context, 0, abi::context_bytes(0) + plan.needs.facts_bytes() + 4 * position, 4};
}

const Snippet* KernelCode::use(const Snippet& snippet) {
  for (const SnippetArg& arg : snippet.args) {
    if (arg.kind != ArgKind::Accumulator && arg.kind != ArgKind::BitFields) state.require(arg);
  }
  return &snippet;
}

std::span<const CompiledStep> KernelCode::steps(size_t function, size_t statement,
                                                When when) const {
  const auto found = steps_.find({function, statement, when});
  return found == steps_.end() ? std::span<const CompiledStep>() : found->second;
}

}  // namespace ptxprobe::injector
