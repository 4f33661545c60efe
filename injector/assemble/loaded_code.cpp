#include "injector/assemble/loaded_code.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "injector/analysis/fusion.h"
#include "injector/rewrite/twin_module.h"
#include "ptxparse/machine_code.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {

using namespace ptxparse;

/// A PTX entry, or a cubin with the PTX that it may embed. It is unpacked and parsed on demand.
struct LoadedCode::Entry {
  /// One module of PTX. A linked cubin embeds one for each module that went into it.
  struct Unit {
    std::string text;
    std::optional<Module> module;
  };

  /// For a cubin. The first call also adds the options that it records to `command_line`.
  bool has_machine_code(std::string_view kernel) {
    if (!kernels) {
      const std::string bytes = stored.contents();
      const Cubin cubin(bytes);
      const std::vector<std::string> names = cubin.kernels();
      for (const std::string& word : cubin.assembler_options()) command_line += " " + word;
      kernels.emplace(names.begin(), names.end());
    }
    return kernels->contains(kernel);
  }

  /// The unit that defines `kernel`, parsed, or null. Throws ParseError.
  const Unit* unit_defining(std::string_view kernel) {
    const bool is_cubin = stored.kind == EntryKind::kCubin;
    if (is_cubin && !has_machine_code(kernel)) return nullptr;
    if (!units) {
      std::vector<std::string> texts(1);
      texts[0] = stored.contents();
      if (is_cubin) texts = Cubin(texts[0]).embedded_modules();
      units.emplace();
      for (std::string& text : texts) units->push_back({std::move(text)});
    }
    for (Unit& unit : *units) {
      if (!unit.module && unit.text.find(kernel) != std::string::npos)
        unit.module = parse(unit.text);
      const Function* function = unit.module ? unit.module->find_function(kernel) : nullptr;
      if (function != nullptr && function->is_kernel && function->is_definition) return &unit;
    }
    return nullptr;
  }

  ImageEntry stored;
  std::string command_line = stored.options;
  std::optional<std::set<std::string, std::less<>>> kernels;
  std::optional<std::vector<Unit>> units;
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

/// The machine code of the slice's functions. One with no section of its own is in its caller's.
std::string code_in(std::string_view bytes, const Slice& slice) {
  const Cubin cubin(bytes);
  std::string code;
  for (const FunctionView& view : slice.functions) {
    code += cubin.code(view.function.name).value_or("");
  }
  return code;
}

/// Assembles `ptx` with variations of the recorded options, and returns those that give the
/// arithmetic of the `running` code. Otherwise `failure` says why not.
std::optional<AssemblerOptions> find_matching_options(
    const KernelSource& source, const Slice& slice, const std::string& running, const Ptxas& ptxas,
    const std::string& ptx, const std::string& extra_word, std::string& failure) {
  const std::string recorded = fmt::format("{}", fmt::join(source.options.words, " "));
  std::set<std::vector<std::string>> tried;
  for (const std::string change : {"", " --fmad=false", " -g", " -O0", " --fmad=true -O3"}) {
    AssemblerOptions options = result_options(recorded + change, Module());
    std::vector<std::string> words = options.words;
    // Unlike -O0, it gives a section to each function, and to the slow paths of divisions.
    if (change == " -g") words.emplace_back("-g");
    if (!extra_word.empty()) words.push_back(extra_word);
    if (!tried.insert(words).second) continue;
    const Assembly assembly = ptxas.assemble(ptx, source.architecture, words);
    if (!assembly.ok()) {
      failure = fmt::format("{} fails on its PTX: {}", ptxas.path(), assembly.log.error);
      return std::nullopt;
    }
    const std::string code = code_in(assembly.cubin, slice);
    if (code == running ||
        (!source.is_closed && ArithmeticCounts(code) == ArithmeticCounts(running)))
      return options;
  }
  failure = fmt::format(
      "{} makes other arithmetic from its PTX than is running; give --assembler the ptxas that "
      "built it",
      ptxas.path());
  return std::nullopt;
}

}  // namespace

LoadedCode::LoadedCode(std::vector<std::string> parts, std::string jit_options, bool forces_jit)
    : parts_(std::move(parts)), jit_options_(std::move(jit_options)), forces_jit_(forces_jit) {}
LoadedCode::~LoadedCode() = default;

void LoadedCode::read_entries() {
  if (!entries_.empty()) return;
  std::vector<std::unique_ptr<Entry>> entries;
  for (const std::string& part : parts_) {
    for (Fatbin& fatbin : read_image(part)) {
      for (ImageEntry& entry : fatbin.entries) {
        if (entry.kind == EntryKind::kOther) continue;
        if (entry.kind == EntryKind::kCubin && forces_jit_ && fatbin.entries.size() > 1) continue;
        entries.push_back(std::make_unique<Entry>(Entry{std::move(entry)}));
      }
    }
  }
  entries_ = std::move(entries);
}

std::vector<ImageEntry> LoadedCode::runnable_forms(uint32_t device_sm) {
  const std::lock_guard lock(mutex_);
  read_entries();
  std::vector<ImageEntry> forms;
  for (const EntryKind kind : {EntryKind::kCubin, EntryKind::kPtx}) {
    for (const Entry* entry : runnable(kind, device_sm)) forms.push_back(entry->stored);
  }
  return forms;
}

LoadedCode::Entry* LoadedCode::running_cubin(std::string_view kernel, uint32_t device_sm) {
  read_entries();
  for (Entry* entry : runnable(EntryKind::kCubin, device_sm)) {
    if (entry->has_machine_code(kernel)) return entry;
  }
  return nullptr;
}

