#include "injector/assemble/twin_assembly.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "injector/analysis/slice.h"
#include "ptxparse/facts.h"
#include "ptxparse/printer.h"
#include "support/background_work.h"
#include "support/cores.h"

namespace ptxprobe::injector {
namespace {

/// A frame that holds only a return address.
constexpr uint32_t kSmallestFrame = 8;

/// 0 if the key is absent.
uint32_t value_or_zero(const auto& map, const std::string& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : 0;
}

uint32_t ratio_rounded_up(uint32_t grown, uint32_t base) { return (grown + base - 1) / base; }

/// Whether `kernel` or a callee uses `setmaxnreg`. It can then deadlock unless it starts with
/// exactly the original's register count.
bool uses_setmaxnreg(const ModuleIndex& module, std::string_view kernel) {
  bool found = false;
  reachable<std::string_view>({kernel}, [&](std::string_view name) {
    std::vector<std::string_view> callees;
    const ptxparse::Function* function = module.find_function(name);
    if (function == nullptr) return callees;
    for (const auto& [at, instruction] : instructions_of(*function)) {
      found |= instruction.opcode == "setmaxnreg";
      if (const auto call = call_parts(instruction)) callees.push_back(call->callee);
    }
    return callees;
  });
  return found;
}

/// Replaces whatever limits the kernel's registers, `.minnctapersm` included.
void limit_registers(ptxparse::Function& kernel, uint32_t count) {
  std::erase_if(kernel.directives, [](const ptxparse::FunctionDirective& directive) {
    return directive.name == "maxnreg" || directive.name == "minnctapersm" ||
           directive.name == "maxnctapersm";
  });
  kernel.directives.push_back({"maxnreg", {count}});
}

Refusal refusal_of(const PtxasLog& log) {
  return {log.lacks_registers() ? abi::Outcome::Registers : abi::Outcome::AssemblyFailed,
          "ptxas: " + log.error};
}

Refusal changed_count_refusal(uint32_t twin, uint32_t original) {
  return {
      abi::Outcome::Registers,
      fmt::format("it uses setmaxnreg, and would start with {} registers, not {}", twin, original)};
}

std::string serialisation_warning(const PtxasNote& note) {
  return fmt::format(
      "with probes its wgmma instructions are serialised, which slows it (ptxas note C{})",
      note.code);
}

struct Attempt {
  std::string ptx;
  Assembly assembly;
};

/// A smaller twin takes no time to speak of, and a larger one hundreds of megabytes for each
/// attempt. With cold functions, the second attempt depends on the first.
bool is_worth_two_attempts_at_once(std::string_view ptx) {
  constexpr size_t kLeastBytes = 64 << 10;
  constexpr size_t kMostBytes = 2 << 20;
  return ptx.size() >= kLeastBytes && ptx.size() <= kMostBytes &&
         ptx.find(kColdFunctionWord) == std::string_view::npos && usable_cores() > 1;
}

/// ptxas otherwise assembles a kernel and its callees as one, in a time that grows with the square
/// of their size. Lifted code rounds explicitly, so this cannot change its results. The agent links
/// it.
bool is_worth_assembling_apart(const ptxparse::Function& twin, std::string_view ptx) {
  constexpr size_t kLeastBytes = 1 << 20;
  // Lifted code has its addresses built in, and they could not be checked before the link.
  const auto is_shared_array = [](const ptxparse::Statement& statement) {
    const auto* variable = std::get_if<ptxparse::Variable>(&statement);
    return variable != nullptr && variable->space == ptxparse::Space::kShared;
  };
  return ptx.size() >= kLeastBytes && ptx.find(kColdFunctionWord) != std::string_view::npos &&
         std::ranges::none_of(twin.body, is_shared_array) &&
         ptx.find("wgmma") == std::string_view::npos;  // A standard call would serialise them.
}

class RegisterFitter {
 public:
  RegisterFitter(ptxparse::Module twin, const std::string& kernel, const KernelSource& original,
                 const abi::RegisterBudget& budget, const Ptxas* ptxas, bool exact)
      : twin_(without_debug_target(std::move(twin))),
        kernel_(kernel),
        original_(original),
        budget_(budget),
        ptxas_(ptxas),
        exact_(exact) {}

