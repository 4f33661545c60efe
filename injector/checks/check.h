// A check finds one kind of bug. Unlike a probe, which sees one site at a time, it analyses the
// whole kernel and writes its own code. runtime/abi/checks.h says how it reports.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "injector/plan/plan.h"

namespace ptxprobe::injector {

class CheckCode;

/// Adds a check's code to one function, as that is rewritten from its first statement to its last.
class FunctionCheck {
 public:
  virtual ~FunctionCheck() = default;

  virtual void enter() {}
  /// Point i lies before statement i, and the last one at the end of the body.
  virtual void before(size_t point) = 0;
  /// Whether the check has taken the statement, and will add it at a later point.
  virtual bool postpones(size_t /*statement*/) { return false; }
  virtual void after(size_t /*statement*/) {}
  virtual void end_thread() {}
  /// Moves the functions that it has written, and that its code calls, to the end of `all`.
  virtual void take_functions(std::vector<ptxparse::Function>& /*all*/) {}
};

class Check {
 public:
  virtual ~Check() = default;

  /// `function` is an index in the slice.
  virtual bool has_code_in(size_t function) const = 0;
  virtual bool ends_threads() const { return false; }
  /// Whether it reads the results of arithmetic.
  virtual bool reads_products() const { return false; }
  /// `code` outlives the result.
  virtual std::unique_ptr<FunctionCheck> rewrite(CheckCode& code) const = 0;
};

/// Where a check's analysis puts its sites, its gaps and its needs.
class CheckPlan {
 public:
  CheckPlan(const KernelSites& kernel_sites, const probes::Spec& spec, uint32_t probe,
            const TwinOptions& twin_options, Plan& plan);

  /// Gives the instruction a site, and returns its number. Those that results could not tell apart
  /// share one. Throws Refusal if there are too many.
  uint32_t add_site(size_t function, size_t statement, abi::CheckSite site);
  abi::CheckSite& site(uint32_t number) { return table_.sites.at(number - 1); }
  bool has_sites() const { return !table_.sites.empty(); }
  /// The check cannot judge the instruction.
  void add_gap(size_t function, size_t statement, const std::string& cause);
  /// Adds the gaps to the plan, and the check unless it is null.
  void finish(std::shared_ptr<const Check> check);

  const KernelSites& sites;
  const Slice& slice = sites.slice();
  const TwinOptions& options;
  abi::LaunchNeeds& needs;

 private:
  CodeSite site_at(size_t function, size_t statement) const;

  const probes::Probe& probe_;
  Plan& plan_;
  abi::CheckTable table_;
  std::map<std::tuple<int32_t, std::string, abi::CheckRole, std::string>, uint32_t> numbers_;
  std::map<abi::InlineChain, int32_t> chains_;
  std::map<std::string, std::pair<abi::Site, size_t>>
      gaps_;  ///< The first and the count, by cause.
};

/// These return null if there is nothing to check in the kernel, and throw Refusal.
std::shared_ptr<const Check> plan_nan(CheckPlan& plan);
std::shared_ptr<const Check> plan_bounds(CheckPlan& plan);
std::shared_ptr<const Check> plan_races(CheckPlan& plan);
std::shared_ptr<const Check> plan_hang(CheckPlan& plan);

/// Adds the check of `probe`, an index in the spec, to the plan.
void plan_check(const KernelSites& sites, const probes::Spec& spec, uint32_t probe,
                const TwinOptions& options, Plan& plan);

/// Whether the instruction's opcode is one of `opcodes`.
inline bool is_one_of(const ptxparse::Instruction& instruction,
                      std::initializer_list<std::string_view> opcodes) {
  return std::ranges::find(opcodes, instruction.opcode) != opcodes.end();
}

/// Whether it is an atomic, or an access that may be polled or signal something.
inline bool is_strong_access(const ptxparse::Instruction& instruction) {
  return is_one_of(instruction, {"atom", "red"}) || instruction.has("volatile") ||
         instruction.has("relaxed") || instruction.has("acquire") || instruction.has("release");
}

}  // namespace ptxprobe::injector
