#include "injector/dump.h"

#include <fmt/format.h>

#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

/// "site 3 (load, k line 9)".
std::string label_of(const KernelSites& sites, const CodeSite& site) {
  const abi::Site shown = Facts(sites, site).describe(0);
  return fmt::format("site {} ({}, {} line {})", shown.id, shown.at, shown.function,
                     shown.ptx_line);
}

std::string label_of(const KernelSites& sites, const probes::Spec& spec, const Step& step) {
  return fmt::format("probe {} at {}", spec.probes[step.probe].name, label_of(sites, step.site));
}

}  // namespace

std::string dump_sites(const KernelSites& sites) {
  std::string text;
  for (const CodeSite& site : sites.all()) {
    text += fmt::format("{} in block {}", label_of(sites, site), site.block);
    if (site.loop) text += fmt::format(", loop {}", *site.loop);
    text += site.is_instruction() ? ": " + site.instruction->full_opcode() + '\n' : "\n";
  }
  return text;
}

std::string dump_plan(const KernelSites& sites, const probes::Spec& spec, const Plan& plan) {
  std::string text;
  for (const Step& step : plan.steps) {
    text += fmt::format("{}\n{}", label_of(sites, spec, step), to_string(step.action));
    if (step.pass) {
      text += fmt::format("  {} go to counter {} of stripes {}\n",
                          is_usual_case(step.pass->passes) ? "usual passes" : "passes",
                          step.pass->index, step.pass->stripes);
    }
    const Storage storage = step.action.storage;
    for (size_t i = 0; i < step.targets.size(); ++i) {
      const CellRef& target = step.targets[i];
      text += fmt::format("  update {} goes to cell {}", i, target.cell);
      if (uses_accumulators(storage))
        text += fmt::format(" via accumulator {}", target.accumulator);
      if (storage == Storage::Lanes) text += fmt::format(", lane {}", target.lane);
      if (storage == Storage::BitField) text += fmt::format(", field {}", target.lane);
      text += '\n';
    }
  }
  for (const std::string& gap : plan.gaps) text += "gap: " + gap + '\n';
  return text;
}

std::string dump_snippets(const ProbeCompiler& compiler) {
  std::string text;
  for (const auto& [key, snippet] : compiler.uses()) {
    text += fmt::format("snippet {}\n", key);
    for (size_t i = 0; i < snippet->args.size(); ++i) {
      text += fmt::format("  {} is {}\n", arg_name(i), to_string(snippet->args[i]));
    }
    text +=
        print(ptxparse::Function{.is_definition = true, .name = "snippet", .body = snippet->body});
    text += '\n';
  }
  return text;
}

std::string dump_placement(const KernelSites& sites, const probes::Spec& spec, const Plan& plan,
                           const StepPoints& points) {
  std::string text;
  for (const Step& step : plan.steps) {
    std::string place = "at its site";
    if (const auto point = points.find(&step); point != points.end()) {
      const FunctionView& view = sites.view(step.site);
      size_t at = point->second;
      while (at < view.function.body.size() && view.instruction(at) == nullptr) ++at;
      const ptxparse::Instruction* next = view.instruction(at);
      place = next == nullptr
                  ? "at the function's end"
                  : fmt::format("before {} on line {}", next->full_opcode(), next->position.line);
    }
    text += fmt::format("{} runs {}\n", label_of(sites, spec, step), place);
  }
  return text;
}

std::string dump_functions(const std::vector<ptxparse::Function>& functions) {
  std::string text;
  for (const ptxparse::Function& function : functions) text += print(function);
  return text;
}

}  // namespace ptxprobe::injector
