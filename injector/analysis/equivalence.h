// Finds the statements of a function that always run equally often.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// A statement's classes of control equivalence, each named by its first statement. A call ends
/// all three, since it may not return.
struct Equivalence {
  size_t lanes = 0;  ///< Each lane runs the class's statements equally often.
  size_t warps = 0;  ///< So does each warp: it is converged, or nothing between reconverges it.
  size_t mask = 0;   ///< They run with the same active mask, within one basic block.
  bool has_all_lanes = false;  ///< That mask has all 32.
};

class ControlEquivalence {
 public:
  /// `view` must outlive it.
  explicit ControlEquivalence(const FunctionView& view);

  const Equivalence& operator[](size_t statement) const { return classes_[statement]; }
  /// Whether a lane that leaves `from` comes to `to` with no loop, call or exit on its way. False
  /// if that is far.
  bool always_leads(ptxparse::BlockId from, ptxparse::BlockId to) const;
  bool has_call(ptxparse::BlockId block) const { return blocks_[block].has_call; }
  /// Whether all of the warp's live lanes enter it together.
  bool starts_converged(ptxparse::BlockId block) const { return blocks_[block].starts_converged; }
  /// The class of the mask with which lanes leave it. That of its entry is its first statement.
  size_t last_mask(ptxparse::BlockId block) const { return blocks_[block].last_mask; }

 private:
  struct Block {
    bool has_call = false;
    bool starts_converged = false;
    size_t last_mask = 0;
  };

  void split(ptxparse::BlockId id);
  void join_dominator(ptxparse::BlockId id);

  const FunctionView& view_;
  std::vector<Block> blocks_;
  std::vector<Equivalence> classes_;
};

}  // namespace ptxprobe::injector
