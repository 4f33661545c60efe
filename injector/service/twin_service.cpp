#include "injector/service/twin_service.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "injector/assemble/twin_assembly.h"
#include "injector/service/loaded_image.h"
#include "lifter/check.h"
#include "lifter/lifter.h"
#include "ptxparse/diagnostic.h"
#include "ptxparse/printer.h"
#include "runtime/abi/wire.h"
#include "support/background_work.h"
#include "support/subprocess.h"

namespace ptxprobe::injector {

namespace {

bool is_cubin(std::string_view bytes) {
  return ptxparse::identify(bytes) == ptxparse::ImageKind::kCubin;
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

/// A hash of everything that determines a twin, except for the request and its image.
std::string settings_digest(const probes::Spec& spec,
                            const std::vector<probes::SpecSource>& sources,
                            const probes::Overrides& overrides, const TwinSettings& settings) {
  Digest digest;
  digest.add(own_build_id()).add(settings.ptxas ? settings.ptxas->banner() : "");
  digest.add(settings.driver_assembles).add(settings.ring_bytes).add(settings.allow_ptx_mismatch);
  digest.add(static_cast<int>(settings.mode.optimisation))
      .add(static_cast<int>(settings.mode.delivery));
  digest.add(static_cast<int>(settings.code))
      .add(settings.nvdisasm ? settings.nvdisasm->banner() : "");
  digest.add(sources.size());
  for (const probes::SpecSource& source : sources) digest.add(source.text).add(source.is_inline);
  digest.add(overrides.sample.value_or(0)).add(overrides.params.size());
  for (const auto& [name, value] : overrides.params) digest.add(name).add(value);
  // As compiled, since it also depends on NVRTC and on the headers that it includes.
  for (const probes::UserFunction& function : spec.functions) digest.add(function.ptx);
  return digest.hex();
}

}  // namespace

TwinSettings TwinSettings::find(const std::string& assembler, DriverRelease driver) {
  TwinSettings settings{.ptxas = select_ptxas(assembler, driver),
                        .nvdisasm = lifter::Nvdisasm::find()};
  settings.driver_assembles = assembler == "driver" || !settings.ptxas ||
                              (assembler == "auto" && !settings.ptxas->suits(driver));
  if (!own_build_id().empty()) settings.cache = DiskCache::from_environment();
  if (const char* folder = std::getenv("PTXPROBE_DUMP")) settings.dump_folder = folder;
  return settings;
}

/// The work on one request.
class TwinService::Job {
 public:
  Job(TwinService& service, LoadedImage& image, const abi::BuildTwin& request,
      const std::bitset<probes::kMaxProbes>& silenced,
      const std::bitset<probes::kMaxProbes>& left_out)
      : service_(service),
        image_(image),
        request_(request),
        silenced_(silenced),
        left_out_(left_out) {}

  BuiltTwin fetch_or_build() {
    if (!uses_cache()) return build();
    Digest digest;
    digest.add(service_.settings_digest_)
        .add(image_.digest())
        .add(request_.kernel)
        .add(silenced_.to_string())
        .add(left_out_.to_string());
    digest.add(request_.device_sm).add(request_.ptx_sm).add(abi::to_bytes(request_.registers));
    const std::string key = digest.add(request_.has_local_memory).hex();
    if (const std::optional<std::string> entry = settings_.cache.get(key)) {
      auto cached = abi::from_bytes<BuiltTwin>(*entry);
      cached.from_cache = true;
      return cached;
    }
    BuiltTwin built = build();
    if (is_repeatable(built)) {
      std::string entry;
      abi::encode(entry, built);
      settings_.cache.put(key, entry);
    }
    return built;
  }

 private:
  /// Whether it may be cached. Other results may be due to a ptxas that was killed or missing.
  bool is_repeatable(const BuiltTwin& built) const {
    const abi::TwinCode& code = built.code;
    if (!built.gaps.empty() && !settings_.ptxas) return false;
    return code.outcome == abi::Outcome::NoSites ||
           (code.outcome == abi::Outcome::Probed &&
            (settings_.driver_assembles || !code.cubin.empty()));
  }

  BuiltTwin build() {
    BuiltTwin built;
    try {
      built = build_or_throw();
    } catch (const NoSites& none) {
      built.code = {none.outcome(), none.what()};
      built.gaps = none.gaps();
    } catch (const Refusal& refusal) {
      built.code = {refusal.outcome(), refusal.what()};
      if (refusal.outcome() == abi::Outcome::NoPtx && built.code.detail.empty() &&
          std::ranges::all_of(image_.parts(), is_cubin)) {
        built.code.detail =
            "a cubin has PTX only if it was made with line information, as by "
            "CU_JIT_GENERATE_LINE_INFO";
      }
      built.code.detail += place_of(refusal);
    } catch (const ptxparse::ParseError& error) {  // From an analysis.
      built.code = {abi::Outcome::BadPtx, error.diagnostic().message};
    }
    built.warnings.insert(built.warnings.end(), dump_warnings_.begin(), dump_warnings_.end());
    return built;
  }

