#include "injector/service/twin_service.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <mutex>
#include <set>

#include "injector/assemble/loaded_code.h"
#include "injector/assemble/running_arithmetic.h"
#include "injector/assemble/stack_growth.h"
#include "injector/assemble/twin_assembly.h"
#include "injector/kernel_names.h"
#include "injector/service/digest.h"
#include "injector/service/program_assemblers.h"
#include "injector/service/twin_entry.h"
#include "ptxparse/diagnostic.h"
#include "ptxparse/printer.h"
#include "runtime/abi/wire.h"
#include "support/subprocess.h"

namespace ptxprobe::injector {

class LoadedImage : public LoadedCode {
 public:
  LoadedImage(abi::AddImage image, pid_t program)
      : LoadedCode(std::move(image.parts), std::move(image.jit_options), image.forces_jit),
        is_closed_(image.is_closed),
        program_(program) {}

  /// A library that is linked statically shows only in its kernels' names.
  bool is_closed(std::string_view kernel) const {
    return is_closed_ ||
           std::ranges::any_of(
               std::array{"cublas", "cudnn", "cufft", "cusolver", "cusparse", "nvjet", "xmma"},
               [&](const char* name) { return kernel.find(name) != std::string_view::npos; });
  }

  const std::vector<Ptxas>& program_assemblers() {
    std::call_once(searched_, [this] { assemblers_ = find_program_assemblers(program_); });
    return assemblers_;
  }

  const std::string& digest() {
    std::call_once(hashed_, [this] {
      Digest digest;
      digest.add(jit_options()).add(forces_jit()).add(is_closed_);
      for (const std::string& part : parts()) digest.add(part);
      digest_ = digest.hex();
    });
    return digest_;
  }

 private:
  bool is_closed_;
  pid_t program_;
  std::once_flag searched_;
  std::vector<Ptxas> assemblers_;
  std::once_flag hashed_;
  std::string digest_;
};

namespace {

/// The files that PTXPROBE_DUMP asks for, for one twin.
class Dump {
 public:
  /// Writes nothing if `folder` is empty.
  Dump(std::filesystem::path folder, uint32_t number, const std::string& kernel,
       std::vector<std::string>& warnings)
      : folder_(std::move(folder)),
        stem_(fmt::format("{}-{}-{:.160}", getpid(), number, kernel)),
        warnings_(warnings) {}

  bool enabled() const { return !folder_.empty(); }

  void write(std::string_view kind, std::string_view ptx) const {
    if (!enabled()) return;
    std::error_code ignored;  // Opening the file fails next.
    std::filesystem::create_directories(folder_, ignored);
    const std::filesystem::path path = folder_ / fmt::format("{}.{}.ptx", stem_, kind);
    if (!(std::ofstream(path) << ptx << std::flush)) {
      warnings_.push_back(fmt::format("PTXPROBE_DUMP: cannot write {}", path.string()));
    }
  }

