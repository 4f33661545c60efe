// Instructions at which lanes wait for others: warp collectives and block barriers.
#include <fmt/core.h>

#include <algorithm>

#include "tests/standin/interpreter/alu.h"
#include "tests/standin/interpreter/executor.h"

namespace ptxprobe::standin {
namespace {

using State = Path::State;

/// What a shuffle reads from a lane that doesn't take part.
constexpr uint64_t kAbsentLaneValue = 0xa5a5'a5a5;

/// The lane that a shuffle reads, and whether that is inside the lane's segment.
std::pair<unsigned, bool> shuffle_source(const Instruction& in, int lane, uint64_t b, uint64_t c) {
  const int offset = static_cast<int>(b & 31);
  const int segment = static_cast<int>(c >> 8 & 31);
  const int bound = (lane & segment) | (static_cast<int>(c & 31) & ~segment);
  int source = (lane & segment) | (offset & ~segment);
  if (in.has("up")) source = lane - offset;
  if (in.has("down")) source = lane + offset;
  if (in.has("bfly")) source = lane ^ offset;
  const bool in_range = in.has("up") ? source >= bound : source <= bound;
  return {in_range ? source : lane, in_range};
}

LaneMask lanes_equal(const LaneValues& values, LaneMask among, uint64_t value) {
  LaneMask equal = 0;
  for_lanes(among, [&](unsigned lane) { equal |= values[lane] == value ? lane_bit(lane) : 0; });
  return equal;
}

uint64_t vote(const Instruction& in, LaneMask yes, LaneMask members) {
  if (in.has("ballot")) return yes;
  if (in.has("all")) return yes == members;
  if (in.has("any")) return yes != 0;
  return yes == 0 || yes == members;
}

uint64_t reduce_lanes(const Instruction& in, const LaneValues& values, LaneMask members) {
  uint64_t total = values[std::countr_zero(members)];
  for_lanes(members & (members - 1),
            [&](unsigned lane) { total = reduce(in, total, values[lane], 0); });
  return extend(total, in.type);
}

bool is_at_barrier(const Warp& warp) {
  return warp.live != 0 && warp.parked.empty() &&
         std::ranges::all_of(warp.paths,
                             [](const Path& path) { return path.state == State::kAtBarrier; });
}

}  // namespace

LaneMask Executor::members_of(const Path& path, unsigned lane) {
  const Instruction& in = path.instruction();
  return in.op == Op::kMatrix ? ~LaneMask{0} : read_lane(path, in.src.back(), lane);
}

void Executor::wait(Path& path, const Instruction& in, LaneMask lanes) {
  if (lanes == 0) {
    ++path.pc;
    return warp_.settle();
  }
  if (lanes != path.lanes) {
    // The lanes whose guard holds come back to this instruction alone.
    Warp::expect_at(path, path.pc + 1);
    Path skipping = {path.lanes & ~lanes, path.pc + 1, path.frame, path.join};
    path.lanes = lanes;
    warp_.paths.push_back(std::move(skipping));
    return warp_.settle();
  }
  if (in.op == Op::kBarrier) {
    path.state = State::kAtBarrier;
    return try_barriers();
  }
  for_lanes(lanes, [&](unsigned lane) {
    const LaneMask members = members_of(path, lane);
    if ((members & lane_bit(lane)) != 0) return;
    fail(FaultKind::kIllegalInstruction, path, lane,
         fmt::format("member mask {:#010x} leaves out the lane", members));
  });
  path.state = State::kAtWarpSync;
  try_warp_sync(path);
}

bool Executor::try_warp_sync(const Path& first) {
  const Op op = first.instruction().op;
  std::vector<Path*> group;
  LaneMask needed = first.lanes;
  LaneMask present = 0;
  LaneValues masks = {};
  while (const LaneMask missing = needed & warp_.live & ~present) {
    const auto next = std::ranges::find_if(warp_.paths, [&](const Path& path) {
      return (path.lanes & missing) != 0 && path.state == State::kAtWarpSync &&
             path.instruction().op == op;
    });
    if (next == warp_.paths.end()) return false;
    group.push_back(&*next);
    present |= next->lanes;
    for_lanes(next->lanes, [&](unsigned lane) {
      masks[lane] = members_of(*next, lane) & warp_.live;
      needed |= masks[lane];
    });
  }
  // Lanes meet only if they name the same members.
  for (LaneMask left = present; left != 0;) {
    const LaneMask members = masks[std::countr_zero(left)];
    if (lanes_equal(masks, members, members) != members) return false;
    left &= ~members;
  }
  if (op == Op::kMatrix) {
    run_matrix(first, first.instruction());
  } else if (op != Op::kWarpBarrier) {
    exchange(group, present);
  }
  for (Path* path : group) {
    path->state = State::kRunning;
    ++path->pc;
  }
  warp_.merge(present);
  return true;
}

void Executor::exchange(const std::vector<Path*>& group, LaneMask present) {
  LaneValues offered = {};
  for (const Path* path : group) {
    const Instruction& in = path->instruction();
    const unsigned bits = in.op == Op::kVote ? 1 : in.type.bits;
    for_lanes(path->lanes, [&](unsigned lane) {
      offered[lane] = low_bits(read_lane(*path, in.src[0], lane), bits);
    });
  }
  for (const Path* path : group) {
    const Instruction& in = path->instruction();
    for_lanes(path->lanes, [&](unsigned lane) {
      const LaneMask members = read_lane(*path, in.src.back(), lane) & present;
      uint64_t result = 0;
      bool flag = false;
      if (in.op == Op::kShuffle) {
        const auto [source, in_range] =
            shuffle_source(in, static_cast<int>(lane), read_lane(*path, in.src[1], lane),
                           read_lane(*path, in.src[2], lane));
        result = (members & lane_bit(source)) != 0 ? offered[source] : kAbsentLaneValue;
        flag = in_range;
      } else if (in.op == Op::kVote) {
        result = vote(in, lanes_equal(offered, members, 1), members);
      } else if (in.op == Op::kElect) {
        result = std::countr_zero(members);
        flag = result == lane;
      } else if (in.op == Op::kMatch) {
        result = lanes_equal(offered, members, offered[lane]);
        flag = result == members;
        if (in.has("all") && !flag) result = 0;
      } else {
        result = reduce_lanes(in, offered, members);
      }
      write_lane(*path, in.dst[0], lane, result);
      if (in.dst.size() > 1) write_lane(*path, in.dst[1], lane, flag);
    });
  }
}

void Executor::try_barriers() {
  const auto live_warps =
      std::ranges::count_if(block_.warps, [](const Warp& warp) { return warp.live != 0; });
  if (is_at_barrier(warp_) && warp_.barrier == kNoBarrier) {
    const Path& path = warp_.paths[0];
    const Instruction& in = path.instruction();
    const unsigned lane = std::countr_zero(path.lanes);
    const uint32_t id = read_lane(path, in.src[0], lane);
    if (id >= block_.barriers.size())
      fail(FaultKind::kIllegalInstruction, path, lane, "no such barrier");
    const bool is_aligned = in.opcode == "bar" || in.has("aligned");
    Barrier& barrier = block_.barriers[id];
    for (const Path& other : warp_.paths) {
      if (is_aligned && &other.instruction() != &in) {
        fail(FaultKind::kIllegalInstruction, other, std::countr_zero(other.lanes),
             "one warp is at two aligned barriers");
      }
      if (!in.has("red")) continue;
      for_lanes(other.lanes, [&](unsigned voter) {
        barrier.true_votes += read_lane(other, other.instruction().src.back(), voter) & 1;
        ++barrier.votes;
      });
    }
    const bool has_count = in.src.size() > (in.has("red") ? 2 : 1);
    barrier.expected_warps =
        has_count ? low_bits(read_lane(path, in.src[1], lane), 32) / kWarpSize : 0;
    ++barrier.arrived_warps;
    warp_.barrier = id;
    if (in.has("arrive")) leave_barrier(warp_, barrier);
  }

  for (uint32_t id = 0; id < block_.barriers.size(); ++id) {
    Barrier& barrier = block_.barriers[id];
    if (barrier.arrived_warps == 0) continue;
    if (barrier.arrived_warps < (barrier.expected_warps != 0 ? barrier.expected_warps : live_warps))
      continue;
    for (Warp& warp : block_.warps) {
      if (warp.barrier == id) leave_barrier(warp, barrier);
    }
    barrier = {};
  }
}

void Executor::leave_barrier(Warp& warp, const Barrier& barrier) {
  for (Path& path : warp.paths) {
    const Instruction& in = path.instruction();
    if (in.has("red")) {
      const bool holds =
          in.has("and") ? barrier.true_votes == barrier.votes : barrier.true_votes != 0;
      const uint64_t result = in.has("popc") ? barrier.true_votes : (holds ? 1 : 0);
      for_lanes(path.lanes, [&](unsigned lane) { write_lane(path, in.dst[0], lane, result); });
    }
    path.state = State::kRunning;
    ++path.pc;
  }
  warp.barrier = kNoBarrier;
  warp.merge(warp.live);
}

}  // namespace ptxprobe::standin