  std::string place_of(const Refusal& refusal) const {
    const uint32_t line = refusal.position().line;
    if (line == 0 || refusal.outcome() == abi::Outcome::BadPtx) return {};
    return lifted_ ? fmt::format(" (SASS:{:#x})", (line - 1) * lifter::kInstructionBytes)
                   : fmt::format(" (PTX line {})", line);
  }

  BuiltTwin build_or_throw() {
    if (is_generated_name(request_.kernel)) {
      throw Refusal(abi::Outcome::NotSelected, "`ptxprobe rewrite` generated it");
    }
    dump_number_ = (*settings_.dumps_made)++;
    if (settings_.code == CodeChoice::Machine && running_cubin()) return build_from_machine_code();
    try {
      return build_from_ptx();
    } catch (const Refusal& refusal) {
      const abi::Outcome outcome = refusal.outcome();
      const bool lacks_ptx = outcome == abi::Outcome::NoPtx || outcome == abi::Outcome::PtxMismatch;
      if (settings_.code == CodeChoice::Ptx ||
          (!lacks_ptx && outcome != abi::Outcome::FusedArithmetic) || !running_cubin())
        throw;
      const std::string detail = refusal.what() + place_of(refusal);
      try {
        return build_from_machine_code();
      } catch (const Refusal& second) {
        if (second.outcome() != abi::Outcome::Unliftable || outcome == abi::Outcome::NoPtx) throw;
        if (std::exchange(can_lift_, false) && outcome == abi::Outcome::FusedArithmetic &&
            has_bounds_check()) {
          lifted_.reset();
          return build_or_throw();
        }
        // The first reason has the better remedy.
        throw Refusal(outcome,
                      fmt::format("{}; and it cannot be lifted: {}", detail, second.what()));
      }
    }
  }

  bool has_bounds_check() const {
    return std::ranges::count(service_.spec_.probes, probes::Check::Bounds,
                              &probes::Probe::check) != 0;
  }

  std::optional<ptxparse::ImageEntry> running_cubin() const try {
    return image_.machine_code_of(request_.kernel, request_.device_sm);
  } catch (const ptxparse::ImageError& error) {
    throw Refusal(abi::Outcome::BadPtx, error.what());
  }

  /// Most of the time for a lifted kernel's twin is nvdisasm's, whose part is the same for any
  /// spec.
  std::string fetch_or_list(const ptxparse::CubinKernel& kernel,
                            const lifter::Nvdisasm& nvdisasm) const {
    if (!uses_cache()) return nvdisasm.list(kernel.code, kernel.architecture);
    const std::string key =
        Digest().add(nvdisasm.banner()).add(kernel.architecture.name()).add(kernel.code).hex();
    if (std::optional<std::string> kept = settings_.cache.get(key)) return std::move(*kept);
    std::string listing = nvdisasm.list(kernel.code, kernel.architecture);
    settings_.cache.put(key, listing);
    return listing;
  }

  BuiltTwin build_from_machine_code() try {
    if (image_.is_closed(request_.kernel)) throw Refusal(abi::Outcome::ClosedLibrary, "");
    const std::optional<lifter::Nvdisasm> nvdisasm =
        settings_.nvdisasm ? settings_.nvdisasm : image_.program_disassembler();
    if (!nvdisasm)
      throw lifter::Unliftable(
          fmt::format("nvdisasm was not found; {}", lifter::kHowToGetNvdisasm));
    const ptxparse::ImageEntry entry = running_cubin().value();
    const std::string cubin = entry.contents();
    const ptxparse::CubinKernel kernel =
        ptxparse::read_cubin_kernel(cubin, request_.kernel).value();
    lifted_ = lifter::lift(kernel, [&] { return fetch_or_list(kernel, *nvdisasm); });
    source_ = {.module = &lifted_->module,
               .architecture = kernel.architecture,
               .options = {.fuses = false},
               .machine_code = entry,
               .is_lifted = true};
    if (is_dumped()) dump("original.ptx", ptxparse::print(lifter::annotated(*lifted_)));
    Twin twin = make_twin();
    lifter::prepare_for_ptxas(twin.module);
    BuiltTwin built = assemble(std::move(twin));
    if (!built.code.cubin.empty()) lifter::check_layout(kernel, built.code.cubin);
    return built;
  } catch (const lifter::Unliftable& error) {
    const std::string_view all = error.what();
    throw Refusal(abi::Outcome::Unliftable, std::string(all.substr(0, all.find('\n'))));
  } catch (const ptxparse::ImageError& error) {
    throw Refusal(abi::Outcome::Unliftable, error.what());
  }

