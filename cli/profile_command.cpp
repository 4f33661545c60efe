// `ptxprobe profile`: a run with all measurements, whose rules choose the probes.
#include <ranges>

#include "cli/commands.h"
#include "results/verdict/counters.h"
#include "results/verdict/rules.h"
#include "support/files.h"

namespace ptxprobe::cli {
namespace {

/// Finds a rule's probe among the user's, or else adds the built-in that has it.
class ProbeFinder {
 public:
  explicit ProbeFinder(session::SpecText users)
      : text(std::move(users)), users_(session::CompiledSpec(text).spec) {}

  session::SpecText text;
  std::vector<std::string> added_probes;

  const probes::Probe* find(const std::string& name) {
    if (const probes::Probe* own = find_in(users_, name)) return own;
    for (const Builtin& builtin : builtins()) {
      if (!builtins_.contains(builtin.name))
        builtins_[builtin.name] = probes::load_specs({read_builtin(builtin.name)});
      const probes::Spec& spec = builtins_.at(builtin.name);
      const probes::Probe* found = find_in(spec, name);
      if (found == nullptr) continue;
      if (std::ranges::count(added_probes, name) == 0) {
        text.sources.push_back(read_builtin(builtin.name));
        text.paths.emplace_back();
        for (const probes::Probe& probe : spec.probes) added_probes.push_back(probe.name);
      }
      return found;
    }
    return nullptr;
  }

 private:
  static const probes::Probe* find_in(const probes::Spec& spec, const std::string& name) {
    const auto found = std::ranges::find(spec.probes, name, &probes::Probe::name);
    return found != spec.probes.end() ? &*found : nullptr;
  }

  probes::Spec users_;
  std::map<std::string, probes::Spec> builtins_;
};

}  // namespace

int execute(const ProfileCommand& command) {
  RuleSet rules{{probes::read_spec_file(install_root() / "share/ptxprobe/rules.yaml")}};
  for (const std::string& path : command.rule_files)
    rules.sources.push_back(probes::read_spec_file(path));
  ProbeFinder finder(read_specs(command.run.specs));
  load_rules(rules.sources, [&](const std::string& name) { return finder.find(name); });
  rules.own_probes = finder.added_probes;

  session::RunOptions options = command.run.options;
  options.host_trace = options.stalls = true;
  options.counters.insert(options.counters.begin(), {"memory", "compute", "occupancy"});
  options.counters = metrics_of(options.counters);
  options.rules = std::move(rules);
  return session::run(session::CompiledSpec(std::move(finder.text)), options);
}

}  // namespace ptxprobe::cli
