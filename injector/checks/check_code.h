// Writing one check's PTX into one function.
#pragma once

#include <string>
#include <vector>

#include "injector/analysis/placement.h"
#include "injector/checks/check.h"
#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// A 64-bit register that a thread carries through all functions for a check. It starts at 0.
enum class CheckVariable : uint32_t { SharedWindow, Shadow, Barriers, WarpState };

/// Makes the thread's state hold all that CheckCode can read from it.
void require_check_state(const Plan& plan, ThreadState& state);

/// The device function of that name in runtime/device/checks.cu, as twins call it; or null.
const ptxparse::Function* find_check_function(std::string_view name);

class CheckCode : public CodeWriter {
 public:
  /// `check` is an index in the plan's checks. The arguments must outlive it.
  CheckCode(const FunctionContext& function_context, size_t function_index,
            const Fusion& function_fusion, uint32_t check);

  const FunctionContext& context;
  const FunctionView& view = context.view;
  const size_t function;
  const Fusion& fusion;

  // ---- The program's values

  /// A copy of the instruction's guard, which is true if it has none.
  Operand guard_of(const ptxparse::Instruction& instruction);
  /// The address in an operand of the statement, in 64 bits.
  Operand address_of(size_t statement, size_t operand);
  /// The bytes that an access or a copy moves in each lane, in 32 bits.
  Operand size_of(const CodeSite& site);

  /// The first point from `point` on where code may branch and call without changing a result.
  size_t safe_point(size_t point) const;
  /// The same, outside the groups of wgmma instructions too, which such code would serialise.
  size_t fast_point(size_t point) const;

  // ---- The launch

  /// A member of the abi::CheckFacts.
  Operand fact(size_t offset, uint32_t bytes) const;
  Operand scratch() const;
  Operand launch() const;
  Operand variable(CheckVariable which) const;
  /// In the kernel only: the parameter's address of a member of the extent with that index.
  Operand extent_member(uint32_t index, size_t member) const;

  // ---- Calls

  /// Fills in the abi::CheckRequest, with its first words.
  void prepare_request(const Operands& words);
  void set_request_word(size_t index, const Operand& value);
  Operand request_address() { return b64("mov.u64", {ptxparse::name(in_request(0).name)}); }
  /// Calls `ptxprobe_NAME` with the request, and then `arguments`.
  void call(std::string_view name, Operands arguments, Operands results = {});

 private:
  Operand in_request(size_t offset);
  size_t outside_carry(size_t point) const;

  const uint32_t check_;
  const Placement placement_;
  std::string request_;  ///< Empty until it is declared.
};

}  // namespace ptxprobe::injector