 private:
  std::filesystem::path folder_;
  std::string stem_;
  std::vector<std::string>& warnings_;
};

bool is_cubin(std::string_view bytes) {
  return ptxparse::identify(bytes) == ptxparse::ImageKind::kCubin;
}

/// Runs `work` in another thread, whose tools are stopped when this one's are.
template <class Work>
auto beside(Work work) {
  return std::async(std::launch::async, [work, is_wanted = ToolPatience::of_this_thread()] {
    const ToolPatience patience(is_wanted);
    return work();
  });
}

/// A linker keeps one copy of a template kernel that several modules define, and nothing says
/// whose. So where their specs differ, no table is known to fit its twin.
void drop_ambiguous_twins(std::vector<Manifest>& linked) {
  std::map<std::string, std::set<std::string>> specs;  // By kernel.
  for (const Manifest& manifest : linked) {
    const std::string spec = write_manifest({manifest.sources, manifest.overrides});
    for (const TwinInfo& twin : manifest.twins) specs[twin.original].insert(spec);
  }
  for (Manifest& manifest : linked) {
    std::erase_if(manifest.twins,
                  [&](const auto& twin) { return specs[twin.original].size() > 1; });
  }
}

/// Of everything that decides a twin, but for the request and its image.
std::string recipe_digest(const probes::Spec& spec, const std::vector<probes::SpecSource>& sources,
                          const probes::Overrides& overrides, const TwinSettings& settings) {
  Digest digest;
  digest.add(own_build_id()).add(settings.ptxas ? settings.ptxas->banner() : "");
  digest.add(settings.driver_assembles).add(settings.ring_bytes).add(settings.allow_ptx_mismatch);
  digest.add(settings.naive).add(sources.size());
  for (const probes::SpecSource& source : sources) digest.add(source.text).add(source.is_inline);
  digest.add(settings.flight_recorder);
  digest.add(overrides.sample.value_or(0)).add(overrides.params.size());
  for (const auto& [name, value] : overrides.params) digest.add(name).add(value);
  // As compiled, since it also depends on NVRTC and on the headers that it includes.
  for (const probes::UserFunction& function : spec.functions) digest.add(function.ptx);
  return digest.hex();
}

}  // namespace

TwinSettings TwinSettings::find(const std::string& assembler) {
  TwinSettings settings{.ptxas = select_ptxas(assembler)};
  settings.driver_assembles = assembler == "driver" || !settings.ptxas;
  if (!own_build_id().empty()) settings.cache = DiskCache::from_environment();
  if (const char* folder = std::getenv("PTXPROBE_DUMP")) settings.dump_folder = folder;
  return settings;
}

struct TwinService::State {
  /// Those that can be asked about the unprobed kernel: the run's own, then the program's.
  Assemblers assemblers_for(LoadedImage& image) const {
    return [this, &image](size_t index) -> const Ptxas* {
      if (settings.ptxas && index-- == 0) return &*settings.ptxas;
      const std::vector<Ptxas>& others = image.program_assemblers();
      return index < others.size() ? &others[index] : nullptr;
    };
  }

  Twin make_twin(const KernelSource& source, const std::string& kernel,
                 const std::bitset<probes::kMaxProbes>& silenced, const Assemblers& assemblers) {
    const uint32_t ring_words =
        (settings.ring_bytes - sizeof(abi::RecordHeader)) / sizeof(uint64_t);
    TwinOptions options{silenced, source.options.fuses,
                        std::min<uint32_t>(abi::kMaxRecordWords, ring_words)};
    options.naive = settings.naive;
    options.flight_recorder = settings.flight_recorder;
    options.machine_code = [&](const ptxparse::Module& module) -> std::optional<std::string> {
      const Ptxas* ptxas = assemblers(0);
      if (ptxas == nullptr) return std::nullopt;
      return ptxas->machine_code(module, source.architecture, source.options.words);
    };
    options.cubin_with_lines = [&](const std::string& ptx) -> std::optional<std::string> {
      const Ptxas* ptxas = assemblers(0);
      if (ptxas == nullptr || source.is_closed) return std::nullopt;
      return ptxas->cubin_with_lines(ptx, source.architecture, source.options.words);
    };
    const std::lock_guard lock(injector_mutex);
    if (!injector) injector.emplace(spec);
    return injector->make_twin(*source.module, kernel, options);
  }

  /// Starts to assemble the unprobed kernel beside the twin, if it can have spills.
  std::future<uint32_t> original_spills(const KernelSource& source,
                                        const abi::BuildTwin& request) const {
    if (settings.driver_assembles || !request.has_local_memory) return {};
    return beside([&] {
      const Assembly assembly =
          settings.ptxas->assemble(ptxparse::print(isolate_kernel(*source.module, request.kernel)),
                                   source.architecture, source.options.words);
      return assembly.ok() ? assembly.log.spill_bytes : abi::Spills::kUnknown;
    });
  }

