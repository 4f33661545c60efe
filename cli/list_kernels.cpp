// `ptxprobe list FILE`: kernels, whether they can be probed, and the sites that a spec matches.
#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/kernel_inventory.h"
#include "cli/messages.h"
#include "injector/injector.h"
#include "injector/kernel_names.h"
#include "injector/rewrite/twin_module.h"
#include "injector/service/manifest.h"
#include "lifter/closed_libraries.h"
#include "lifter/lifter.h"
#include "probes/catalogue.h"
#include "ptxparse/limits.h"
#include "report/text/text_table.h"
#include "support/files.h"
#include "support/json.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::cli {
namespace {

struct ListedKernel {
  const KernelForms& forms;
  probes::KernelNames names;
  abi::Outcome outcome = abi::Outcome::Probed;
  std::string detail;
  std::vector<abi::Site> sites;
  bool rewritable = false;

  bool probeable() const { return outcome == abi::Outcome::Probed; }
  /// Whether `run` would try its machine code.
  bool may_be_lifted() const {
    return outcome == abi::Outcome::NoPtx &&
           std::ranges::any_of(forms.machine_code, [](const std::string& name) {
             return std::ranges::count(lifter::kLiftedArchitectures, std::stoul(name.substr(3))) !=
                    0;
           });
  }
};

std::string joined(const std::vector<std::string>& words) {
  return words.empty() ? "none" : fmt::format("{}", fmt::join(words, " "));
}

std::string site_table(const ListedKernel& kernel, const probes::Spec& spec) {
  using Site = const abi::Site&;
  Table table;
  TableBuilder columns(table, kernel.sites);
  columns.add({"", "probe", Unit::Text}, [&](Site site) { return spec.probes[site.probe].name; });
  columns.add({"", "at", Unit::Text}, &abi::Site::at);
  columns.add({"", "site", Unit::Plain}, &abi::Site::id);
  columns.add({"", "PTX line", Unit::Plain}, &abi::Site::ptx_line);
  columns.add({"", "opcode", Unit::Text}, &abi::Site::opcode);
  columns.add({"", "source", Unit::Text}, [&](Site site) {
    const std::string place = site.file.empty() ? "" : Location::of("", site).text() + ' ';
    const bool is_in_kernel =
        site.function == kernel.names.mangled || site.function == kernel.names.short_name;
    return is_in_kernel ? place : place + "in " + injector::kernel_names(site.function).short_name;
  });
  return report::rows_text(table, nullptr, "  ");
}

std::string as_text(const ListedKernel& kernel, const probes::Spec& spec) {
  std::string out = fmt::format("{}\n  {}; PTX: {}; machine code: {}\n", kernel.names.demangled,
                                kernel.probeable()       ? "probeable"
                                : kernel.may_be_lifted() ? "needs lifting"
                                                         : "not probeable",
                                joined(kernel.forms.ptx), joined(kernel.forms.machine_code));
  if (!kernel.forms.embedded.empty()) {
    out += fmt::format("  embedded probes: {}\n", joined(kernel.forms.embedded));
  }
  if (kernel.may_be_lifted()) {
    out += "  `run` lifts its machine code if it can; `ptxprobe lift` shows whether it can\n";
  } else if (!kernel.probeable()) {
    out += fmt::format("  why: {}\n  remedy: {}\n", explain(kernel.outcome, kernel.detail),
                       abi::describe(kernel.outcome).remedy);
    if (kernel.rewritable) out += "  offline: `ptxprobe rewrite` can probe it in its PTX\n";
  }
  if ((kernel.probeable() || kernel.rewritable) && !spec.probes.empty()) {
    out += kernel.sites.empty() ? "  no site matches\n" : site_table(kernel, spec);
  }
  return out;
}

std::string as_json(const ListedKernel& kernel, const probes::Spec& spec) {
  const KernelForms& forms = kernel.forms;
  Json head = {{"type", "kernel"},
               {"kernel", kernel.names.short_name},
               {"probeable", kernel.probeable()},
               {"mangled", kernel.names.mangled},
               {"ptx", forms.ptx},
               {"machine_code", forms.machine_code},
               {"rewritable", kernel.rewritable},
               {"needs_lifting", kernel.may_be_lifted()},
               {"embedded", forms.embedded}};
  if (!kernel.probeable()) {
    head["reason"] = abi::describe(kernel.outcome).name;
    head["detail"] = explain(kernel.outcome, kernel.detail);
    head["hint"] = abi::describe(kernel.outcome).remedy;
  }
  std::string out = json_line(head);
  for (const abi::Site& site : kernel.sites) {
    Json line = {{"type", "site"},
                 {"probe", spec.probes[site.probe].name},
                 {"at", site.at},
                 {"kernel", kernel.names.short_name},
                 {"function", site.function},
                 {"site", site.id},
                 {"ptx_line", site.ptx_line},
                 {"opcode", site.opcode}};
    if (!site.file.empty()) line.update({{"file", site.file}, {"line", site.line}});
    out += json_line(line);
  }
  return out;
}

/// What is worked out once for all the kernels of a module.
class ListedModule {
 public:
  explicit ListedModule(const ptxparse::Module& module)
      : index_(module), is_rewritten_(injector::find_manifest(module) != nullptr) {}