  AssembledTwin run() {
    if (ptxas_ == nullptr) return {.ptx = text_for(budget_.preferred), .stack = growth(nullptr)};

    std::string ptx = text_for(budget_.preferred);
    is_apart_ = original_.is_lifted && !exact_ && !stack_.is_dynamic() &&
                is_worth_assembling_apart(*twin_.find_function(kernel_), ptx);
    const bool has_room = !exact_ && budget_.limit > budget_.preferred;
    std::optional<BackgroundWork<Attempt>> at_limit;
    if (has_room && is_worth_two_attempts_at_once(ptx))
      at_limit.emplace(
          [this, own = text_for(budget_.limit)] { return attempt(own, budget_.limit); });
    Attempt best = attempt(std::move(ptx), budget_.preferred);
    const PtxasLog& log = best.assembly.log;
    if (!best.assembly.ok() && !log.lacks_registers()) {
      if (unprobed().ok()) throw Refusal(abi::Outcome::AssemblyFailed, "ptxas: " + log.error);
      // The driver has accepted the original, so this ptxas is too old for it.
      return {.ptx = std::move(best.ptx),
              .warnings = {fmt::format("the driver assembles it, because {} rejects its PTX: {}",
                                       ptxas_->path(), unprobed().log.error)},
              .stack = growth(nullptr)};
    }
    if (has_room && (!fits(best) || log.worst_spill_bytes > kTolerableSpillBytes)) {
      // A cold function would take all that it is allowed.
      const uint32_t enough = budget_.preferred + (log.worst_spill_bytes / 4 + 7) / 8 * 8;
      const uint32_t registers =
          fits(best) && log.has_cold_functions ? std::min(enough, budget_.limit) : budget_.limit;
      Attempt roomy = at_limit ? at_limit->get() : attempt(text_for(registers), registers);
      if (!fits(best) || (fits(roomy) && roomy.assembly.log.spill_bytes < log.spill_bytes)) {
        best = std::move(roomy);
      }
    }
    at_limit.reset();
    return accept(std::move(best));
  }

 private:
  /// A count of 0 is no limit.
  std::string text_for(uint32_t registers) {
    ptxparse::Function* function = twin_.find_function(kernel_);
    if (function == nullptr) throw Refusal(abi::Outcome::AssemblyFailed, "the twin has no kernel");
    if (!exact_ && registers != 0) limit_registers(*function, registers);
    return ptxparse::print(twin_);
  }

  /// Safe in any thread.
  Attempt attempt(std::string ptx, uint32_t registers) const {
    Attempt result{std::move(ptx)};
    ptxparse::Architecture architecture = original_.architecture;
    architecture.sm = std::max(architecture.sm, twin_.sm());
    std::vector<std::string> options = original_.options.words;
    if (is_apart_) options.emplace_back("--compile-only");
    if (is_apart_ && registers != 0)
      options.push_back(fmt::format("--device-function-maxrregcount={}", registers));
    result.assembly = ptxas_->assemble(result.ptx, architecture, options);
    return result;
  }

  bool fits(const Attempt& attempt) const {
    return attempt.assembly.ok() &&
           (budget_.limit == 0 || attempt.assembly.log.registers <= budget_.limit);
  }

  /// The original kernel, which is assembled only when there is something to compare.
  const Assembly& unprobed() {
    if (!unprobed_) {
      std::vector<std::string> options = original_.options.words;
      options.push_back("--entry=" + kernel_);
      unprobed_ = ptxas_->assemble(ptxparse::print(without_debug_target(*original_.module)),
                                   original_.architecture, options);
    }
    return *unprobed_;
  }

  /// `log` is the twin's, or null if the driver assembles it.
  abi::StackGrowth growth(const PtxasLog* log) {
    if (!stack_.is_dynamic()) return {};
    if (log == nullptr || log->frames.empty() || !unprobed().ok()) return kUnmeasuredGrowth;
    return stack_growth(stack_, unprobed().log.frames, log->frames);
  }

