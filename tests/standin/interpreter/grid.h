// Runs a launch a slice at a time: places blocks on SMs and interleaves their warps by the seed.
#pragma once

#include <list>

#include "tests/standin/interpreter/launch.h"

namespace ptxprobe::standin {

/// How many blocks of `threads` threads an SM holds. At least one, however large the block.
uint32_t blocks_per_sm(const Settings& settings, uint64_t threads);

class Grid {
 public:
  enum class Progress {
    kWorking,
    kWaiting,  ///< Nothing will change until time passes, or the host or another kernel acts.
    kFinished,
  };

  /// `settings`, `memory` and `log` (which may be null) must outlive the grid.
  Grid(LaunchRequest request, const Settings& settings, const AddressSpace& memory,
       std::ostream* log);

  /// Runs some thousands of instructions. Throws Fault if the kernel errs or deadlocks.
  Progress run_slice();

 private:
  /// Starts the next block there, or the next cluster.
  void admit(uint32_t sm, uint32_t position);
  void start(Block& block);
  /// Gives `warp` a turn of a few instructions. False if it waits for another warp.
  bool take_turn(Block& block, Warp& warp);
  /// Tells work from spinning, and helps lanes that spin on parked lanes of their own warp.
  Progress judge(uint64_t steps);
  [[noreturn]] void report_deadlock(const char* why);

  Launch launch_;
  std::list<Block> blocks_;
  uint64_t next_block_ = 0;
  uint64_t idle_steps_ = 0;
  Clock::time_point last_change_;
};

}  // namespace ptxprobe::standin