  const injector::ModuleIndex& index() const { return index_; }

  /// Finds out what `rewrite` would do with a kernel, by trying it on a copy. A twin beside its
  /// original shares that module's functions and state, so more kernels can have one.
  bool is_rewritable(const std::string& kernel, bool is_probeable) {
    if (is_rewritten_ || is_probeable) return !is_rewritten_;
    if (!trial_) trial_ = std::make_unique<Trial>(index_.module());
    try {
      trial_->injector.add_twin(trial_->host, kernel, {.fuses = false});
      return true;
    } catch (const injector::Refusal&) {
      return false;
    }
  }

 private:
  struct Trial {
    explicit Trial(ptxparse::Module original) : copy(std::move(original)) {}

    probes::Spec spec =
        probes::load_specs({{"-e", "at: kernel.entry, aggregate: {n: count()}", true}});
    injector::Injector injector{spec};
    ptxparse::Module copy;
    injector::HostModule host{copy};
  };

  injector::ModuleIndex index_;
  bool is_rewritten_;
  std::unique_ptr<Trial> trial_;
};

class Lister {
 public:
  Lister(const ListCommand& command, const probes::Spec& spec, bool is_closed)
      : is_closed_(is_closed),
        command_(command),
        spec_(spec),
        injector_(spec),
        matched_(spec.probes.size()) {}

  void list(const Inventory& inventory) {
    for (const std::string& error : inventory.errors) print_lines(error);
    had_error_ = had_error_ || !inventory.errors.empty();

    std::map<const ptxparse::Module*, ListedModule> modules;
    std::string out;
    for (const KernelForms& forms : inventory.kernels) {
      ListedKernel kernel{forms, injector::kernel_names(forms.name)};
      if (!probes::selects(command_.kernels, kernel.names)) continue;
      if (forms.module) {
        examine(kernel, modules.try_emplace(forms.module.get(), *forms.module).first->second);
      } else if (is_closed_ || lifter::is_closed_kernel(forms.name)) {
        kernel.outcome = abi::Outcome::ClosedLibrary;
      } else {
        kernel.outcome = inventory.errors.empty() ? abi::Outcome::NoPtx : abi::Outcome::BadPtx;
      }
      ++listed_;
      to_lift_ += kernel.may_be_lifted() ? 1 : 0;
      probeable_ += kernel.probeable() ? 1 : 0;
      for (const abi::Site& site : kernel.sites) matched_[site.probe] = true;
      out += command_.format == report::ReportFormat::Json ? as_json(kernel, spec_)
                                                           : as_text(kernel, spec_);
    }
    write_output("-", out);
  }

