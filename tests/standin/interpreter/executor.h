// Executes the instructions of one warp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/standin/interpreter/event_log.h"
#include "tests/standin/interpreter/fault.h"
#include "tests/standin/interpreter/launch.h"

namespace ptxprobe::standin {

/// A view of one warp, valid while nothing allocates or frees memory. Members throw Fault.
class Executor {
 public:
  Executor(Launch& launch, Block& block, Warp& warp)
      : launch_(launch), block_(block), warp_(warp) {}

  /// Puts the warp's live lanes at the kernel's first instruction.
  void start();
  /// Runs one instruction of a path that the seed picks. False if the whole warp has to wait.
  bool step();
  /// Where the warp's lanes are, for a report of a deadlock.
  std::string describe() const;

 private:
  /// The bytes that one lane's access touches.
  struct Place {
    uint8_t* data;
    Space space;
    uint64_t address;
    bool on_host;
  };

  // executor.cpp: operands and lane-by-lane instructions.
  const LaneValues& read(const Path& path, const Operand& operand, LaneValues& scratch);
  uint64_t read_lane(const Path& path, const Operand& operand, unsigned lane);
  uint64_t read_special(const Operand& operand, unsigned lane);
  static void write_lane(const Path& path, const Operand& operand, unsigned lane, uint64_t value);
  LaneMask guarded(const Path& path);
  void execute(Path& path, const Instruction& in, LaneMask lanes);
  void compute(const Path& path, const Instruction& in, LaneMask lanes);
  void sleep(const Path& path, const Instruction& in, LaneMask lanes);
  void repack(const Path& path, const Instruction& in, LaneMask lanes);
  Event event(const char* kind, uint32_t line, unsigned lane, LaneMask lanes) const;
  [[noreturn]] void fail(FaultKind kind, const Path& path, unsigned lane,
                         const std::string& what) const;

  // executor_memory.cpp
  uint64_t window_start(Space space) const;
  Space space_of(uint64_t generic_address) const;
  void convert_address(const Path& path, const Instruction& in, LaneMask lanes);
  Place locate(const Path& path, const Instruction& in, unsigned lane, unsigned bytes);
  Place locate_address(const Path& path, Op op, Space space, uint64_t address, unsigned lane,
                       unsigned bytes);
  void copy(const Path& path, const Instruction& in, LaneMask lanes);
  void access(const Path& path, const Instruction& in, LaneMask lanes);
  void access_lane(const Path& path, const Instruction& in, unsigned lane, LaneMask lanes);

  // executor_cluster.cpp: clusters and mbarriers.
  void map_address(const Path& path, const Instruction& in, LaneMask lanes);
  bool pass_cluster_barrier(const Instruction& in, LaneMask lanes);
  void use_mbarrier(const Path& path, const Instruction& in, unsigned lane);
  void complete_bytes(const Path& path, uint64_t mbarrier, unsigned lane, uint64_t bytes);

  // executor_bulk.cpp
  uint64_t bulk_operand(const Path& path, const Instruction& in, size_t index, unsigned lane);
  /// The addresses of a box's elements. Its map and coordinates are the operands from `first` on.
  std::vector<std::optional<uint64_t>> tensor_words(const Path& path, const Instruction& in,
                                                    size_t first, unsigned lane);
  void copy_bulk(const Path& path, const Instruction& in, unsigned lane);

  // executor_control.cpp. Those that take a mutable path may add paths, which invalidates `path`.
  uint32_t branch_target(const Path& path, const Instruction& in, unsigned lane);
  void log_branch(const Path& path, const Instruction& in, LaneMask lanes);
  void branch(Path& path, const Instruction& in, LaneMask lanes);
  void call(Path& path, const Instruction& in, LaneMask lanes);
  void leave(Path& path, const Instruction& in, LaneMask lanes);
  void pass(const Path& from, const CallSlot& source, const Path& to, const CallSlot& target);

  // executor_matrix.cpp
  void run_matrix(const Path& path, const Instruction& in);
  void multiply_matrices(const Path& path, const Instruction& in);
  void multiply_in_warpgroup(const Path& path, const Instruction& in);
  void move_matrices(const Path& path, const Instruction& in);

  // executor_sync.cpp
  void wait(Path& path, const Instruction& in, LaneMask lanes);
  LaneMask members_of(const Path& path, unsigned lane);
  bool try_warp_sync(const Path& first);
  void exchange(const std::vector<Path*>& group, LaneMask present);
  void try_barriers();
  static void leave_barrier(Warp& warp, const Barrier& barrier);

  Launch& launch_;
  Block& block_;
  Warp& warp_;
  const Region* last_region_ = nullptr;
};

}  // namespace ptxprobe::standin
