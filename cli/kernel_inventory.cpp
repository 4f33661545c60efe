#include "cli/kernel_inventory.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <unordered_map>

#include "injector/injector.h"
#include "injector/service/manifest.h"
#include "lifter/closed_libraries.h"
#include "ptxparse/parser.h"
#include "session/twin_check.h"

namespace ptxprobe::cli {
namespace {

void add_once(std::vector<std::string>& names, std::string_view name) {
  if (std::ranges::find(names, name) == names.end()) names.emplace_back(name);
}

class InventoryBuilder {
 public:
  InventoryBuilder(const std::string& file, bool is_ptx_file)
      : file_(file), is_ptx_file_(is_ptx_file) {}

  void add_ptx(const std::string& text, ptxparse::Architecture architecture) {
    const std::string module_name =
        is_ptx_file_ ? file_ : fmt::format("{}({} PTX)", file_, architecture.name());
    std::shared_ptr<const ptxparse::Module> module;
    try {
      module = std::make_shared<ptxparse::Module>(ptxparse::parse(text));
    } catch (const ptxparse::ParseError& error) {
      inventory_.errors.push_back(ptxparse::render(error.diagnostic(), module_name, text));
      return;
    }
    for (const std::string& name : defined_kernels(*module)) {
      KernelForms& forms = forms_of(name);
      add_once(forms.ptx, module->architecture());
      if (forms.module && forms.module->sm() >= module->sm()) continue;
      forms.module = module;
      forms.module_name = module_name;
    }
    add_embedded_probes(text);
  }

  void add_cubin(const std::string& bytes, ptxparse::Architecture architecture) {
    const ptxparse::Cubin cubin(bytes);
    bool has_ptx = true;
    for (const std::string& name : cubin.kernels()) {
      KernelForms& forms = forms_of(name);
      add_once(forms.machine_code, architecture.name());
      has_ptx = has_ptx && std::ranges::count(forms.ptx, architecture.name()) != 0;
    }
    add_embedded_probes(bytes);
    if (has_ptx) return;
    for (const std::string& text : cubin.embedded_modules()) add_ptx(text, architecture);
  }

  Inventory finish() {
    std::erase_if(inventory_.kernels,
                  [](const KernelForms& forms) { return injector::is_generated_name(forms.name); });
    return std::move(inventory_);
  }

 private:
  void add_embedded_probes(const std::string& code) try {
    for (const injector::Manifest& manifest : injector::find_manifests(code)) {
      const probes::Spec spec = injector::spec_of(manifest);
      for (const injector::TwinInfo& twin : manifest.twins) {
        session::check_twin(twin, spec);
        for (const uint32_t probe : twin.table.probes) {
          add_once(forms_of(twin.original).embedded, spec.probes.at(probe).name);
        }
      }
    }
  } catch (const std::exception& error) {
    add_once(inventory_.errors, fmt::format("{}: error: {}\n", file_, error.what()));
  }

  KernelForms& forms_of(const std::string& name) {
    const auto [place, is_new] = index_.try_emplace(name, inventory_.kernels.size());
    if (is_new) inventory_.kernels.push_back({name});
    return inventory_.kernels[place->second];
  }

  const std::string& file_;
  bool is_ptx_file_;
  Inventory inventory_;
  std::unordered_map<std::string, size_t> index_;
};

}  // namespace

Inventory take_inventory(const ptxparse::Fatbin& fatbin, const std::string& file,
                         bool is_ptx_file) {
  InventoryBuilder builder(file, is_ptx_file);
  // PTX entries first: they have the source lines that a cubin's own copy has lost.
  for (const ptxparse::ImageEntry& entry : fatbin.entries) {
    if (entry.kind == ptxparse::EntryKind::kPtx)
      builder.add_ptx(entry.contents(), entry.architecture);
  }
  for (const ptxparse::ImageEntry& entry : fatbin.entries) {
    if (entry.kind == ptxparse::EntryKind::kCubin) {
      builder.add_cubin(entry.contents(), entry.architecture);
    }
  }
  return builder.finish();
}

bool is_closed_file(const std::string& path, std::string_view bytes) {
  std::error_code absent;
  return lifter::is_closed_library(
             std::filesystem::weakly_canonical(path, absent).filename().string()) ||
         lifter::is_closed_library(ptxparse::shared_object_name(bytes));
}

std::vector<std::string> defined_kernels(const ptxparse::Module& module) {
  std::vector<std::string> names;
  for (const ptxparse::Item& item : module.items) {
    const auto* function = std::get_if<ptxparse::Function>(&item);
    if (function != nullptr && function->is_kernel && function->is_definition) {
      names.push_back(function->name);
    }
  }
  return names;
}

}  // namespace ptxprobe::cli
