// Asynchronous instructions: barriers and the loops that spin on them, `cp.async`, and `wgmma`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "injector/analysis/slice.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {

/// `mbarrier.try_wait` or `mbarrier.test_wait`, whose first operand says whether the wait is over.
bool polls_mbarrier(const ptxparse::Instruction& instruction);
/// Such a poll, a `bar`, a `barrier` or a `wgmma.wait_group`.
bool is_wait(const ptxparse::Instruction& instruction);
/// Whether lanes reconverge at it: a barrier, or a `.sync` instruction other than an access.
bool reconverges_lanes(const ptxparse::Instruction& instruction);
/// Whether all of the warp's live lanes leave the instruction together.
bool converges_warp(const ptxparse::Instruction& instruction);
/// They also come to this one together, and not to one each.
bool is_aligned_barrier(const ptxparse::Instruction& instruction);
/// A matrix multiply on the tensor cores.
bool is_matrix_multiply(const ptxparse::Instruction& instruction);
/// `wgmma.wait_group 0`.
bool waits_for_all_wgmma(const ptxparse::Instruction& instruction);

/// A spin loop polls an mbarrier and does no work: no access, call, copy or other wait. Probes see
/// it as one wait, not as a loop.
class SpinLoops {
 public:
  explicit SpinLoops(const FunctionView& view);

  bool is_spin(ptxparse::LoopId loop) const { return is_spin_[loop]; }
  bool contains(ptxparse::BlockId block) const;
  /// Whether a failed poll in the block is retried: it is in a spin loop, or it is the first
  /// iteration, which compilers like to peel off.
  bool retries(ptxparse::BlockId block) const;
  /// The innermost loop around the block that is no spin loop.
  std::optional<ptxparse::LoopId> work_loop(ptxparse::BlockId block) const;

 private:
  const FunctionView& view_;
  std::vector<bool> is_spin_;
};

/// An asynchronous copy has a side in shared memory and a main side, which probes report as the
/// access: the global one, or the source if both are shared.
struct AsyncCopy {
  ptxparse::AccessKind kind = ptxparse::AccessKind::kLoad;  ///< Of the main side.
  ptxparse::Space space = ptxparse::Space::kGlobal;
  // These three are operand indexes. A tensor copy has its address and size in a descriptor.
  std::optional<size_t> address;
  size_t shared_address = 0;
  std::optional<size_t> size;  ///< The main side's bytes, or a predicate that makes them 0.
  uint32_t lane_bytes = 0;     ///< What `cp.async` writes to shared memory; 0 for bulk copies.
};

/// For `cp.async` and its bulk, tensor and reducing forms; not for prefetches, commits and waits.
std::optional<AsyncCopy> async_copy(const ptxparse::Instruction& instruction);

/// The registers that a `wgmma` in flight may still write. Probes must not read them, or ptxas
/// serialises the `wgmma`.
class WgmmaRegisters {
 public:
  /// Each register, with the statement of the `wgmma` that writes it. The destination of a `mov`
  /// from one counts too, since ptxas coalesces the two.
  using InFlight = std::map<ptxparse::RegisterId, size_t>;

  explicit WgmmaRegisters(const FunctionView& view);
  const InFlight& before(size_t statement) const {
    return statement < before_.size() ? *before_[statement] : *none_;
  }

 private:
  using Shared = std::shared_ptr<const InFlight>;
  Shared after(size_t statement, Shared state) const;

  const FunctionView& view_;
  const Shared none_ = std::make_shared<InFlight>();
  std::vector<Shared> before_;  ///< By statement. Empty without `wgmma`.
};

/// The registers of these may be in flight, and their descriptors belong in uniform registers.
inline bool is_async_mma(const ptxparse::Instruction& own) {
  return own.opcode == "wgmma" || own.opcode == "tcgen05";
}

}  // namespace ptxprobe::injector
