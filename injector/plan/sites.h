// Finds the sites of a kernel, which are the places where probes can attach, and what is known
// about each before the kernel runs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "injector/analysis/async.h"
#include "injector/analysis/equivalence.h"
#include "injector/analysis/merged_accesses.h"
#include "injector/analysis/uniformity.h"
#include "injector/analysis/value_types.h"
#include "probes/catalogue.h"
#include "probes/kernel_pattern.h"
#include "probes/specialise.h"
#include "runtime/abi/launch_facts.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::injector {

/// A site as the injector sees it, with pointers into the PTX. Results name one by an abi::Site.
struct CodeSite {
  probes::AttachPoint point{};
  uint32_t id = 0;      ///< Its index among the kernel's sites, whatever the spec.
  size_t function = 0;  ///< Index in the slice.
  ptxparse::BlockId block = 0;
  /// Its probes see the state before this statement. The body's size for falling off its end.
  size_t statement = 0;
  size_t origin = 0;  ///< The statement of `instruction`, which gives the source line.
  const ptxparse::Instruction* instruction = nullptr;
  /// The innermost loop around it, not counting spin loops; for `loop.exit`, the loop that is left.
  std::optional<ptxparse::LoopId> loop;
  // These two are large, and most sites have neither.
  std::shared_ptr<const ptxparse::MemoryAccess> access;
  std::shared_ptr<const AsyncCopy> copy;
  /// Where the access or the copy goes: kGeneric if only the address tells.
  ptxparse::Space space = ptxparse::Space::kGeneric;

  /// True for exactly one site of each instruction, which has its most specific attach point.
  bool is_instruction() const {
    return instruction != nullptr && point != probes::AttachPoint::Block;
  }
  /// The same site under another attach point: `instruction`, `region` or `warp.exit`.
  CodeSite as(probes::AttachPoint other) const {
    CodeSite site = *this;
    site.point = other;
    return site;
  }

  /// The operand that gives its bytes, for a copy or a bulk store that has one.
  std::optional<size_t> size_operand() const {
    return access ? access->size : copy ? copy->size : std::nullopt;
  }
  /// Whether each lane accesses `size` bytes at its own address.
  bool is_by_lane() const {
    return access ? !access->is_whole_matrix && !access->size : copy && copy->lane_bytes != 0;
  }

  bool ends_thread() const {
    return point == probes::AttachPoint::KernelExit || point == probes::AttachPoint::WarpExit;
  }
  /// An mbarrier poll, which fires only in the lanes where it succeeds.
  bool is_poll() const {
    return point == probes::AttachPoint::Barrier && polls_mbarrier(*instruction);
  }
  /// Whether some lanes that reach it may not fire, as under a predicate.
  bool is_conditional() const {
    using enum probes::AttachPoint;
    if (point == LoopExit || point == WarpExit) return true;
    if (point == Branch || point == Block || point == Region || point == KernelExit) return false;
    return instruction != nullptr && (instruction->guard || is_poll());
  }
};

/// All sites of a slice, which must outlive this, and the analyses that their fields need.
class KernelSites {
 public:
  /// `machine_accesses` is called only if a probe needs it. Without it, no access counts as merged.
  /// `machine_opcodes` are as in TwinOptions, and must outlive this too.
  explicit KernelSites(const Slice& slice, std::function<MachineAccesses()> machine_accesses = {},
                       std::span<const std::string> machine_opcodes = {});

  bool is_lifted() const { return !machine_opcodes_.empty(); }
  /// Of the machine instruction that an instruction of lifted code belongs to.
  const std::string& machine_opcode(const ptxparse::Instruction& instruction) const {
    return machine_opcodes_[instruction.position.line - 1];
  }

  const Slice& slice() const { return slice_; }
  /// Of the kernel, or of another function of the slice.
  const probes::KernelNames& names(size_t function = 0) const { return functions_[function].names; }
  /// By function, then by basic block.
  const std::vector<CodeSite>& all() const { return sites_; }

