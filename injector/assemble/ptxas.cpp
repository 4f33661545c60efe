#include "injector/assemble/ptxas.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "ptxparse/printer.h"
#include "support/search_path.h"
#include "support/subprocess.h"

namespace ptxprobe::injector {
namespace {

constexpr std::chrono::seconds kVersionTimeout{30};

std::chrono::milliseconds configured_timeout() {
  const char* text = std::getenv("PTXPROBE_PTXAS_TIMEOUT");
  if (text == nullptr || *text == '\0') return Ptxas::kTimeout;
  char* end = nullptr;
  const double seconds = std::strtod(text, &end);
  if (*end != '\0' || !(seconds >= 0.001 && seconds <= 1e6)) {
    throw std::invalid_argument(fmt::format(
        "PTXPROBE_PTXAS_TIMEOUT is '{}', not a number of seconds from 0.001 to 1000000", text));
  }
  return std::chrono::round<std::chrono::milliseconds>(std::chrono::duration<double>(seconds));
}

std::vector<std::string> candidate_paths() {
  std::vector<std::string> paths;
  for (const std::string& folder : search_path_folders()) paths.push_back(folder + "/ptxas");
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* root = std::getenv(variable)) paths.push_back(std::string(root) + "/bin/ptxas");
  }
  paths.emplace_back("/usr/local/cuda/bin/ptxas");
  return paths;
}

/// Reads "ptxas: ... Cuda compilation tools, release 13.0, V13.0.88".
std::optional<ptxparse::Version> release_in(const std::string& banner) {
  constexpr std::string_view kMarker = ", release ";
  const size_t marker = banner.find(kMarker);
  if (marker == std::string::npos || banner.find("assembler") == std::string::npos) return {};
  std::istringstream numbers(banner.substr(marker + kMarker.size()));
  ptxparse::Version release;
  char dot = 0;
  if (!(numbers >> release.major >> dot >> release.minor)) return {};
  return release;
}

}  // namespace

Ptxas::Ptxas(std::string path) : path_(std::move(path)), timeout_(configured_timeout()) {
  const ToolResult result = run_tool({path_, "--version"}, {}, kVersionTimeout);
  if (!result.failure.empty()) {
    throw std::runtime_error(fmt::format("the assembler '{}' {}", path_, result.failure));
  }
  const std::optional<ptxparse::Version> release = release_in(result.log);
  if (!release) throw std::runtime_error(fmt::format("the assembler '{}' is not a ptxas", path_));
  release_ = *release;
  banner_ = result.log;
}

std::optional<Ptxas> Ptxas::find() {
  for (const std::string& path : candidate_paths()) {
    if (access(path.c_str(), X_OK) != 0) continue;
    try {
      return Ptxas(path);
    } catch (const std::runtime_error&) {
      continue;
    }
  }
  return std::nullopt;
}

Assembly Ptxas::assemble(std::string_view ptx, ptxparse::Architecture architecture,
                         const std::vector<std::string>& options) const {
  std::vector<std::string> command = {path_, "-v", "-arch=" + architecture.name()};
  command.insert(command.end(), options.begin(), options.end());
  command.insert(command.end(), {"-o", kToolOutput, kToolInput});
  ToolResult result = run_tool(command, ptx, timeout_);

  Assembly assembly{.log = parse_ptxas_log(result.log)};
  if (result.failure.empty()) assembly.cubin = std::move(result.output);
  if (!assembly.ok() && assembly.log.error.empty()) {
    assembly.log.error = result.failure.empty() ? "wrote no code" : result.failure;
  }
  return assembly;
}

std::optional<std::string> Ptxas::machine_code(const ptxparse::Module& module,
                                               ptxparse::Architecture architecture,
                                               const std::vector<std::string>& options) const {
  const Assembly assembly =
      assemble(ptxparse::print(without_debug_target(module)), architecture, options);
  if (!assembly.ok()) return std::nullopt;
  auto sections = ptxparse::Cubin(assembly.cubin).sections();
  std::ranges::sort(sections, {}, &ptxparse::Cubin::Section::name);
  std::string code;
  for (const auto& section : sections) {
    if (section.name.starts_with(".text.")) code += section.bytes;
  }
  return code;
}

std::optional<std::string> Ptxas::cubin_with_lines(std::string_view ptx,
                                                   ptxparse::Architecture architecture,
                                                   std::vector<std::string> options) const {
  options.emplace_back("-lineinfo");
  Assembly assembly = assemble(ptx, architecture, options);
  return assembly.ok() ? std::optional(std::move(assembly.cubin)) : std::nullopt;
}

std::optional<Ptxas> select_ptxas(const std::string& assembler) {
  if (assembler == "auto" || assembler == "driver") return Ptxas::find();
  return Ptxas(assembler);
}

ptxparse::Architecture target_of(const ptxparse::Module& module) {
  const std::string_view name = module.architecture();
  const bool has_suffix = name.ends_with('a') || name.ends_with('f');
  return {module.sm(), has_suffix ? name.back() : '\0'};
}

ptxparse::Module without_debug_target(ptxparse::Module module) {
  std::erase(module.targets, "debug");
  return module;
}

}  // namespace ptxprobe::injector