  /// Returns the exit status.
  int finish() const {
    if (listed_ != 0 && command_.format == report::ReportFormat::Text) {
      write_output("-",
                   fmt::format("\n{}, {} probeable{}\n", counted(listed_, "kernel"), probeable_,
                               to_lift_ == 0 ? "" : fmt::format(", {} to lift", to_lift_)));
    }
    if (had_error_) return kBadInput;
    if (listed_ == 0) {
      print_warning(fmt::format("{} has no kernels{}", input_name(command_.file),
                                command_.kernels.empty() ? "" : " that --kernel selects"));
    }
    warn_of_unmatched(spec_, matched_);
    return 0;
  }

 private:
  void examine(ListedKernel& kernel, ListedModule& module) try {
    const auto attempt = [&](const auto& step) {
      try {
        step();
      } catch (const injector::Refusal& refusal) {
        if (!abi::is_unwanted(refusal.outcome())) return;
        kernel.outcome = refusal.outcome();
        kernel.detail = refusal.what();
        kernel.rewritable = false;
      }
    };
    const KernelForms& forms = kernel.forms;
    attempt([&] { injector::check_probeable(module.index(), forms.name); });
    kernel.rewritable = module.is_rewritable(forms.name, kernel.probeable());
    if ((kernel.probeable() || kernel.rewritable) && !spec_.probes.empty()) {
      attempt([&] { kernel.sites = injector_.match(module.index(), forms.name); });
    }
  } catch (const ptxparse::ParseError& error) {
    const ptxparse::Diagnostic fault =
        placed(error, *module.index().find_function(kernel.forms.name));
    kernel.outcome = abi::Outcome::BadPtx;
    kernel.detail = fault.message;
    kernel.rewritable = false;
    print_lines(fmt::format("{}:{}:{}: error: {}\n", kernel.forms.module_name, fault.line,
                            fault.column, fault.message));
    had_error_ = true;
  }

  const bool is_closed_;
  const ListCommand& command_;
  const probes::Spec& spec_;
  injector::Injector injector_;
  std::vector<bool> matched_;
  size_t listed_ = 0;
  size_t probeable_ = 0;
  size_t to_lift_ = 0;
  bool had_error_ = false;
};

}  // namespace

int execute(const ListCommand& command) {
  if (command.schema || !command.builtin.empty()) {
    write_output("-", command.schema ? probes::json_schema() : read_builtin(command.builtin).text);
    return 0;
  }
  const session::CompiledSpec specs = load(command.specs);
  if (command.file.empty()) {
    write_output("-", catalogue_listing(command.format));
    return 0;
  }

  const std::string name = input_name(command.file);
  const MappedInput input(command.file);
  const std::string_view bytes = input.bytes();
  // Telling text from other bytes can take all of them, which is in vain if they are too many.
  const bool is_huge = bytes.size() > ptxparse::kMaxPtxBytes;
  const ptxparse::ImageKind kind = ptxparse::identify(is_huge ? bytes.substr(0, 1 << 20) : bytes);
  try {
    Lister lister(command, specs.spec, is_closed_file(command.file, bytes));
    if (kind == ptxparse::ImageKind::kPtx || command.file.ends_with(".ptx")) {
      // Not through read_image, so that even a fault in the first line gets its place.
      const ptxparse::ImageEntry text{
          .kind = ptxparse::EntryKind::kPtx, .payload = bytes, .plain_size = bytes.size()};
      lister.list(take_inventory({{text}}, name, true));
    } else if (kind == ptxparse::ImageKind::kUnknown) {
      throw std::runtime_error(name + " is not PTX, a cubin, a fatbin, a library or a program");
    } else {
      for (const ptxparse::Fatbin& fatbin : ptxparse::read_image(bytes)) {
        lister.list(take_inventory(fatbin, name, false));
      }
    }
    return lister.finish();
  } catch (const ptxparse::ImageError& error) {
    throw std::runtime_error(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace ptxprobe::cli