  BuiltTwin assemble(Twin twin, const KernelSource& source, const abi::BuildTwin& request,
                     const Dump& dump) {
    std::future<uint32_t> spills = original_spills(source, request);
    // Written twice, so that a twin that ptxas rejects can be seen too.
    if (dump.enabled()) dump.write("twin", ptxparse::print(twin.module));
    AssembledTwin assembled =
        assemble_twin(std::move(twin.module), twin.info.name, source, request.registers,
                      settings.driver_assembles ? nullptr : &*settings.ptxas);
    dump.write("twin", assembled.ptx);

    const uint32_t original_spill_bytes = spills.valid() ? spills.get() : abi::Spills::kUnknown;

    std::vector<std::string>& warnings = twin.info.warnings;
    warnings.insert(warnings.end(), assembled.warnings.begin(), assembled.warnings.end());
    for (std::string& warning : warnings) warning.insert(0, twin.info.table.kernel + ": ");
    if (!source.mismatch.empty()) {
      warnings.push_back(
          fmt::format("kernel '{}' is probed from other PTX than it was built from, and may behave "
                      "differently (--allow-ptx-mismatch): {}",
                      twin.info.table.kernel, source.mismatch));
    }
    BuiltTwin built = describe(std::move(twin.info), spec);
    built.code.cubin = std::move(assembled.cubin);
    built.code.ptx = std::move(assembled.ptx);
    built.code.table = std::move(twin.variables);
    built.code.takes_jit_options = !source.machine_code;
    built.code.exact_registers = assembled.exact_registers;
    built.code.stack = assembled.stack;
    built.registers = assembled.registers;
    built.spill_bytes = assembled.spill_bytes;
    built.original_spill_bytes = original_spill_bytes;
    return built;
  }

  /// The recorded options mostly are those of the running code, so the twin is assembled with them
  /// while that is checked. A kernel with no sites is not checked at all.
  BuiltTwin build_as_running(KernelSource source, const Assemblers& assemblers,
                             const abi::BuildTwin& request,
                             const std::bitset<probes::kMaxProbes>& silenced, const Dump& dump) {
    const auto make = [&] { return make_twin(source, request.kernel, silenced, assemblers); };
    const auto check = [&] { return options_of_running_code(source, request.kernel, assemblers); };
    std::optional<Twin> twin;
    AssemblerOptions running;
    try {
      twin = make();
    } catch (const Refusal& refusal) {
      if (refusal.outcome() != abi::Outcome::FusedArithmetic) throw;
      running = check();
      if (running == source.options) throw;
    }
    if (twin) {
      std::future<AssemblerOptions> checking = beside(check);
      BuiltTwin built = assemble(std::move(*twin), source, request, dump);
      running = checking.get();
      if (running == source.options) return built;
    }
    source.options = std::move(running);
    return assemble(make(), source, request, dump);
  }

  /// Throws what the steps throw. `built` gets its code and table only once nothing can fail.
  void build_or_throw(LoadedImage& image, const abi::BuildTwin& request,
                      const std::bitset<probes::kMaxProbes>& silenced, BuiltTwin& built) {
    if (is_generated_name(request.kernel)) {
      throw Refusal(abi::Outcome::NotSelected, "`ptxprobe rewrite` generated it");
    }
    KernelSource source = image.source_of(request.kernel, request.device_sm, request.ptx_sm,
                                          settings.allow_ptx_mismatch);
    source.is_closed = image.is_closed(request.kernel);
    const Dump dump(settings.dump_folder, (*settings.dumps_made)++, request.kernel, built.warnings);
    dump.write("original", source.text);
    BuiltTwin whole =
        build_as_running(std::move(source), assemblers_for(image), request, silenced, dump);
    whole.warnings.insert(whole.warnings.end(), built.warnings.begin(), built.warnings.end());
    built = std::move(whole);
  }

  BuiltTwin build(LoadedImage& image, const abi::BuildTwin& request,
                  const std::bitset<probes::kMaxProbes>& silenced) {
    BuiltTwin built;
    try {
      build_or_throw(image, request, silenced, built);
    } catch (const NoSites& none) {
      built.code = {none.outcome(), none.what()};
      built.gaps = none.gaps();
    } catch (const Refusal& refusal) {
      built.code = {refusal.outcome(), refusal.what()};
      if (refusal.outcome() == abi::Outcome::NoPtx && built.code.detail.empty() &&
          std::ranges::all_of(image.parts(), is_cubin)) {
        built.code.detail =
            "a cubin, as from NVRTC or cuLink, has PTX only if it was made with -lineinfo or "
            "CU_JIT_GENERATE_LINE_INFO";
      }
      if (refusal.position().line != 0 && refusal.outcome() != abi::Outcome::BadPtx) {
        built.code.detail += fmt::format(" (PTX line {})", refusal.position().line);
      }
    } catch (const ptxparse::ParseError& error) {  // From an analysis.
      built.code = {abi::Outcome::BadPtx, error.diagnostic().message};
    }
    return built;
  }

