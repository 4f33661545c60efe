#include "injector/injector.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "injector/code/user_code.h"
#include "injector/dump.h"
#include "injector/rewrite/rounding.h"
#include "injector/rewrite/twin_module.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

uint64_t align_up(uint64_t offset, uint64_t to) { return (offset + to - 1) / to * to; }

/// A twin in its own module has its own copies of functions, at other addresses, and can link only
/// with what the driver supplies. Throws Refusal if the kernel needs more.
void check_standalone(const Slice& slice) {
  for (const Function* external : slice.externals) {
    const std::string& name = external->name;
    if (name.find("cuda") != name.npos && name.find("LaunchDevice") != name.npos)
      throw Refusal(abi::Outcome::DeviceLaunch, "it calls " + name, external->position);
  }
  if (slice.function_pointer) {
    throw Refusal(abi::Outcome::IndirectCall, "the address of a function is used here",
                  *slice.function_pointer);
  }
  static constexpr std::array<std::string_view, 4> kSystemCalls = {"vprintf", "malloc", "free",
                                                                   "__assertfail"};
  for (const Function* external : slice.externals) {
    if (std::ranges::find(kSystemCalls, external->name) == kSystemCalls.end()) {
      throw Refusal(abi::Outcome::ExternalCall, "it calls " + external->name, external->position);
    }
  }
  if (const Variable* variable = find_static_variable(slice)) {
    throw Refusal(abi::Outcome::ModuleState,
                  "the variable " + variable->name + " is declared inside a function",
                  variable->position);
  }
}

/// Code for events and hash tables can diverge a warp.
void check_votes(const Slice& slice, const Plan& plan) {
  const bool has_calls =
      slice.functions.size() > 1 || !slice.externals.empty() || slice.function_pointer;
  if (!has_calls ||
      (plan.table.emitters.empty() && plan.table.cells.slots == 0 && plan.checks.empty()))
    return;
  if (const Instruction* vote = find_crowded_vote(slice)) {
    throw Refusal(abi::Outcome::Registers, "these votes may leave ptxas no predicate register",
                  vote->position);
  }
}

uint32_t context_offset(const Slice& slice, uint32_t context_bytes) {
  const Function& kernel = slice.kernel();
  uint64_t end = 0;
  for (const Variable& param : kernel.params) {
    if (param.byte_size() == 0) {
      throw Refusal(abi::Outcome::UnsupportedPtx, "parameter " + param.name + " has no known size",
                    param.position);
    }
    end = align_up(end, param.alignment()) + param.byte_size();
  }
  end = align_up(end, alignof(abi::LaunchContext));
  if (end + context_bytes > max_parameter_bytes(slice.module)) {
    throw Refusal(abi::Outcome::UnsupportedPtx, "its parameters leave no room for one more",
                  kernel.position);
  }
  return end;
}

struct ProbedFunctions {
  std::vector<Function> functions;  ///< In the slice's order, and then those of the checks.
  TwinInfo info;
  uint32_t parameter_bytes = 0;
  Delivery delivery = Delivery::Buffered;
};

ProbedFunctions probe(const Slice& slice, const probes::Spec& spec, ProbeCompiler& compiler,
                      const TwinOptions& options) {
  const auto machine_accesses = [&] {
    if (!options.machine_opcodes.empty()) return MachineAccesses();
    return find_machine_accesses(slice, unprobed_module(slice, copy_functions(slice)),
                                 options.cubin_with_lines);
  };
  const KernelSites sites(slice, machine_accesses, options.machine_opcodes);
  const auto dump = [&](std::string_view stage, const auto& text) {
    if (options.dump) options.dump(stage, text());
  };
  dump("sites.txt", [&] { return dump_sites(sites); });
  Plan plan = make_plan(sites, spec, options);
  dump("plan.txt", [&] { return dump_plan(sites, spec, plan); });
  check_votes(slice, plan);
  ProbedFunctions result{copy_functions(slice),
                         {.original = slice.kernel().name,
                          .name = slice.kernel().name,
                          .parameter_count = static_cast<uint32_t>(slice.kernel().params.size()),
                          .context_offset = context_offset(slice, plan.context_bytes()),
                          .warnings = plan.warnings,
                          .needs = plan.needs,
                          .gaps = plan.gaps}};
  const std::vector<Fusion> fusions = keep_rounding(result.functions, slice, plan, options);
  compiler.forget_uses();
  const KernelCode code(sites, plan, compiler);
  StepPoints points;
  for (size_t i = 0; i < slice.functions.size(); ++i) {
    Function& function = result.functions[i];
    std::vector<Function> added;
    if (code.needs_state.contains(i))
      added = instrument(function, i, code, fusions[i], points, result.info.warnings);
    inline_user_code(function, spec);
    if (slice.has_setmaxnreg) {
      inline_device_functions(function, added, plan.delivery);
    } else {
      std::ranges::move(added, std::back_inserter(result.functions));
    }
  }
  dump("snippets.txt", [&] { return dump_snippets(compiler); });
  dump("placement.txt", [&] { return dump_placement(sites, spec, plan, points); });
  dump("rewritten.ptx", [&] { return dump_functions(result.functions); });
  result.parameter_bytes = result.info.context_offset + plan.context_bytes();
  result.delivery = plan.delivery;
  result.info.table = std::move(plan.table);
  return result;
}

}  // namespace

