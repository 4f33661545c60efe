#include "session/profile/profiling.h"

#include <cstdlib>

#include "support/files.h"
#include "support/search_path.h"

namespace ptxprobe::session {

std::vector<std::string> cupti_paths() {
  if (const char* own = std::getenv("PTXPROBE_CUPTI"); own != nullptr && *own != '\0') return {own};
  std::vector<std::string> folders = {"", install_root() / "cupti/lib/"};
  for (const std::string& tools : toolkit_folders()) {
    for (const char* folder : {"/../lib64/", "/../lib/", "/../extras/CUPTI/lib64/"})
      folders.push_back(tools + folder);
  }
  for (const std::string& folder : wheel_folders("lib")) folders.push_back(folder + "/");
  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) paths.push_back(folder + name);
  }
  return paths;
}

Profiling::Profiling(const RunOptions& options, const probes::Spec& spec, Gatherer& gatherer,
                     RunNotes& notes)
    : settings{options.stalls, options.counters, options.rules.has_value(),
               options.measures() ? cupti_paths() : std::vector<std::string>()},
      sensors(gatherer, notes),
      rule_set_(options.rules),
      has_users_probes_(std::ranges::any_of(
          spec.probes, [&](const probes::Probe& probe) { return !is_own(probe.name); })) {
  if (!rule_set_) return;
  rules_ = load_rules(rule_set_->sources, [&](const std::string& name) {
    const auto found = std::ranges::find(spec.probes, name, &probes::Probe::name);
    return found != spec.probes.end() ? &*found : nullptr;
  });
}

bool Profiling::choose_probes(const std::string& kernel, const KernelProfile& profile) {
  bool has_any = has_users_probes_;
  for (const Rule& rule : rules_) {
    if (!rule.wants_probe(profile)) continue;
    has_any = true;
    const std::lock_guard lock(mutex_);
    chosen_.emplace(kernel, rule.probe);
  }
  return has_any;
}

bool Profiling::is_own(const std::string& probe) const {
  return rule_set_ && std::ranges::count(rule_set_->own_probes, probe) != 0;
}

ProbeSet Profiling::left_out(const probes::Spec& spec, const std::string& kernel) const {
  const std::lock_guard lock(mutex_);
  ProbeSet probes;
  for (size_t i = 0; i < spec.probes.size(); ++i) {
    const std::string& name = spec.probes[i].name;
    probes[i] = is_own(name) && !chosen_.contains({kernel, name});
  }
  return probes;
}

}  // namespace ptxprobe::session
