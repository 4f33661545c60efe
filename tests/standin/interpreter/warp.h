// A warp's state, and how its lanes part and meet again.
#pragma once

#include <array>
#include <bit>
#include <chrono>
#include <memory>
#include <vector>

#include "tests/standin/interpreter/program.h"

namespace ptxprobe::standin {

using Clock = std::chrono::steady_clock;
using LaneMask = uint32_t;
using LaneValues = std::array<uint64_t, kWarpSize>;

constexpr uint32_t kNoBarrier = UINT32_MAX;

constexpr LaneMask lane_bit(unsigned lane) { return LaneMask{1} << lane; }

/// Calls `visit(lane)` for each lane of `mask`, lowest first.
template <typename Visit>
void for_lanes(LaneMask mask, Visit visit) {
  for (; mask != 0; mask &= mask - 1) visit(static_cast<unsigned>(std::countr_zero(mask)));
}

/// One activation of a function, shared by the lanes that entered it together.
struct Frame {
  /// Poisons the registers, and puts the frame's local memory above its caller's.
  Frame(const Function& callee, std::shared_ptr<Frame> calling_frame, uint32_t calling_pc);

  const Function* function;
  std::shared_ptr<Frame> caller;  ///< Null for the kernel.
  uint32_t call_pc;
  uint64_t local_start;
  uint64_t local_end;
  std::vector<LaneValues> registers;
};

/// A place where lanes that parted wait for each other.
struct Join {
  std::shared_ptr<Frame> frame;
  uint32_t pc = 0;
  LaneMask expected = 0;
  LaneMask arrived = 0;
  std::shared_ptr<Join> outer;
};

/// Lanes that execute together.
struct Path {
  enum class State : uint8_t { kRunning, kAtWarpSync, kAtBarrier };

  LaneMask lanes = 0;
  uint32_t pc = 0;
  std::shared_ptr<Frame> frame;
  std::shared_ptr<Join> join;  ///< The nearest one ahead, if any.
  State state = State::kRunning;

  const Instruction& instruction() const { return frame->function->code[pc]; }
};

struct Warp {
  uint32_t index = 0;  ///< In its block.
  uint32_t sm = 0;     ///< With `slot`, what %smid and %warpid say now.
  uint32_t slot = 0;
  LaneMask live = 0;
  LaneMask carry = 0;
  uint32_t barrier = kNoBarrier;  ///< The block barrier that counts it as arrived.
  Clock::time_point paused_until;
  bool is_signalling = false;  ///< The pause is the interpreter's own, not a `nanosleep`.
  uint64_t steps_while_parked = 0;
  std::array<uint32_t, kWarpSize> cluster_arrivals = {};

  std::vector<Path> paths;
  std::vector<std::shared_ptr<Join>> parked;  ///< Joins at which some lanes wait.
  std::array<std::vector<uint8_t>, kWarpSize> local;

  /// Makes `path`'s lanes, which are about to part, meet again at `pc` of their present frame.
  static void expect_at(Path& path, uint32_t pc);

  /// Gives `lanes` the local memory of `frame`, poisoned.
  void open_frame(const Frame& frame, LaneMask lanes);
  /// Ends `lanes` of `path`: nothing waits for them any more.
  void retire(Path& path, LaneMask lanes);
  /// Parks the paths that have reached their join, drops empty ones and restarts complete joins.
  void settle();
  /// Lets the lanes at one join go on without the rest, which need them to. False if none wait.
  bool release_parked();
  /// Fuses running paths that have just left the same synchronising instruction.
  void merge(LaneMask among);
};

}  // namespace ptxprobe::standin
