#include "injector/assemble/loaded_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <set>

#include "injector/assemble/ptxas.h"
#include "injector/refusal.h"
#include "ptxparse/parser.h"

namespace ptxprobe::injector {

using ptxparse::Architecture;
using ptxparse::EntryKind;

/// A PTX entry, or a cubin with the PTX that it may embed.
class LoadedCode::Entry {
 public:
  explicit Entry(ptxparse::ImageEntry stored) : stored_(std::move(stored)) {}

  const ptxparse::ImageEntry& stored() const { return stored_; }
  EntryKind kind() const { return stored_.kind; }
  Architecture architecture() const { return stored_.architecture; }

  /// One module of PTX.
  struct Unit {
    std::string text;
    std::optional<ptxparse::Module> module;
  };

  bool has_machine_code(std::string_view kernel) { return unpacked().kernels.contains(kernel); }
  const std::string& command_line() { return unpacked().command_line; }

  /// The one that defines `kernel`, parsed, or null. Throws ptxparse::ParseError.
  const Unit* unit_defining(std::string_view kernel) {
    if (kind() == EntryKind::kCubin && !has_machine_code(kernel)) return nullptr;
    for (Unit& unit : units()) {
      if (!unit.module) {
        if (unit.text.find(kernel) == std::string::npos) continue;
        unit.module = ptxparse::parse(unit.text);
      }
      const ptxparse::Function* function = unit.module->find_function(kernel);
      if (function != nullptr && function->is_kernel && function->is_definition) return &unit;
    }
    return nullptr;
  }

 private:
  struct Unpacked {
    std::string command_line;
    std::set<std::string, std::less<>> kernels;
  };

  const Unpacked& unpacked() {
    if (unpacked_) return *unpacked_;
    Unpacked result{stored_.options};
    if (kind() == EntryKind::kCubin) {
      const std::string bytes = stored_.contents();
      const ptxparse::Cubin cubin(bytes);
      for (const std::string& word : cubin.assembler_options()) result.command_line += " " + word;
      for (std::string& name : cubin.kernels()) result.kernels.insert(std::move(name));
    }
    return unpacked_.emplace(std::move(result));
  }

  /// A linked cubin embeds one for each module that went into it.
  std::vector<Unit>& units() {
    if (units_) return *units_;
    std::string bytes = stored_.contents();
    std::vector<Unit> result;
    if (kind() == EntryKind::kPtx) {
      result.push_back({std::move(bytes)});
    } else {
      for (std::string& text : ptxparse::Cubin(bytes).embedded_modules()) {
        result.push_back({std::move(text)});
      }
    }
    return units_.emplace(std::move(result));
  }