  /// A note of that kind in `log`, if the original has none.
  const PtxasNote* new_note(const PtxasLog& log, bool (PtxasNote::*kind)() const) {
    const auto note = std::ranges::find_if(log.notes, kind);
    if (note == log.notes.end() || std::ranges::any_of(unprobed().log.notes, kind)) return nullptr;
    return &*note;
  }

  AssembledTwin accept(Attempt best) {
    const PtxasLog& log = best.assembly.log;
    if (!best.assembly.ok()) throw refusal_of(log);
    if (exact_) {
      if (log.registers != budget_.original) {
        throw changed_count_refusal(log.registers, budget_.original);
      }
      if (const PtxasNote* note = new_note(log, &PtxasNote::ignores_setmaxnreg)) {
        throw Refusal(abi::Outcome::Registers, "ptxas: " + note->text);
      }
    } else if (!fits(best)) {
      throw Refusal(abi::Outcome::Registers,
                    fmt::format("it needs {} registers, and the launch allows {}", log.registers,
                                budget_.limit));
    }

    AssembledTwin result{std::move(best.ptx), std::move(best.assembly.cubin), log.registers,
                         log.spill_bytes};
    result.stack = growth(&log);
    if (const PtxasNote* note = new_note(log, &PtxasNote::serialises_wgmma)) {
      result.warnings.push_back(serialisation_warning(*note));
    }
    return result;
  }

