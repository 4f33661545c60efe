#include "injector/assemble/ptxas.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <ranges>
#include <set>
#include <sstream>
#include <stdexcept>

#include "injector/analysis/slice.h"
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

constexpr size_t kAbsent = std::string_view::npos;

/// The number that ends where `unit` starts, or 0.
uint32_t number_before(std::string_view line, std::string_view unit) {
  const size_t end = line.find(unit);
  if (end == kAbsent) return 0;
  line = line.substr(0, end);
  return leading_number(line.substr(line.find_last_not_of("0123456789") + 1));
}

/// Errors read "ptxas FILE, line 7; error   : MESSAGE" or "ptxas fatal   : MESSAGE".
std::string error_in(std::string_view line) {
  const size_t colon = line.find(" : ");
  if (colon == kAbsent) return {};
  const std::string_view head = line.substr(0, colon + 1);
  if (head.find(" error ") == kAbsent && head.find(" fatal ") == kAbsent) return {};
  std::string message(line.substr(colon + 3));
  const size_t place = head.find(", line ");
  if (place == kAbsent) return message;
  return "line " + std::to_string(leading_number(head.substr(place + 7))) + ": " + message;
}

/// Nothing if no ptxas runs at `path`. A good one is remembered, since Triton loads each kernel as
/// a module of its own, and each module asks.
std::optional<Ptxas> assembler_at(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, Ptxas> known;
  if (access(path.c_str(), X_OK) != 0) return std::nullopt;
  const std::lock_guard lock(mutex);
  try {
    return known.try_emplace(path, path).first->second;
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

struct KnownOption {
  std::string_view name;
  std::string_view short_name;
  bool has_value;
};

constexpr std::string_view kFmad = "--fmad";
constexpr std::string_view kLevel = "--opt-level";
constexpr std::string_view kFastCompile = "--Ofast-compile";
constexpr std::string_view kDebug = "--device-debug";

// The options that affect results. Cache policies do: they decide whether a load sees another
// block's store. So does the register limit, from which `setmaxnreg` starts.
constexpr std::array<KnownOption, 12> kKept = {{
    {kFmad, "-fmad", true},
    {kLevel, "-O", true},
    {kDebug, "-g", false},
    {"--maxrregcount", "-maxrregcount", true},
    {kFastCompile, "-Ofc", true},
    {"--allow-expensive-optimizations", "-allow-expensive-optimizations", true},
    {"--def-load-cache", "-dlcm", true},
    {"--def-store-cache", "-dscm", true},
    {"--force-load-cache", "-flcm", true},
    {"--force-store-cache", "-fscm", true},
    {"--optimize-float-atomics", "-opt-fp-atomics", false},
    {"--legacy-bar-warp-wide-behavior", "-legacy-bar-warp-wide-behavior", false},
}};

}  // namespace

Ptxas::Ptxas(std::string path) : path_(std::move(path)), timeout_(configured_timeout()) {
  const ToolResult result = run_tool({path_, "--version"}, {}, kVersionTimeout);
  if (!result.failure.empty()) {
    throw std::runtime_error(fmt::format("the assembler '{}' {}", path_, result.failure));
  }
  // It prints "ptxas: NVIDIA (R) Ptx optimizing assembler ... release 13.0, V13.0.88".
  constexpr std::string_view kMarker = ", release ";
  const size_t marker = result.log.find(kMarker);
  std::istringstream numbers(marker == kAbsent ? "" : result.log.substr(marker + kMarker.size()));
  char dot = 0;
  if (result.log.find("assembler") == kAbsent ||
      !(numbers >> release_.major >> dot >> release_.minor)) {
    throw std::runtime_error(fmt::format("the assembler '{}' is not a ptxas", path_));
  }
  banner_ = result.log;
}

std::optional<Ptxas> Ptxas::find(DriverRelease driver) {
  std::optional<Ptxas> first;
  for (const std::string& folder : toolkit_folders()) {
    std::optional<Ptxas> ptxas = assembler_at(folder + "/ptxas");
    if (ptxas && ptxas->suits(driver)) return ptxas;
    if (!first) first = std::move(ptxas);
  }
  return first;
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

std::optional<Ptxas> select_ptxas(const std::string& assembler, DriverRelease driver) {
  if (assembler == "auto" || assembler == "driver") return Ptxas::find(driver);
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

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  for (const auto line : std::views::split(text, '\n'))
    lines.emplace_back(line.begin(), line.end());
  return lines;
}

uint32_t leading_number(std::string_view text) {
  uint32_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

bool PtxasLog::lacks_registers() const {
  return error.find("Insufficient registers") != kAbsent ||
         error.find("Register allocation failed") != kAbsent || error.find("regcount") != kAbsent;
}

PtxasLog parse_ptxas_log(std::string_view text) {
  constexpr std::string_view kHeading = "Function properties for ";
  PtxasLog log;
  constexpr std::string_view kKernelHeading = "Compiling entry function '";
  std::string kernel;
  std::string function;  // That of the latest heading.
  for (const std::string_view line : split_lines(text)) {
    if (log.error.empty()) log.error = error_in(line);
    if (const size_t heading = line.find(kKernelHeading); heading != kAbsent) {
      const std::string_view rest = line.substr(heading + kKernelHeading.size());
      kernel = rest.substr(0, rest.find('\''));
    } else if (line.find(": Used ") != kAbsent) {
      log.kernel_registers[kernel] = number_before(line, " registers");
      log.registers = std::max(log.registers, log.kernel_registers[kernel]);
    }
    if (const size_t heading = line.find(kHeading); heading != kAbsent) {
      function = line.substr(heading + kHeading.size());
    } else if (line.find(" bytes stack frame") != kAbsent) {
      uint32_t& frame = log.frames[function];
      frame = std::max(frame, number_before(line, " bytes stack frame"));
    }
    const bool is_cold = function.find(kColdFunctionWord) != kAbsent;
    log.has_cold_functions |= is_cold;
    const uint32_t spilled = is_cold ? 0 : number_before(line, " bytes spill stores");
    log.spill_bytes += spilled;
    log.worst_spill_bytes = std::max(log.worst_spill_bytes, spilled);
    const size_t code = line.find("(C75");
    const size_t end = line.find(") ", code);
    if (end != kAbsent) {
      log.notes.push_back(
          {leading_number(line.substr(code + 2)), std::string(line, end + 2, kAbsent)});
    }
  }
  return log;
}

std::vector<std::string> find_program_tools(pid_t pid, const std::string& tool) {
  const std::string maps = "/proc/" + std::to_string(pid) + "/maps";
  struct stat process{};
  if (stat(maps.c_str(), &process) != 0 || process.st_uid != geteuid()) return {};

  constexpr std::string_view kPackages = "-packages/";  // site-packages, or Debian's dist-packages.
  std::set<std::string> folders;
  std::ifstream lines(maps);
  for (std::string line; std::getline(lines, line);) {
    const size_t start = line.find('/');
    const size_t end = line.rfind(kPackages);
    if (end != std::string::npos)
      folders.insert(line.substr(start, end + kPackages.size() - start));
  }

  std::vector<std::string> paths;
  for (const std::string& folder : folders) {
    for (const std::string& name :
         {"triton/backends/nvidia/bin/" + tool, "triton/backends/nvidia/bin/" + tool + "-blackwell",
          "torch/bin/" + tool, "nvidia/cu13/bin/" + tool, "nvidia/cuda_nvcc/bin/" + tool}) {
      paths.push_back(folder + name);
    }
  }
  return paths;
}

std::vector<Ptxas> find_program_assemblers(pid_t pid) {
  std::vector<Ptxas> found;
  for (const std::string& path : find_program_tools(pid, "ptxas")) {
    if (auto ptxas = assembler_at(path)) found.push_back(std::move(*ptxas));
  }
  return found;
}

AssemblerOptions result_options(std::string_view command_line, const ptxparse::Module& module) {
  std::string text(command_line);
  std::ranges::replace(text, '=', ' ');
  std::istringstream words(text);
  std::map<std::string_view, std::string> values;  // By long name. The last mention wins.
  for (std::string word; words >> word;) {
    if (word.size() == 3 && word.starts_with("-O")) values[kLevel] = word.substr(2);
    for (const KnownOption& option : kKept) {
      if (word != option.name && word != option.short_name) continue;
      std::string value;
      if (!option.has_value || words >> value) values[option.name] = value;
    }
  }
  if (values.erase(kDebug) != 0 || std::ranges::count(module.targets, "debug") != 0) {
    values[kLevel] = "0";
  }
  AssemblerOptions options;
  for (const auto& [name, value] : values) {
    options.words.push_back(std::string(name) + (value.empty() ? "" : "=" + value));
    if ((name == kFmad && value == "false") || (name == kLevel && value == "0") ||
        (name == kFastCompile && value == "max")) {
      options.fuses = false;
    }
  }
  return options;
}

}  // namespace ptxprobe::injector