  ptxparse::ImageEntry stored_;
  std::optional<Unpacked> unpacked_;
  std::optional<std::vector<Unit>> units_;
};

namespace {

bool runs_on(EntryKind kind, Architecture architecture, uint32_t device_sm) {
  if (architecture.suffix == 'a') return architecture.sm == device_sm;
  const bool tied_to_family = kind == EntryKind::kCubin || architecture.suffix == 'f';
  return architecture.sm <= device_sm &&
         (!tied_to_family || architecture.sm / 10 == device_sm / 10);
}

/// The driver takes the newest architecture, and of that the most specific form.
std::pair<uint32_t, int> rank(Architecture architecture) {
  return {architecture.sm, architecture.suffix == 'a' ? 2 : architecture.suffix == 'f' ? 1 : 0};
}

}  // namespace

LoadedCode::LoadedCode(std::vector<std::string> parts, std::string jit_options, bool forces_jit)
    : parts_(std::move(parts)), jit_options_(std::move(jit_options)), forces_jit_(forces_jit) {}
LoadedCode::~LoadedCode() = default;

void LoadedCode::read_entries() {
  if (!entries_.empty()) return;
  std::vector<std::unique_ptr<Entry>> entries;
  for (const std::string& part : parts_) {
    for (ptxparse::Fatbin& fatbin : ptxparse::read_image(part)) {
      for (ptxparse::ImageEntry& entry : fatbin.entries) {
        if (entry.kind == EntryKind::kOther) continue;
        if (entry.kind == EntryKind::kCubin && forces_jit_ && fatbin.entries.size() > 1) continue;
        entries.push_back(std::make_unique<Entry>(std::move(entry)));
      }
    }
  }
  entries_ = std::move(entries);
}

std::vector<ptxparse::ImageEntry> LoadedCode::runnable_forms(uint32_t device_sm) {
  const std::lock_guard lock(mutex_);
  read_entries();
  std::vector<ptxparse::ImageEntry> forms;
  for (const EntryKind kind : {EntryKind::kCubin, EntryKind::kPtx}) {
    for (const Entry* entry : runnable(kind, device_sm)) forms.push_back(entry->stored());
  }
  return forms;
}

KernelSource LoadedCode::source_of(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                                   bool allow_mismatch) {
  const std::lock_guard lock(mutex_);
  try {
    read_entries();
    return choose(kernel, device_sm, ptx_sm, allow_mismatch);
  } catch (const ptxparse::ParseError& error) {
    const ptxparse::Diagnostic& diagnostic = error.diagnostic();
    throw Refusal(abi::Outcome::BadPtx, error.what(), {diagnostic.line, diagnostic.column});
  } catch (const ptxparse::ImageError& error) {
    throw Refusal(abi::Outcome::BadPtx, error.what());
  }
}

KernelSource LoadedCode::choose(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                                bool allow_mismatch) {
  const std::vector<Entry*> cubins = runnable(EntryKind::kCubin, device_sm);
  const auto found =
      std::ranges::find_if(cubins, [&](Entry* entry) { return entry->has_machine_code(kernel); });
  Entry* const running = found == cubins.end() ? nullptr : *found;
  const Architecture wanted{ptx_sm, running != nullptr ? running->architecture().suffix : '\0'};

  const auto source = [&](Entry& entry, const Entry::Unit& unit) {
    const ptxparse::Module& module = *unit.module;
    const uint32_t sm = running != nullptr ? running->architecture().sm : device_sm;
    // A linked cubin records the linker's options, and only the PTX entry has the assembler's.
    const std::string command_line =
        entry.command_line() + " " + (running != nullptr ? running->command_line() : jit_options_);
    return KernelSource{&module,
                        unit.text,
                        {std::max(sm, module.sm()), target_of(module).suffix},
                        result_options(command_line, module),
                        running != nullptr ? std::optional(running->stored()) : std::nullopt};
  };

  // A cubin's own copy comes last, because its source lines are only recovered.
  for (Entry* entry : runnable(EntryKind::kPtx, device_sm)) {
    if (entry->architecture().sm != ptx_sm) continue;
    if (running != nullptr && entry->architecture() != wanted) continue;
    if (const auto* unit = entry->unit_defining(kernel)) return source(*entry, *unit);
  }
  if (running != nullptr) {
    const Entry::Unit* unit = running->unit_defining(kernel);
    if (unit != nullptr && unit->module->sm() == ptx_sm) return source(*running, *unit);
  }

  const std::string mismatch = describe_mismatch(kernel, wanted);
  if (allow_mismatch) {
    for (Entry* entry : runnable(EntryKind::kPtx, device_sm)) {
      if (const auto* unit = entry->unit_defining(kernel)) {
        KernelSource other = source(*entry, *unit);
        other.mismatch = mismatch;
        return other;
      }
    }
  }
  throw Refusal(abi::Outcome::PtxMismatch, mismatch);
}

std::vector<LoadedCode::Entry*> LoadedCode::runnable(EntryKind kind, uint32_t device_sm) const {
  const auto rank_of = [](const Entry* entry) { return rank(entry->architecture()); };
  std::vector<Entry*> result;  // Best first; equals in the image's order.
  for (const auto& entry : entries_) {
    if (entry->kind() != kind || !runs_on(kind, entry->architecture(), device_sm)) continue;
    result.insert(std::ranges::upper_bound(result, rank_of(entry.get()), std::greater{}, rank_of),
                  entry.get());
  }
  return result;
}

std::string LoadedCode::describe_mismatch(std::string_view kernel, Architecture wanted) const {
  std::set<std::string> targets;
  for (const auto& entry : entries_) {
    if (const auto* unit = entry->unit_defining(kernel)) {
      targets.insert(target_of(*unit->module).name());
    }
  }
  if (targets.empty()) throw Refusal(abi::Outcome::NoPtx, "");
  std::string present;
  for (const std::string& target : targets) present += (present.empty() ? "" : ", ") + target;
  return fmt::format("the code was built from PTX for {}, and the module has PTX for {}",
                     wanted.name(), present);
}

}  // namespace ptxprobe::injector
