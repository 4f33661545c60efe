// One place where probes can attach.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injector/analysis/async.h"
#include "injector/analysis/merged_accesses.h"
#include "injector/analysis/value_types.h"
#include "probes/catalogue.h"
#include "probes/kernel_pattern.h"

namespace ptxprobe::injector {

struct CodeSite {
  probes::AttachPoint point{};
  uint32_t id = 0;      ///< Its index among the kernel's sites, whatever the spec.
  size_t function = 0;  ///< Index in the slice.
  ptxparse::BlockId block = 0;
  /// Its probes see the state before this statement. The body's size for falling off its end.
  size_t statement = 0;
  size_t origin = 0;  ///< The statement that gives it its lines, and that `instruction` is.
  const ptxparse::Instruction* instruction = nullptr;
  /// The innermost around it that does work, or the one that it leaves.
  std::optional<ptxparse::LoopId> loop;
  std::optional<ptxparse::MemoryAccess> access;
  std::optional<Copy> copy;
  /// Where the access or the copy goes: kGeneric if only the address tells.
  ptxparse::Space space = ptxparse::Space::kGeneric;

  /// Every instruction has one site for which this holds, under its most telling attach point.
  bool is_instruction() const {
    return instruction != nullptr && point != probes::AttachPoint::Block;
  }
  /// The same place as `instruction`, `region` or `warp.exit` sees it.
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
  /// It fires only in lanes whose attempt succeeds.
  bool is_attempt() const {
    return point == probes::AttachPoint::Barrier && is_wait_attempt(*instruction);
  }
  /// Whether some lanes that get here may not be active.
  bool is_conditional() const {
    using enum probes::AttachPoint;
    if (point == LoopExit || point == WarpExit) return true;
    if (point == Branch || point == Block || point == Region || point == KernelExit) return false;
    return instruction != nullptr && (instruction->guard || is_attempt());
  }
};

// ---- Finds the places in a kernel where probes can attach.

/// All sites of a slice, which must outlive this, and the analyses that their fields need.
class KernelSites {
 public:
  /// `machine_accesses` is called if a probe needs them. Without it, all run as they are written.
  explicit KernelSites(const Slice& slice, std::function<MachineAccesses()> machine_accesses = {});

  const Slice& slice() const { return slice_; }
  /// Of the kernel, or of another function of the slice.
  const probes::KernelNames& names(size_t function = 0) const { return functions_[function].names; }
  /// By function, then by basic block.
  const std::vector<CodeSite>& all() const { return sites_; }

  const FunctionView& view(const CodeSite& site) const { return slice_.functions[site.function]; }
  const RetryLoops& retry_loops(size_t function) const { return functions_[function].retry_loops; }
  uint32_t block_size(const CodeSite& site) const {
    return functions_[site.function].block_sizes[site.block];
  }
  // Few specs ask for these, so they are worked out on demand.
  const ValueTypes& value_types(const CodeSite& site) const;
  const WgmmaRegisters& wgmma_registers(const CodeSite& site) const;
  const std::string& variant() const;
  /// Of a site that has an `access`.
  MachineAccess machine_access(const CodeSite& site) const;

 private:
  struct PerFunction {
    probes::KernelNames names;
    RetryLoops retry_loops;
    std::vector<uint32_t> block_sizes;  ///< In instructions.
    mutable std::unique_ptr<ValueTypes> value_types;
    mutable std::unique_ptr<WgmmaRegisters> wgmma_registers;
  };

  CodeSite& add(probes::AttachPoint point, size_t function, ptxparse::BlockId block,
                size_t statement);
  void add_function(size_t function);
  void add_block(size_t function, ptxparse::BlockId block);
  void add_instruction(size_t function, ptxparse::BlockId block, size_t statement);
  void add_loop_site(probes::AttachPoint point, size_t function, ptxparse::BlockId block,
                     size_t statement, ptxparse::LoopId loop);

  const Slice& slice_;
  std::vector<PerFunction> functions_;
  std::vector<CodeSite> sites_;
  mutable std::string variant_;
  std::function<MachineAccesses()> find_machine_accesses_;
  mutable std::optional<MachineAccesses> machine_accesses_;
};

}  // namespace ptxprobe::injector
