#include "cli/specs.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "support/files.h"
#include "support/terminal.h"

namespace ptxprobe::cli {
namespace {

std::filesystem::path builtin_folder() { return install_root() / "share/ptxprobe/probes"; }

/// A line that points an editor to the schema is no comment for people.
std::string first_comment(const std::filesystem::path& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("# ") && !line.starts_with("# yaml-language-server:")) {
      return line.substr(2);
    }
  }
  return {};
}

probes::SpecSource read_source(const SpecArgument& argument) {
  if (argument.kind == SpecArgument::Kind::File) return probes::read_spec_file(argument.value);
  if (argument.kind == SpecArgument::Kind::Builtin) return read_builtin(argument.value);
  return {"-e", argument.value, true};
}

/// The name of a descriptor means another file later, or in another process.
bool can_be_read_again(const SpecArgument& argument) {
  const std::string& path = argument.value;
  return argument.kind == SpecArgument::Kind::File && std::filesystem::is_regular_file(path) &&
         path != "/dev/stdin" && !path.starts_with("/dev/fd/") && !path.starts_with("/proc/self/");
}

}  // namespace

session::SpecText read_specs(const SpecArguments& arguments) {
  session::SpecText text{.overrides = arguments.overrides};
  for (const SpecArgument& argument : arguments.sources) {
    text.sources.push_back(read_source(argument));
    text.paths.push_back(can_be_read_again(argument) ? std::filesystem::absolute(argument.value)
                                                     : "");
  }
  return text;
}

session::CompiledSpec load(const SpecArguments& arguments) {
  return session::CompiledSpec(read_specs(arguments));
}

std::vector<Builtin> builtins() {
  std::vector<Builtin> found;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(builtin_folder(), absent)) {
    if (entry.path().extension() != ".yaml") continue;
    found.push_back({entry.path().stem(), entry.path(), first_comment(entry.path())});
  }
  std::ranges::sort(found, {}, &Builtin::name);
  return found;
}

probes::SpecSource read_builtin(const std::string& name) {
  std::string known;
  for (const Builtin& builtin : builtins()) {
    if (builtin.name == name) return probes::read_spec_file(builtin.path);
    known += (known.empty() ? "" : ", ") + builtin.name;
  }
  if (known.empty()) {
    throw std::runtime_error(fmt::format("there is no built-in spec '{}': none is installed in {}",
                                         name, builtin_folder().string()));
  }
  throw std::runtime_error(
      fmt::format("there is no built-in spec '{}'; the built-ins are: {}", name, known));
}

void warn_of_unmatched(const probes::Spec& spec, const std::vector<bool>& matched) {
  for (size_t i = 0; i < spec.probes.size(); ++i) {
    const probes::Probe& probe = spec.probes[i];
    if (matched[i]) continue;
    print_warning(
        fmt::format("probe '{}' ({}:{}) matched nothing", probe.name, probe.file, probe.line));
  }
}

}  // namespace ptxprobe::cli
