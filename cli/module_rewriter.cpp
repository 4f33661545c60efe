#include "cli/module_rewriter.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "cli/kernel_inventory.h"
#include "cli/messages.h"
#include "injector/assemble/ptxas.h"
#include "injector/assemble/twin_assembly.h"
#include "injector/injector.h"
#include "injector/kernel_names.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/builder.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "support/terminal.h"

namespace ptxprobe::cli {
namespace {

/// The oldest architecture that every supported ptxas assembles for.
constexpr uint32_t kOldestAssembledSm = 75;

struct Input {
  const std::string& name;
  const std::string& text;

  [[noreturn]] void fail(const ptxparse::Diagnostic& diagnostic) const {
    throw SourceError(ptxparse::render(diagnostic, name, text));
  }

  ptxparse::Module parse() const {
    const ptxparse::ImageKind kind = ptxparse::identify(text);
    if (kind != ptxparse::ImageKind::kPtx && kind != ptxparse::ImageKind::kUnknown) {
      throw std::runtime_error(name +
                               " is compiled code, and rewrite takes PTX text (from nvcc -ptx); "
                               "`ptxprobe run` probes a program as it is");
    }
    try {
      return ptxparse::parse(text);
    } catch (const ptxparse::ParseError& error) {
      fail(error.diagnostic());
    }
  }

  /// The place of `.version`, which only comments can precede.
  ptxparse::Position header() const {
    size_t at = 0;
    while ((at = text.find_first_not_of(" \t\r\n", at)) != std::string::npos && text[at] == '/') {
      at = text[at + 1] == '/' ? text.find('\n', at) : text.find("*/", at + 2) + 2;
    }
    const std::string_view before = std::string_view(text).substr(0, at);
    return {static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
            static_cast<uint32_t>(before.size() - (before.rfind('\n') + 1) + 1)};
  }
};

/// A refusal concerns the whole module if an empty kernel under the same header gets it too.
void check_module(const ptxparse::Module& module, const Input& input) {
  for (const std::string& name : defined_kernels(module)) {
    if (!injector::is_generated_name(name)) continue;
    const ptxparse::Position place = module.find_function(name)->position;
    input.fail({place.line, place.column, "this module has been rewritten already",
                "rewrite the original PTX, with all the specs at once"});
  }
  ptxparse::Function kernel{.is_kernel = true, .is_definition = true, .name = "empty"};
  kernel.body.emplace_back(ptxparse::make_instruction("ret"));
  const ptxparse::Module bare{module.version, module.targets, module.address_size, {kernel}};
  try {
    injector::check_probeable(bare, kernel.name);
  } catch (const injector::Refusal& refusal) {
    const ptxparse::Position place = input.header();
    input.fail({place.line, place.column,
                fmt::format("this module cannot be probed: {}", refusal.what()),
                "build it for a 64-bit target with a current CUDA toolkit"});
  }
}

class Rewriter {
 public:
  Rewriter(const RewriteSettings& settings, const Input& input, ptxparse::Module original)
      : settings_(settings),
        input_(input),
        options_(injector::result_options(settings.fuses ? "" : "--fmad=false", original)),
        injector_(settings.spec),
        module_(std::move(original)) {}

  /// A twin cannot be taken out again, so one that proves unfit means starting afresh without it.
  const ptxparse::Module& run() {
    const bool has_dynamic_stack = injector::stack_use(module_).is_dynamic();
    for (add_twins(); !fit_twins(); add_twins()) module_ = input_.parse();

    if (!twins_.empty()) {
      // The twins' trees are gone, and a large manifest could not reuse their pages.
      malloc_trim(0);
      injector::Manifest manifest = settings_.manifest;
      manifest.twins = std::move(twins_);
      for (injector::TwinInfo& twin : manifest.twins) twin.has_dynamic_stack = has_dynamic_stack;
      injector::embed_manifest(module_, injector::write_manifest(manifest), input_.text);
      twins_ = std::move(manifest.twins);
    }
    return module_;
  }

  void report(std::vector<bool>& matched) const {
    for (const injector::TwinInfo& twin : twins_) {
      for (const uint32_t probe : twin.table.probes) matched[probe] = true;
      std::vector<std::string> warnings = twin.warnings;
      warnings.insert(warnings.end(), twin.gaps.begin(), twin.gaps.end());
      if (const auto found = trial_warnings_.find(twin.original); found != trial_warnings_.end()) {
        warnings.push_back(found->second);
      }
      for (const std::string& warning : warnings) {
        print_warning(fmt::format("{}: kernel '{}': {}", input_.name, twin.table.kernel, warning));
      }
    }
    for (const auto& [kernel, refusal] : refusals_) {
      const probes::KernelNames names = injector::kernel_names(kernel);
      ptxparse::Position place = refusal.position();
      if (place.line == 0) place = module_.find_function(kernel)->position;
      print_warning(fmt::format("{}:{}:{}: kernel '{}' is left unprobed: {}\n  remedy: {}",
                                input_.name, place.line, place.column, names.short_name,
                                explain(refusal.outcome(), refusal.what()),
                                abi::describe(refusal.outcome()).remedy));
      // Its probes may well have had sites here; this warning is what explains their silence.
      for (size_t i = 0; i < matched.size(); ++i) {
        if (settings_.spec.probes[i].matches(names)) matched[i] = true;
      }
    }
  }

