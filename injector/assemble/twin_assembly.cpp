#include "injector/assemble/twin_assembly.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "injector/assemble/register_limits.h"
#include "injector/assemble/stack_growth.h"
#include "injector/refusal.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

struct Attempt {
  std::string ptx;
  Assembly assembly;
};

class Fitter {
 public:
  Fitter(ptxparse::Module twin, const std::string& kernel, const KernelSource& original,
         const abi::RegisterBudget& budget, const Ptxas* ptxas)
      : twin_(without_debug_target(std::move(twin))),
        kernel_(kernel),
        original_(original),
        budget_(budget),
        ptxas_(ptxas),
        exact_(uses_setmaxnreg(twin_, kernel)),
        stack_(stack_use(twin_)) {}

  AssembledTwin run() {
    AssembledTwin twin = fit();
    if (exact_) twin.exact_registers = budget_.original;
    return twin;
  }

 private:
  AssembledTwin fit() {
    if (ptxas_ == nullptr) return {.ptx = text_for(budget_.preferred), .stack = growth(nullptr)};

    Attempt best = attempt(budget_.preferred);
    const PtxasLog& log = best.assembly.log;
    if (!best.assembly.ok() && !log.lacks_registers()) {
      if (unprobed().ok()) throw Refusal(abi::Outcome::AssemblyFailed, "ptxas: " + log.error);
      // The driver has accepted the original, so it is this ptxas that is behind.
      return {.ptx = std::move(best.ptx),
              .warnings = {fmt::format("the driver assembles it, because {} rejects its PTX: {}",
                                       ptxas_->path(), unprobed().log.error)},
              .stack = growth(nullptr)};
    }
    if (!exact_ && budget_.limit > budget_.preferred &&
        (!fits(best) || log.worst_spill_bytes > kTolerableSpillBytes)) {
      Attempt roomy = attempt(budget_.limit);
      if (!fits(best) || (fits(roomy) && roomy.assembly.log.spill_bytes < log.spill_bytes)) {
        best = std::move(roomy);
      }
    }
    return accept(std::move(best));
  }

  /// A count of 0 is no limit.
  std::string text_for(uint32_t registers) {
    ptxparse::Function* function = twin_.find_function(kernel_);
    if (function == nullptr) throw Refusal(abi::Outcome::AssemblyFailed, "the twin has no kernel");
    if (!exact_ && registers != 0) limit_registers(*function, registers);
    return ptxparse::print(twin_);
  }

  Attempt attempt(uint32_t registers) {
    Attempt result{text_for(registers)};
    ptxparse::Architecture architecture = original_.architecture;
    architecture.sm = std::max(architecture.sm, twin_.sm());
    result.assembly = ptxas_->assemble(result.ptx, architecture, original_.options.words);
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
  StackUse stack_;
  std::optional<Assembly> unprobed_;
};

}  // namespace

AssembledTwin assemble_twin(ptxparse::Module twin, const std::string& kernel,
                            const KernelSource& original, const abi::RegisterBudget& budget,
                            const Ptxas* ptxas) {
  return Fitter(std::move(twin), kernel, original, budget, ptxas).run();
}

}  // namespace ptxprobe::injector