  /// Other results may be due to a ptxas that was killed or ran out of memory, or was not there.
  bool is_repeatable(const BuiltTwin& built) const {
    const abi::TwinCode& code = built.code;
    if (!built.gaps.empty() && !settings.ptxas) return false;
    return code.outcome == abi::Outcome::NoSites ||
           (code.outcome == abi::Outcome::Probed &&
            (settings.driver_assembles || !code.cubin.empty()));
  }

  BuiltTwin fetch_or_build(LoadedImage& image, const abi::BuildTwin& request,
                           const std::bitset<probes::kMaxProbes>& silenced) {
    if (!settings.cache.is_on() || !settings.dump_folder.empty()) {
      return build(image, request, silenced);
    }
    Digest digest;
    digest.add(recipe).add(image.digest()).add(request.kernel).add(silenced.to_string());
    digest.add(request.device_sm).add(request.ptx_sm).add(abi::to_bytes(request.registers));
    const std::string key = digest.add(request.has_local_memory).hex();
    if (const std::optional<std::string> entry = settings.cache.get(key)) {
      return read_twin_entry(*entry);
    }
    BuiltTwin built = build(image, request, silenced);
    if (is_repeatable(built)) settings.cache.put(key, write_twin_entry(built));
    return built;
  }

  const probes::Spec& spec;
  const TwinSettings settings;
  const std::string recipe;
  std::mutex injector_mutex;
  std::optional<Injector> injector;  ///< Made at the first miss, since it starts LLVM.
};

TwinService::TwinService(const probes::Spec& spec, const std::vector<probes::SpecSource>& sources,
                         const probes::Overrides& overrides, const TwinSettings& settings)
    : state_(new State{spec, settings, recipe_digest(spec, sources, overrides, settings)}) {}

TwinService::~TwinService() = default;

std::shared_ptr<LoadedImage> TwinService::load(abi::AddImage image, pid_t program) {
  return std::make_shared<LoadedImage>(std::move(image), program);
}

std::vector<Manifest> TwinService::manifests(LoadedImage& image, uint32_t device_sm) {
  std::vector<Manifest> all;
  for (const ptxparse::ImageEntry& form : image.runnable_forms(device_sm)) {
    std::vector<Manifest> linked = find_manifests(form.contents());
    drop_ambiguous_twins(linked);
    std::ranges::move(linked, std::back_inserter(all));
  }
  return all;
}

BuiltTwin TwinService::describe(TwinInfo twin, const probes::Spec& spec) {
  abi::TwinCode code{.parameter_count = twin.parameter_count,
                     .context_offset = twin.context_offset,
                     .cells = twin.table.cells,
                     .emits_events = !twin.table.emitters.empty(),
                     .probes = twin.table.probes,
                     .needs = std::move(twin.needs)};
  if (twin.has_dynamic_stack) code.stack = kUnmeasuredGrowth;
  for (const uint32_t probe : code.probes) code.rates.push_back(spec.probes.at(probe).sample);
  return {.code = std::move(code),
          .table = std::move(twin.table),
          .warnings = std::move(twin.warnings),
          .gaps = std::move(twin.gaps)};
}

BuiltTwin TwinService::build(LoadedImage& image, const abi::BuildTwin& request,
                             const std::bitset<probes::kMaxProbes>& silenced) try {
  BuiltTwin built = state_->fetch_or_build(image, request, silenced);
  if (const std::optional<std::string> refusal = state_->settings.cache.refusal()) {
    built.warnings.push_back("the cache is not used: " + *refusal);
  }
  return built;
} catch (const ToolStopped&) {
  throw;
} catch (const std::exception& error) {
  return {{abi::Outcome::AssemblyFailed, fmt::format("internal error: {}", error.what())}};
}

}  // namespace ptxprobe::injector