std::optional<ImageEntry> LoadedCode::machine_code_of(std::string_view kernel, uint32_t device_sm) {
  const std::lock_guard lock(mutex_);
  const Entry* running = running_cubin(kernel, device_sm);
  return running != nullptr ? std::optional(running->stored) : std::nullopt;
}

KernelSource LoadedCode::source_of(std::string_view kernel, uint32_t device_sm, uint32_t ptx_sm,
                                   bool allow_mismatch) try {
  const std::lock_guard lock(mutex_);
  Entry* const running = running_cubin(kernel, device_sm);
  const Architecture wanted{ptx_sm,
                            running != nullptr ? running->stored.architecture.suffix : '\0'};

  const auto source = [&](Entry& entry, const Entry::Unit& unit, const std::string& mismatch = {}) {
    const Module& module = *unit.module;
    const uint32_t sm = running != nullptr ? running->stored.architecture.sm : device_sm;
    // A linked cubin records the linker's options, and only the PTX entry has the assembler's.
    const std::string command_line =
        entry.command_line + " " + (running != nullptr ? running->command_line : jit_options_);
    return KernelSource{&module,
                        unit.text,
                        {std::max(sm, module.sm()), target_of(module).suffix},
                        result_options(command_line, module),
                        running != nullptr ? std::optional(running->stored) : std::nullopt,
                        mismatch};
  };

  // PTX entries are preferred to the copy inside a cubin, whose source lines have to be recovered.
  for (Entry* entry : runnable(EntryKind::kPtx, device_sm)) {
    if (entry->stored.architecture.sm != ptx_sm) continue;
    if (running != nullptr && entry->stored.architecture != wanted) continue;
    if (const auto* unit = entry->unit_defining(kernel)) return source(*entry, *unit);
  }
  if (running != nullptr) {
    const Entry::Unit* unit = running->unit_defining(kernel);
    if (unit != nullptr && unit->module->sm() == ptx_sm) return source(*running, *unit);
  }

  std::set<std::string> targets;
  for (const auto& entry : entries_) {
    if (const auto* unit = entry->unit_defining(kernel))
      targets.insert(target_of(*unit->module).name());
  }
  if (targets.empty()) throw Refusal(abi::Outcome::NoPtx, "");
  const std::string mismatch =
      fmt::format("the code was built from PTX for {}, and the module has PTX for {}",
                  wanted.name(), fmt::join(targets, ", "));
  for (Entry* entry : runnable(EntryKind::kPtx, device_sm)) {
    const auto* unit = entry->unit_defining(kernel);
    if (allow_mismatch && unit != nullptr) return source(*entry, *unit, mismatch);
  }
  throw Refusal(abi::Outcome::PtxMismatch, mismatch);
} catch (const ParseError& error) {
  throw Refusal(abi::Outcome::BadPtx, error.what(),
                {error.diagnostic().line, error.diagnostic().column});
} catch (const ImageError& error) {
  throw Refusal(abi::Outcome::BadPtx, error.what());
}

std::vector<LoadedCode::Entry*> LoadedCode::runnable(EntryKind kind, uint32_t device_sm) const {
  const auto rank_of = [](const Entry* entry) { return rank(entry->stored.architecture); };
  std::vector<Entry*> result;  // Best first; equals in the image's order.
  for (const auto& entry : entries_) {
    if (entry->stored.kind != kind || !runs_on(kind, entry->stored.architecture, device_sm))
      continue;
    result.insert(std::ranges::upper_bound(result, rank_of(entry.get()), std::greater{}, rank_of),
                  entry.get());
  }
  return result;
}

AssemblerOptions options_of_running_code(const KernelSource& source, std::string_view kernel,
                                         const Assemblers& assemblers) {
  // JIT code has the load's options, which are known. With other PTX, no comparison is possible.
  if (!source.machine_code || !source.mismatch.empty()) return source.options;
  const Slice slice(*source.module, kernel);
  const auto has_pair = [](const FunctionView& view) {
    const Fusion fusion = find_fusion(view);
    return !fusion.pairs.empty() || !fusion.cross_block.empty();
  };
  // Inlining can bring a multiply and an add together from different functions.
  const bool may_meet =
      slice.functions.size() > 1 && slice.has(gives_product) && slice.has(takes_product);
  if (!may_meet && std::ranges::none_of(slice.functions, has_pair)) return source.options;

  const std::string running = code_in(source.machine_code->contents(), slice);
  std::string failure =
      "there is no ptxas to tell how the running code rounds; put one on PATH, or pip install "
      "nvidia-cuda-nvcc beside a Python program";
  for (size_t index = 0; const Ptxas* ptxas = assemblers(index); ++index) {
    // Inlining can depend on a function's linkage and other callers, so the whole module is next.
    for (const bool is_whole : {false, true}) {
      if (is_whole && slice.functions.size() == 1) break;
      const std::string ptx = print(is_whole ? without_debug_target(slice.module)
                                             : unprobed_module(slice, copy_functions(slice)));
      const std::string entry = is_whole ? "--entry=" + slice.kernel().name : "";
      for (const std::string& word : {entry, std::string("--compile-only")}) {  // As with -rdc.
        if (auto options =
                find_matching_options(source, slice, running, *ptxas, ptx, word, failure))
          return *options;
      }
    }
  }
  throw Refusal(abi::Outcome::FusedArithmetic, failure);
}

}  // namespace ptxprobe::injector