Injector::Injector(const probes::Spec& spec)
    : spec_(spec), compiler_(std::make_unique<ProbeCompiler>()) {}
Injector::~Injector() = default;

std::vector<abi::Site> Injector::match(const Module& module, std::string_view kernel) const {
  return match(ModuleIndex(module), kernel);
}

std::vector<abi::Site> Injector::match(const ModuleIndex& module, std::string_view kernel) const {
  const Slice slice(module, kernel);
  return make_plan(KernelSites(slice), spec_, {}).table.sites;
}

Twin Injector::make_twin(const Module& module, std::string_view kernel,
                         const TwinOptions& options) {
  const Slice slice(module, kernel);
  check_standalone(slice);  // First: the matching sites may be in code that is not here.
  ProbedFunctions probed = probe(slice, spec_, *compiler_, options);
  if (probed.info.needs.memory_map && probed.info.needs.variables.empty())
    note_reached_memory(slice, probed.info.needs);
  SharedVariables variables = share_variables(probed.functions, slice);
  Module twin = standalone_module(slice, std::move(variables.declarations),
                                  std::move(probed.functions), probed.delivery);
  if (!spec_.functions.empty()) hoist_static_variables(twin);  // The tables of the user's code.
  fit_target(twin, 0, probed.parameter_bytes);
  return {std::move(twin), std::move(probed.info), std::move(variables.table)};
}

TwinInfo Injector::add_twin(Module& module, std::string_view kernel, const TwinOptions& options) {
  HostModule host(module);
  return add_twin(host, kernel, options);
}

TwinInfo Injector::add_twin(HostModule& host, std::string_view kernel, const TwinOptions& options) {
  std::optional<Slice> slice(std::in_place, host.index(), kernel);
  if (find_static_variable(*slice) != nullptr) {
    host.hoist_static_variables();
    slice.emplace(host.index(), kernel);
  }
  ProbedFunctions probed = probe(*slice, spec_, *compiler_, options);
  if (probed.info.needs.memory_map) {
    throw Refusal(abi::Outcome::UnsupportedPtx, "`bounds` cannot be embedded in a module");
  }
  if (slice->function_pointer) {
    probed.info.warnings.emplace_back("functions that it calls through pointers are not probed");
  }
  slice.reset();
  const size_t first_item = host.module().items.size();
  probed.info.name = append_clones(host, std::move(probed.functions));
  fit_target(host.module(), first_item, probed.parameter_bytes);
  if (!spec_.functions.empty()) host.hoist_static_variables();
  return std::move(probed.info);
}

void check_probeable(const Module& module, std::string_view kernel) {
  check_probeable(ModuleIndex(module), kernel);
}

void check_probeable(const ModuleIndex& module, std::string_view kernel) {
  const Slice slice(module, kernel);
  check_standalone(slice);
  context_offset(slice, abi::context_bytes(1));
  std::vector<Function> copies = copy_functions(slice);
  share_variables(copies, slice);
}

Module isolate_kernel(const Module& module, std::string_view kernel) {
  const Slice slice(module, kernel);
  return unprobed_module(slice, copy_functions(slice));
}

bool is_generated_name(std::string_view name) { return name.starts_with(kGeneratedPrefix); }

}  // namespace ptxprobe::injector