  const FunctionView& view(const CodeSite& site) const { return slice_.functions[site.function]; }
  const SpinLoops& spin_loops(size_t function) const { return functions_[function].spin_loops; }
  uint32_t block_size(const CodeSite& site) const {
    return functions_[site.function].block_sizes[site.block];
  }
  // Few specs ask for these, so they are worked out on demand.
  const ValueTypes& value_types(const CodeSite& site) const;
  const WgmmaRegisters& wgmma_registers(const CodeSite& site) const;
  const ControlEquivalence& equivalence(size_t function) const;
  const Uniformity& uniformity(size_t function) const;
  /// Whether it is known that all 32 lanes run a probe's code for the site together.
  bool has_all_lanes(const CodeSite& site) const;
  /// Whether all that have not ended do.
  bool is_converged(const CodeSite& site) const;
  const std::string& variant() const;
  /// Of a site that has an `access`.
  MachineAccess machine_access(const CodeSite& site) const;

 private:
  struct PerFunction {
    probes::KernelNames names;
    SpinLoops spin_loops;
    std::vector<uint32_t> block_sizes;  ///< In instructions.
    mutable std::unique_ptr<ValueTypes> value_types;
    mutable std::unique_ptr<WgmmaRegisters> wgmma_registers;
    mutable std::unique_ptr<ControlEquivalence> equivalence;
    mutable std::unique_ptr<Uniformity> uniformity;
  };

  CodeSite& add(probes::AttachPoint point, size_t function, ptxparse::BlockId block,
                size_t statement);
  void add_block(size_t function, ptxparse::BlockId block);
  void add_instruction(size_t function, ptxparse::BlockId block, size_t statement);

  const Slice& slice_;
  std::span<const std::string> machine_opcodes_;
  std::vector<PerFunction> functions_;
  std::vector<CodeSite> sites_;
  mutable std::string variant_;
  std::function<MachineAccesses()> find_machine_accesses_;
  mutable std::optional<MachineAccesses> machine_accesses_;
};

/// The spec's fields at one site. The arguments must outlive it. If a field is asked for that the
/// launch has to supply, that is noted in `needs`.
class Facts : public probes::SiteFacts {
 public:
  Facts(const KernelSites& sites, const CodeSite& site, abi::LaunchNeeds* needs = nullptr)
      : sites_(sites), site_(site), needs_(needs) {}

  probes::Fact field(probes::Field field) const override;
  probes::Fact source(uint32_t index) const override { return operand(probes::Field::Src, index); }
  probes::Fact named_register(const std::string& name) const override;
  /// Throws Refusal if there are too many.
  uint32_t text_test(const std::string& subject, probes::TextRelation relation,
                     const std::string& text) const override;
  std::optional<probes::Element> param(const probes::ParamRef& ref) const override;

  /// Makes field() give `fact`, to find out what a probe would do in that case.
  void assume(probes::Field field, probes::Fact fact) { assumed_[field] = std::move(fact); }

  abi::InlineChain chain() const;
  /// The site as the site table and the results name it.
  abi::Site describe(uint32_t probe) const;

 private:
  probes::Fact location(probes::Field field) const;
  probes::Fact place_in_code(probes::Field field) const;
  probes::Fact of_instruction(probes::Field field) const;
  probes::Fact of_memory(probes::Field field) const;
  abi::LaunchNeeds& needs() const { return needs_ != nullptr ? *needs_ : unrecorded_needs_; }
  probes::Fact operand(probes::Field field, uint32_t selector) const;

  const KernelSites& sites_;
  const CodeSite& site_;
  abi::LaunchNeeds* needs_;
  mutable abi::LaunchNeeds unrecorded_needs_;
  std::map<probes::Field, probes::Fact> assumed_;
};

/// Whether a condition that was specialised for a site is `value` whatever happens at run time.
inline bool is_constant(const probes::Term& condition, bool value) {
  return condition.is_constant() && (condition.bits != 0) == value;
}

/// The numbers that make up an operand field: Value, Dst, Src, Srcs, Reg or Registers. `selector`
/// is the index of a Src, or the RegisterId of a Reg. Empty if the site lacks the field, or if
/// reading it there is not safe.
OperandElements operand_elements(const KernelSites& sites, const CodeSite& site,
                                 probes::Field field, uint32_t selector = 0);

}  // namespace ptxprobe::injector
