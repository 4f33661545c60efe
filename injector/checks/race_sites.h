// For `races`: finds a kernel's accesses to shared memory, and what orders them.
#pragma once

#include "injector/checks/check.h"

namespace ptxprobe::injector {

struct SharedAccess {
  const CodeSite* site = nullptr;
  size_t operand = 0;
  uint32_t flags = 0;  ///< abi::kRaceWrites and the like.
  uint32_t number = 0;
  bool signals = false;  ///< It may be part of a flag or a lock of the program's own.
};

struct RaceSites {
  /// By function, then by statement. Reads that no write can come near are left out.
  std::vector<std::multimap<size_t, SharedAccess>> accesses;
  /// Whole-block barriers are not all that orders them.
  bool needs_clocks = false;
  uint32_t cell_shift = 4;  ///< Of the smallest access.
  uint32_t near_bytes = 0;  ///< Of the shadow, if that is in shared memory.
};

/// `bar.sync` or `bar.red`, which wait; or `bar.arrive`.
bool is_block_barrier(const ptxparse::Instruction& instruction);

/// The operand with a block barrier's number. That with its count of threads follows, if it has
/// one.
inline size_t barrier_operand(const ptxparse::Instruction& barrier) {
  return barrier.has("red") ? 1 : 0;
}
inline bool has_thread_count(const ptxparse::Instruction& barrier) {
  return barrier.operands.size() > (barrier.has("red") ? 3 : 1);
}

RaceSites find_race_sites(CheckPlan& plan);

}  // namespace ptxprobe::injector