 private:
  bool is_selected(const probes::KernelNames& names) const {
    return probes::selects(settings_.kernels, names) &&
           std::ranges::any_of(settings_.spec.probes,
                               [&](const probes::Probe& probe) { return probe.matches(names); });
  }

  void add_twins() {
    twins_.clear();
    injector::HostModule host(module_);
    for (const std::string& kernel : defined_kernels(module_)) {
      add_twin(host, kernel);
      host.print_added_bodies();
    }
  }

  void add_twin(injector::HostModule& host, const std::string& kernel) {
    if (refusals_.contains(kernel) || !is_selected(injector::kernel_names(kernel))) return;
    injector::TwinOptions options{.fuses = options_.fuses};
    if (settings_.naive) options.mode.optimisation = injector::Optimisation::None;
    options.machine_code = [this](const ptxparse::Module& module) -> std::optional<std::string> {
      if (!settings_.ptxas) return std::nullopt;
      return settings_.ptxas->machine_code(module, architecture_of(module), options_.words);
    };
    options.cubin_with_lines = [this](const std::string& ptx) -> std::optional<std::string> {
      if (!settings_.ptxas) return std::nullopt;
      return settings_.ptxas->cubin_with_lines(ptx, architecture_of(module_), options_.words);
    };
    try {
      twins_.push_back(injector_.add_twin(host, kernel, options));
    } catch (const injector::NoSites& none) {
      if (!none.gaps().empty()) {
        refusals_.emplace(kernel,
                          injector::Refusal(abi::Outcome::UnsupportedPtx, none.gaps().front()));
      }
    } catch (const injector::Refusal& refusal) {
      if (abi::is_unwanted(refusal.outcome())) refusals_.emplace(kernel, refusal);
    } catch (const ptxparse::ParseError& error) {
      input_.fail(placed(error, *module_.find_function(kernel)));
    }
  }

  /// Returns whether all of them can stay.
  bool fit_twins() {
    if (settings_.skips_trial || !settings_.ptxas || twins_.empty()) return true;
    std::map<std::string, std::string> names;
    for (const injector::TwinInfo& twin : twins_) names[twin.original] = twin.name;
    injector::OwnTwinsFit fit = injector::fit_own_twins(
        module_, names,
        [this](const std::vector<std::string>& kernels) { return assemble(kernels); });
    refusals_.insert(fit.refusals.begin(), fit.refusals.end());
    trial_warnings_ = std::move(fit.warnings);
    return fit.refusals.empty();
  }

  injector::Assembly assemble(const std::vector<std::string>& kernels) const {
    std::vector<std::string> words = options_.words;
    for (const std::string& kernel : kernels) words.push_back("--entry=" + kernel);
    return settings_.ptxas->assemble(ptxparse::print(injector::without_debug_target(module_)),
                                     architecture_of(module_), words);
  }

  static ptxparse::Architecture architecture_of(const ptxparse::Module& module) {
    ptxparse::Architecture architecture = injector::target_of(module);
    architecture.sm = std::max(architecture.sm, kOldestAssembledSm);
    return architecture;
  }

  const RewriteSettings& settings_;
  const Input& input_;
  injector::AssemblerOptions options_;
  injector::Injector injector_;
  ptxparse::Module module_;
  std::vector<injector::TwinInfo> twins_;
  std::map<std::string, injector::Refusal> refusals_;  ///< By kernel.
  std::map<std::string, std::string> trial_warnings_;  ///< Likewise.
};

}  // namespace

std::string rewrite_module(const std::string& name, const std::string& text,
                           const RewriteSettings& settings, std::vector<bool>& matched) {
  const Input input{name, text};
  ptxparse::Module original = input.parse();
  if (settings.spec.probes.empty()) return ptxparse::print(original);
  check_module(original, input);
  Rewriter rewriter(settings, input, std::move(original));
  const ptxparse::Module& rewritten = rewriter.run();
  rewriter.report(matched);
  return ptxparse::print(rewritten);
}

}  // namespace ptxprobe::cli
