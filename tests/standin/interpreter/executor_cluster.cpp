// Clusters of blocks, and mbarriers.
#include <bit>
#include <cstring>

#include "tests/standin/interpreter/executor.h"

namespace ptxprobe::standin {
namespace {

/// As on sm_90, where the counts are negative and rise to 0.
struct Mbarrier {
  uint64_t unused : 1;
  uint64_t expected : 20;
  uint64_t bytes : 21;  ///< Those that are awaited. It passes 0 if they arrive first.
  uint64_t lock : 1;
  uint64_t pending : 20;
  uint64_t parity : 1;
};

/// Applies `change`, and ends the phase if nothing is awaited any more. Returns the earlier state.
Mbarrier update(uint8_t* data, const auto& change) {
  Mbarrier before;
  std::memcpy(&before, data, sizeof(before));
  Mbarrier state = before;
  change(state);
  if (state.pending == 0 && state.bytes == 0) {
    state.pending = state.expected;
    state.parity ^= 1;
  }
  std::memcpy(data, &state, sizeof(state));
  return before;
}

}  // namespace

void Executor::map_address(const Path& path, const Instruction& in, LaneMask lanes) {
  for_lanes(lanes, [&](unsigned lane) {
    const uint64_t block = read_lane(path, in.src[1], lane) << kSharedOffsetBits;
    const uint64_t others =
        read_lane(path, in.src[0], lane) & ~(uint64_t{0xff} << kSharedOffsetBits);
    write_lane(path, in.dst[0], lane, extend(others | low_bits(block, 32), in.type));
  });
}

bool Executor::pass_cluster_barrier(const Instruction& in, LaneMask lanes) {
  if (lanes == 0) return true;
  if (in.has("arrive")) {
    for_lanes(lanes, [&](unsigned lane) { ++warp_.cluster_arrivals[lane]; });
    launch_.activity.changed_memory = true;
    return true;
  }
  const uint32_t own = warp_.cluster_arrivals[std::countr_zero(lanes)];
  bool have_all_arrived = true;
  for (const Block* block : block_.cluster) {
    for (const Warp& warp : block->warps)
      for_lanes(warp.live,
                [&](unsigned lane) { have_all_arrived &= warp.cluster_arrivals[lane] >= own; });
  }
  launch_.activity.polled = true;
  return have_all_arrived;
}

void Executor::use_mbarrier(const Path& path, const Instruction& in, unsigned lane) {
  uint8_t* data = locate(path, in, lane, sizeof(Mbarrier)).data;
  const uint64_t operand = in.src.size() > 1 ? read_lane(path, in.src[1], lane) : 1;
  if (in.has("test_wait") || in.has("try_wait")) {
    Mbarrier state;
    std::memcpy(&state, data, sizeof(state));
    launch_.activity.polled = true;
    const uint64_t awaited =
        in.has("parity") ? operand & 1 : std::bit_cast<Mbarrier>(operand).parity;
    return write_lane(path, in.dst[0], lane, state.parity != awaited ? 1 : 0);
  }
  // Copies have finished already. So without `.noinc`, a rise and a fall of the count cancel out.
  if (in.has("inval") || (in.opcode == "cp" && !in.has("noinc"))) return;
  launch_.activity.changed_memory = true;
  const Mbarrier before = update(data, [&](Mbarrier& state) {
    if (in.has("init"))
      state = {.expected = low_bits(-operand, 20), .pending = low_bits(-operand, 20)};
    if (in.has("expect_tx")) state.bytes -= operand;
    if (in.has("complete_tx")) state.bytes += operand;
    const uint64_t arrivals = in.has("expect_tx") ? 1 : operand;
    if (in.has("arrive") || in.has("arrive_drop")) state.pending += arrivals;
    if (in.has("arrive_drop")) state.expected += arrivals;
  });
  if (!in.dst.empty()) write_lane(path, in.dst[0], lane, std::bit_cast<uint64_t>(before));
}

void Executor::complete_bytes(const Path& path, uint64_t mbarrier, unsigned lane, uint64_t bytes) {
  update(locate_address(path, Op::kAtomic, Space::kShared, mbarrier, lane, sizeof(Mbarrier)).data,
         [&](Mbarrier& state) { state.bytes += bytes; });
}

}  // namespace ptxprobe::standin