  ptxparse::Module twin_;
  const std::string& kernel_;
  const KernelSource& original_;
  abi::RegisterBudget budget_;
  const Ptxas* ptxas_;
  bool exact_;
  bool is_apart_ = false;
  StackUse stack_ = stack_use(twin_);
  std::optional<Assembly> unprobed_;
};

/// Each of a multiprocessor's four schedulers has this many registers for each lane, and takes a
/// quarter of a block's warps.
constexpr uint32_t kRegistersPerLane = 512;
constexpr uint32_t kMostWarpsPerScheduler = 8;
constexpr uint32_t kAllocationUnit = 8;

/// The most registers that allow as large a block as `registers` do.
uint32_t same_block_limit(uint32_t registers) {
  const uint32_t units = std::max((registers + kAllocationUnit - 1) / kAllocationUnit, 1U);
  const uint32_t warps =
      std::clamp(kRegistersPerLane / (units * kAllocationUnit), 1U, kMostWarpsPerScheduler);
  return kRegistersPerLane / warps / kAllocationUnit * kAllocationUnit;
}

uint32_t registers_of(const Assembly& assembly, const std::string& kernel) {
  return value_or_zero(assembly.log.kernel_registers, kernel);
}

/// ptxas ends such a note with the function's name, in quotes.
const PtxasNote* serialisation_in(const Assembly& assembly, const std::string& kernel) {
  const auto found = std::ranges::find_if(assembly.log.notes, [&](const PtxasNote& note) {
    return note.serialises_wgmma() && note.text.find('\'' + kernel + '\'') != std::string::npos;
  });
  return found == assembly.log.notes.end() ? nullptr : &*found;
}

}  // namespace

StackUse stack_use(const ptxparse::Module& module) {
  StackUse use;
  std::map<std::string_view, std::vector<std::string_view>> callees;
  const auto functions = items_of<ptxparse::Function>(module);
  for (const ptxparse::Function* function : functions) {
    for (const auto& [at, instruction] : instructions_of(*function)) {
      use.allocates |= instruction.opcode == "alloca";
      if (const auto call = call_parts(instruction))
        callees[function->name].push_back(call->callee);
    }
  }
  const auto callees_of = [&](std::string_view name) { return callees[name]; };
  for (const ptxparse::Function* function : functions) {
    if (reachable(callees_of(function->name), callees_of).contains(function->name))
      use.recursive.insert(function->name);
  }
  return use;
}

abi::StackGrowth stack_growth(const StackUse& use, const FrameSizes& original,
                              const FrameSizes& twin) {
  abi::StackGrowth growth{.factor = 1};
  // Frames of recursive functions that ptxas inlines in the original. Each level may now have them.
  uint32_t new_frames = 0;
  for (const auto& [function, bytes] : twin) {
    const uint32_t before = value_or_zero(original, function);
    if (!use.recursive.contains(function)) {
      growth.extra_bytes += bytes - std::min(bytes, before);
    } else if (before == 0) {
      new_frames += bytes;
    }
  }
  bool has_base = false;
  for (const std::string& function : use.recursive) {
    const uint32_t before = value_or_zero(original, function);
    if (before == 0) continue;
    has_base = true;
    growth.factor = std::max(growth.factor,
                             ratio_rounded_up(value_or_zero(twin, function) + new_frames, before));
  }
  if (!has_base) growth.factor = std::max(1U, ratio_rounded_up(new_frames, kSmallestFrame));
  growth.extra_bytes += new_frames;  // The deepest level may have only these.
  return growth;
}

AssembledTwin assemble_twin(ptxparse::Module twin, const std::string& kernel,
                            const KernelSource& original, const abi::RegisterBudget& budget,
                            const Ptxas* ptxas) {
  const bool exact = uses_setmaxnreg(ModuleIndex(twin), kernel);
  AssembledTwin result =
      RegisterFitter(std::move(twin), kernel, original, budget, ptxas, exact).run();
  if (exact) result.exact_registers = budget.original;
  return result;
}

OwnTwinsFit fit_own_twins(ptxparse::Module& module, const std::map<std::string, std::string>& twins,
                          const KernelAssembler& assemble) {
  const ModuleIndex index(module);
  std::vector<std::string> names;
  for (const auto& [original, twin] : twins) {
    if (!uses_setmaxnreg(index, original)) names.insert(names.end(), {original, twin});
  }
  const Assembly together = names.empty() ? Assembly() : assemble(names);

  OwnTwinsFit fit;
  std::map<std::string, Refusal>& refusals = fit.refusals;
  for (const auto& [original, twin] : twins) {
    // To tell which kernel causes an error or a note, they must be assembled one at a time.
    const bool exact = uses_setmaxnreg(index, original);
    const bool apart = exact || !together.ok();
    const Assembly own_alone = apart ? assemble({original}) : Assembly();
    const Assembly& own = apart ? own_alone : together;
    if (apart && !own.ok()) continue;
    const uint32_t registers = registers_of(own, original);

    std::optional<Assembly> twin_alone;
    if (apart) twin_alone = assemble({twin});
    ptxparse::Function& kernel = *module.find_function(twin);
    const uint32_t limit = same_block_limit(registers);
    // If the kernel declares its block size, so does the twin, and ptxas fits it to that.
    if (!exact && kernel.directive("maxntid") == nullptr &&
        kernel.directive("reqntid") == nullptr &&
        registers_of(twin_alone ? *twin_alone : together, twin) > limit) {
      limit_registers(kernel, limit);
      twin_alone = assemble({twin});
    }
    const Assembly& probed = twin_alone ? *twin_alone : together;
    if (!probed.log.error.empty()) {
      refusals.emplace(original, refusal_of(probed.log));
    } else if (exact && registers_of(probed, twin) != registers) {
      refusals.emplace(original, changed_count_refusal(registers_of(probed, twin), registers));
    } else if (exact && std::ranges::any_of(probed.log.notes, &PtxasNote::ignores_setmaxnreg) &&
               std::ranges::none_of(own.log.notes, &PtxasNote::ignores_setmaxnreg)) {
      refusals.emplace(original, Refusal(abi::Outcome::Registers, "ptxas ignores its setmaxnreg"));
    } else if (const PtxasNote* note = serialisation_in(probed, twin)) {
      if (!serialisation_in(own, original)) fit.warnings[original] = serialisation_warning(*note);
    }
  }
  return fit;
}

}  // namespace ptxprobe::injector
