// The instructions at which threads wait, and the loops that only repeat a wait.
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
bool is_wait_attempt(const ptxparse::Instruction& instruction);
/// One of those, a `bar`, a `barrier` or a `wgmma.wait_group`.
bool is_wait(const ptxparse::Instruction& instruction);
/// Whether lanes reconverge at it: a barrier, or a `.sync` instruction other than an access.
bool reconverges_lanes(const ptxparse::Instruction& instruction);

/// A matrix multiply on the tensor cores.
bool is_matrix_multiply(const ptxparse::Instruction& instruction);

/// A retry loop holds a wait attempt and no work: no access, call, copy or other wait.
class RetryLoops {
 public:
  explicit RetryLoops(const FunctionView& view);

  bool is_retry(ptxparse::LoopId loop) const { return is_retry_[loop]; }
  bool holds(ptxparse::BlockId block) const;
  /// Whether an attempt in the block is made again if it fails: it is in a retry loop, or it is the
  /// first attempt, which compilers like to move in front of the loop.
  bool repeats(ptxparse::BlockId block) const;
  /// The innermost loop around the block that is no retry loop.
  std::optional<ptxparse::LoopId> working_loop(ptxparse::BlockId block) const;

 private:
  const FunctionView& view_;
  std::vector<bool> is_retry_;
};

// ---- What an asynchronous copy moves, and between which addresses.

/// The far side of a copy is global memory, or the source where both sides are shared.
struct Copy {
  ptxparse::AccessKind kind = ptxparse::AccessKind::kLoad;  ///< What happens to the far side.
  ptxparse::Space space = ptxparse::Space::kGlobal;
  // Operand indexes. A tensor copy's descriptor holds its address and size.
  std::optional<size_t> address;
  size_t shared_address = 0;
  /// The bytes moved on the far side, or a predicate that says that none are.
  std::optional<size_t> size;
  uint32_t lane_bytes = 0;  ///< What `cp.async` writes to shared memory; 0 for bulk copies.
};

/// For `cp.async` and its bulk, tensor and reducing forms; not for prefetches, commits and waits.
std::optional<Copy> async_copy(const ptxparse::Instruction& instruction);

// ---- The registers that a `wgmma` in flight may still write. Reading one makes ptxas serialise
// it.

/// `wgmma.wait_group 0`.
bool waits_for_all_wgmma(const ptxparse::Instruction& instruction);

class WgmmaRegisters {
 public:
  /// Each register, with the statement of a `wgmma` that writes it. A `mov` passes that on, since
  /// ptxas gives both sides one register.
  using InFlight = std::map<ptxparse::RegisterId, size_t>;

  explicit WgmmaRegisters(const FunctionView& view);

  const InFlight& before(size_t statement) const;

 private:
  using Shared = std::shared_ptr<const InFlight>;
  Shared after(size_t statement, Shared state) const;

  const FunctionView& view_;
  const Shared none_ = std::make_shared<InFlight>();
  std::vector<Shared> before_;  ///< Empty without `wgmma`.
};

}  // namespace ptxprobe::injector