  /// The recorded ptxas options are usually right, so the twin is assembled with them while another
  /// thread checks that. A kernel with no sites is not checked at all.
  BuiltTwin build_from_ptx() {
    source_ = image_.source_of(request_.kernel, request_.device_sm, request_.ptx_sm,
                               settings_.allow_ptx_mismatch);
    source_.is_closed = image_.is_closed(request_.kernel);
    if (prefers_lifting()) {
      const KernelSource own = source_;
      try {
        return build_from_machine_code();
      } catch (const NoSites&) {
        throw;
      } catch (const Refusal&) {
        lifted_.reset();
        source_ = own;
      }
    }
    dump("original.ptx", source_.text);

    const auto check = [this] {
      return options_of_running_code(source_, request_.kernel,
                                     [this](size_t i) { return assembler(i); });
    };
    std::optional<Twin> twin;
    AssemblerOptions running;
    try {
      twin = make_twin();
    } catch (const Refusal& refusal) {
      if (refusal.outcome() != abi::Outcome::FusedArithmetic) throw;
      running = check();
      if (running == source_.options) throw;
    }
    if (twin) {
      BackgroundWork<AssemblerOptions> checking(check);
      BuiltTwin built = assemble(std::move(*twin));
      running = checking.get();
      if (running == source_.options) return built;
    }
    source_.options = std::move(running);
    return assemble(make_twin());
  }

  bool prefers_lifting() const {
    const std::vector<probes::Probe>& probes = service_.spec_.probes;
    if (settings_.code != CodeChoice::Auto || !source_.machine_code ||
        std::ranges::none_of(probes, &probes::Probe::prefer_lifted))
      return false;
    const std::lock_guard lock(service_.injector_mutex_);
    return std::ranges::any_of(service_.injector_.match(*source_.module, request_.kernel),
                               [&](const abi::Site& site) {
                                 return probes[site.probe].prefer_lifted && !left_out_[site.probe];
                               });
  }

  /// The assemblers for the unprobed kernel: ptxprobe's own, then the program's.
  const Ptxas* assembler(size_t index) const {
    if (settings_.ptxas && index-- == 0) return &*settings_.ptxas;
    const std::vector<Ptxas>& others = image_.program_assemblers();
    return index < others.size() ? &others[index] : nullptr;
  }

  Twin make_twin() {
    const uint32_t ring_words =
        (settings_.ring_bytes - sizeof(abi::RecordHeader)) / sizeof(uint64_t);
    TwinOptions options{
        .mode = settings_.mode,
        .silenced = silenced_,
        .left_out = left_out_,
        .fuses = source_.options.fuses,
        .can_lift = can_lift_ && !lifted_ && !source_.is_closed && source_.machine_code,
        .max_record_words = std::min<uint32_t>(abi::kMaxRecordWords, ring_words)};
    options.machine_code = [&](const ptxparse::Module& module) -> std::optional<std::string> {
      const Ptxas* ptxas = assembler(0);
      if (ptxas == nullptr) return std::nullopt;
      return ptxas->machine_code(module, source_.architecture, source_.options.words);
    };
    options.cubin_with_lines = [&](const std::string& ptx) -> std::optional<std::string> {
      const Ptxas* ptxas = assembler(0);
      if (ptxas == nullptr || source_.is_closed) return std::nullopt;
      return ptxas->cubin_with_lines(ptx, source_.architecture, source_.options.words);
    };
    if (lifted_) {
      for (const lifter::Instruction& each : lifted_->instructions)
        options.machine_opcodes.push_back(each.opcode);
    }
    if (is_dumped()) options.dump = std::bind_front(&Job::dump, this);
    const std::lock_guard lock(service_.injector_mutex_);
    return service_.injector_.make_twin(*source_.module, request_.kernel, options);
  }

  uint32_t original_spills() const {
    const Assembly assembly =
        settings_.ptxas->assemble(ptxparse::print(isolate_kernel(*source_.module, request_.kernel)),
                                  source_.architecture, source_.options.words);
    return assembly.ok() ? assembly.log.spill_bytes : abi::Spills::kUnknown;
  }

  /// A check that calls its device code needs registers for that, and ptxas would spill on the
  /// common path to find them. Without a bound it takes twice as many as it needs.
  abi::RegisterBudget budget_for(const abi::CheckNeeds& needs) const {
    const bool calls_often = needs.has(abi::Check::Bounds) || needs.has(abi::Check::Races);
    abi::RegisterBudget budget = request_.registers;
    if (calls_often || needs.has(abi::Check::Nan)) {
      const uint32_t room = calls_often ? 28 : 16;
      const uint32_t wanted = (std::max(budget.original, 24U) + room + 7) / 8 * 8;
      budget.preferred = std::min(std::max(budget.preferred, wanted), budget.limit);
    }
    return budget;
  }

  BuiltTwin assemble(Twin twin) {
    std::optional<BackgroundWork<uint32_t>> spills;
    if (!settings_.driver_assembles && request_.has_local_memory && !lifted_)
      spills.emplace([this] { return original_spills(); });
    // Written twice, so that a twin that ptxas rejects can be seen too.
    if (is_dumped()) dump("twin.ptx", ptxparse::print(twin.module));
    AssembledTwin assembled = assemble_twin(
        std::move(twin.module), twin.info.name, source_, budget_for(twin.info.needs.checks),
        settings_.driver_assembles ? nullptr : &*settings_.ptxas);
    dump("twin.ptx", assembled.ptx);

    BuiltTwin built = describe(std::move(twin.info), service_.spec_);
    std::vector<std::string>& warnings = built.warnings;
    warnings.insert(warnings.end(), assembled.warnings.begin(), assembled.warnings.end());
    for (std::string& warning : warnings) warning.insert(0, built.table.kernel + ": ");
    if (!source_.mismatch.empty()) {
      warnings.push_back(
          fmt::format("kernel '{}' is probed from other PTX than it was built from, and may behave "
                      "differently (--allow-ptx-mismatch): {}",
                      built.table.kernel, source_.mismatch));
    }
    built.code.cubin = std::move(assembled.cubin);
    built.code.ptx = std::move(assembled.ptx);
    built.code.table = std::move(twin.variables);
    built.code.takes_jit_options = !source_.machine_code;
    built.code.exact_registers = assembled.exact_registers;
    built.code.stack = assembled.stack;
    built.registers = assembled.registers;
    built.spill_bytes = assembled.spill_bytes;
    if (spills) built.original_spill_bytes = spills->get();
    if (lifted_) built.original_spill_bytes = 0;  // The original's are loads and stores of the PTX.
    return built;
  }

  bool is_dumped() const { return !settings_.dump_folder.empty(); }
  bool uses_cache() const { return settings_.cache.is_on() && !is_dumped(); }

  /// Writes one of the files that PTXPROBE_DUMP asks for.
  void dump(std::string_view stage, std::string_view text) {
    if (!is_dumped()) return;
    std::error_code ignored;  // Opening the file fails next.
    std::filesystem::create_directories(settings_.dump_folder, ignored);
    const std::filesystem::path path =
        std::filesystem::path(settings_.dump_folder) /
        fmt::format("{}-{}-{:.160}.{}", getpid(), dump_number_, request_.kernel, stage);
    if (!(std::ofstream(path) << text << std::flush)) {
      dump_warnings_.push_back(fmt::format("PTXPROBE_DUMP: cannot write {}", path.string()));
    }
  }

  TwinService& service_;
  const TwinSettings& settings_ = service_.settings_;
  LoadedImage& image_;
  const abi::BuildTwin& request_;
  const std::bitset<probes::kMaxProbes>& silenced_;
  const std::bitset<probes::kMaxProbes>& left_out_;
  KernelSource source_;
  std::optional<lifter::LiftedKernel> lifted_;
  bool can_lift_ = settings_.code != CodeChoice::Ptx;
  uint32_t dump_number_ = 0;
  std::vector<std::string> dump_warnings_;
};

TwinService::TwinService(const probes::Spec& spec, const std::vector<probes::SpecSource>& sources,
                         const probes::Overrides& overrides, const TwinSettings& settings)
    : spec_(spec),
      settings_(settings),
      settings_digest_(settings_digest(spec, sources, overrides, settings)),
      injector_(spec) {}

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
  for (const uint32_t probe : code.probes) {
    code.rates.push_back(spec.probes.at(probe).sample);
    code.is_by_stack |= needs_stacks(spec.probes[probe]);
  }
  return {.code = std::move(code),
          .table = std::move(twin.table),
          .warnings = std::move(twin.warnings),
          .gaps = std::move(twin.gaps)};
}

BuiltTwin TwinService::build(LoadedImage& image, const abi::BuildTwin& request,
                             const std::bitset<probes::kMaxProbes>& silenced,
                             const std::bitset<probes::kMaxProbes>& left_out) try {
  BuiltTwin built = Job(*this, image, request, silenced, left_out).fetch_or_build();
  if (const std::optional<std::string> refusal = settings_.cache.refusal()) {
    built.warnings.push_back("the cache is not used: " + *refusal);
  }
  return built;
} catch (const ToolStopped&) {
  throw;
} catch (const std::exception& error) {
  return {{abi::Outcome::AssemblyFailed, fmt::format("internal error: {}", error.what())}};
}

}  // namespace ptxprobe::injector
