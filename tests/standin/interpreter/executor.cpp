#include "tests/standin/interpreter/executor.h"

#include <fmt/core.h>

#include <ostream>

#include "tests/standin/interpreter/alu.h"

namespace ptxprobe::standin {
namespace {

using Form = Operand::Form;

constexpr uint32_t kShortSleepNs = 16'000;
constexpr uint32_t kLongestSleepNs = 1'000'000;

uint64_t nanoseconds_now() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::nanoseconds(now).count() & ~uint64_t{31};  // The GPU's timer steps by 32.
}

}  // namespace

void Executor::start() {
  const Kernel& kernel = *launch_.kernel;
  const auto frame = std::make_shared<Frame>(kernel.functions[kernel.entry], nullptr, 0);
  warp_.open_frame(*frame, warp_.live);
  warp_.paths = {Path{warp_.live, 0, frame}};
  warp_.carry = launch_.random();
  if (launch_.log == nullptr) return;
  for_lanes(warp_.live,
            [&](unsigned lane) { *launch_.log << event("kernel.entry", 0, lane, warp_.live); });
}

bool Executor::step() {
  std::vector<Path>& paths = warp_.paths;
  const size_t count = paths.size();
  const size_t first = count > 1 ? launch_.pick(count) : 0;
  for (size_t i = 0; i < count; ++i) {
    Path& path = paths[i + first < count ? i + first : i + first - count];
    if (path.state != Path::State::kRunning) continue;
    ++launch_.steps;
    execute(path, path.instruction(), guarded(path));
    return true;
  }
  // Lanes that ended since a path began to wait may have been the ones that it waited for.
  for (const Path& path : paths) {
    if (path.state == Path::State::kAtWarpSync && try_warp_sync(path)) return true;
  }
  return warp_.release_parked();
}

std::string Executor::describe() const {
  std::string text;
  for (const Path& path : warp_.paths) {
    text += fmt::format("\n  block {} warp {} lanes {:#010x}: `{}` at line {} of {}", block_.index,
                        warp_.index, path.lanes, path.instruction().opcode, path.instruction().line,
                        path.frame->function->name);
  }
  return text;
}

void Executor::execute(Path& path, const Instruction& in, LaneMask lanes) {
  switch (in.op) {
    case Op::kBranch:
    case Op::kIndexedBranch: return branch(path, in, lanes);
    case Op::kCall: return call(path, in, lanes);
    case Op::kReturn:
    case Op::kExit: return leave(path, in, lanes);
    case Op::kMatrix:
    case Op::kBarrier:
    case Op::kWarpBarrier:
    case Op::kElect:
    case Op::kShuffle:
    case Op::kVote:
    case Op::kMatch:
    case Op::kReduce: return wait(path, in, lanes);
    case Op::kCompute:
    case Op::kCarry:
    case Op::kSetPredicate: compute(path, in, lanes); break;
    case Op::kPack:
    case Op::kUnpack: repack(path, in, lanes); break;
    case Op::kConvertAddress:
    case Op::kIsSpace: convert_address(path, in, lanes); break;
    case Op::kLoad:
    case Op::kStore:
    case Op::kAtomic: access(path, in, lanes); break;
    case Op::kCopy: copy(path, in, lanes); break;
    case Op::kMbarrier:
      for_lanes(lanes, [&](unsigned lane) { use_mbarrier(path, in, lane); });
      break;
    case Op::kBulkCopy: for_lanes(lanes, [&](unsigned lane) { copy_bulk(path, in, lane); }); break;
    case Op::kMapAddress: map_address(path, in, lanes); break;
    case Op::kClusterBarrier:
      if (!pass_cluster_barrier(in, lanes)) return;
      break;
    case Op::kActiveMask:
      for_lanes(lanes, [&](unsigned lane) { write_lane(path, in.dst[0], lane, lanes); });
      break;
    case Op::kTrap:
      if (lanes != 0) fail(FaultKind::kTrap, path, std::countr_zero(lanes), "trap");
      break;
    case Op::kSleep: sleep(path, in, lanes); break;
    case Op::kNothing: break;
  }
  ++path.pc;
  if (path.join && path.join->pc == path.pc) warp_.settle();
}

void Executor::compute(const Path& path, const Instruction& in, LaneMask lanes) {
  if (lanes == 0) return;
  static constexpr LaneValues kZeros = {};
  std::array<LaneValues, 4> scratch;
  std::array<const LaneValues*, 4> values = {&kZeros, &kZeros, &kZeros, &kZeros};
  for (size_t i = 0; i < in.src.size(); ++i) values[i] = &read(path, in.src[i], scratch[i]);
  const auto sources = [&](unsigned lane) {
    return Sources{(*values[0])[lane], (*values[1])[lane], (*values[2])[lane], (*values[3])[lane]};
  };

  if (in.op == Op::kSetPredicate) {
    for_lanes(lanes, [&](unsigned lane) {
      const Sources s = sources(lane);
      const bool holds = compare(in, s.a, s.b);
      write_lane(path, in.dst[0], lane, combine(in, holds, (s.c & 1) != 0));
      const bool second = in.type.packed ? compare(in, s.a >> 16, s.b >> 16) : !holds;
      if (in.dst.size() > 1) write_lane(path, in.dst[1], lane, combine(in, second, (s.c & 1) != 0));
    });
  } else if (in.op == Op::kCarry) {
    for_lanes(lanes, [&](unsigned lane) {
      bool carry = (warp_.carry & lane_bit(lane)) != 0;
      write_lane(path, in.dst[0], lane,
                 extend(compute_with_carry(in, sources(lane), carry), in.type));
      warp_.carry = (warp_.carry & ~lane_bit(lane)) | (carry ? lane_bit(lane) : 0);
    });
  } else {
    for_lanes(lanes, [&](unsigned lane) {
      write_lane(path, in.dst[0], lane, extend(in.compute(in, sources(lane)), in.result_type));
    });
  }
}

void Executor::sleep(const Path& path, const Instruction& in, LaneMask lanes) {
  if (lanes == 0) return;
  launch_.activity.polled = true;
  // Short sleeps are over by the warp's next turn anyway. Long ones leave the processor to the
  // host.
  const uint32_t nanoseconds = read_lane(path, in.src[0], std::countr_zero(lanes));
  if (nanoseconds < kShortSleepNs) return;
  warp_.paused_until =
      Clock::now() + std::chrono::nanoseconds(std::min(nanoseconds, kLongestSleepNs));
}

void Executor::repack(const Path& path, const Instruction& in, LaneMask lanes) {
  const unsigned parts = in.op == Op::kPack ? in.src.size() : in.dst.size();
  const unsigned width = in.type.bits / parts;
  for_lanes(lanes, [&](unsigned lane) {
    if (in.op == Op::kPack) {
      uint64_t whole = 0;
      for (unsigned i = 0; i < parts; ++i) {
        whole |= low_bits(read_lane(path, in.src[i], lane), width) << (i * width);
      }
      return write_lane(path, in.dst[0], lane, whole);
    }
    const uint64_t whole = read_lane(path, in.src[0], lane);
    for (unsigned i = 0; i < parts; ++i) {
      write_lane(path, in.dst[i], lane, low_bits(whole >> (i * width), width));
    }
  });
}

LaneMask Executor::guarded(const Path& path) {
  const Operand& guard = path.instruction().guard;
  if (guard.form == Form::kNone) return path.lanes;
  const LaneValues& values = path.frame->registers[guard.value];
  LaneMask holds = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) holds |= (values[lane] & 1) << lane;
  return path.lanes & (guard.negated ? ~holds : holds);
}

const LaneValues& Executor::read(const Path& path, const Operand& operand, LaneValues& scratch) {
  if (operand.form == Form::kRegister && !operand.negated)
    return path.frame->registers[operand.value];
  const bool is_clock = operand.form == Form::kSpecial && operand.special >= Special::kClock;
  if (operand.form == Form::kConstant || is_clock) {
    scratch.fill(read_lane(path, operand, 0));
  } else {
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      scratch[lane] = read_lane(path, operand, lane);
  }
  return scratch;
}

uint64_t Executor::read_lane(const Path& path, const Operand& operand, unsigned lane) {
  switch (operand.form) {
    case Form::kRegister:
      return path.frame->registers[operand.value][lane] ^ (operand.negated ? 1 : 0);
    case Form::kSpecial: return read_special(operand, lane);
    case Form::kFrameAddress: return path.frame->local_start + operand.value;
    case Form::kShared: return (uint64_t{block_.rank} << kSharedOffsetBits) + operand.value;
    case Form::kDynamicShared:
      return (uint64_t{block_.rank} << kSharedOffsetBits) + launch_.kernel->dynamic_shared_start +
             operand.value;
    case Form::kConstant:
    case Form::kNone: break;
  }
  return operand.value;
}

uint64_t Executor::read_special(const Operand& operand, unsigned lane) {
  const uint64_t axis = operand.value;
  const LaneMask below = lane_bit(lane) - 1;
  const uint64_t cluster_extent = axis == 0 ? block_.cluster.size() : 1;
  if (operand.special >= Special::kClock) launch_.activity.watched_outside = true;
  switch (operand.special) {
    case Special::kTid: return coordinates(warp_.index * kWarpSize + lane, launch_.block)[axis];
    case Special::kNtid: return launch_.block[axis];
    case Special::kCtaid: return coordinates(block_.index, launch_.grid)[axis];
    case Special::kNctaid: return launch_.grid[axis];
    case Special::kLaneId: return lane;
    case Special::kWarpId: return warp_.slot;
    case Special::kNWarpId: return launch_.settings.warp_slots;
    case Special::kSmId: return warp_.sm;
    case Special::kNSmId: return launch_.settings.sms;
    case Special::kGridId: return launch_.ordinal + 1;
    case Special::kLanemaskEq: return lane_bit(lane);
    case Special::kLanemaskLt: return below;
    case Special::kLanemaskLe: return below | lane_bit(lane);
    case Special::kLanemaskGt: return ~(below | lane_bit(lane));
    case Special::kLanemaskGe: return ~below;
    case Special::kDynamicSharedSize: return launch_.dynamic_shared_bytes;
    case Special::kTotalSharedSize: return block_.shared.size() - kSharedStart;
    case Special::kClusterCtaid: return axis == 0 ? block_.rank : 0;
    case Special::kClusterNctaid: return cluster_extent;
    case Special::kClusterId: return coordinates(block_.index, launch_.grid)[axis] / cluster_extent;
    case Special::kNClusterId: return launch_.grid[axis] / cluster_extent;
    case Special::kIsExplicitCluster: return launch_.kernel->cluster_blocks != 0 ? 1 : 0;
    case Special::kClock: return launch_.steps;
    case Special::kGlobalTimer: return nanoseconds_now();
    case Special::kGlobalTimerHi: break;
  }
  return nanoseconds_now() >> 32;
}

void Executor::write_lane(const Path& path, const Operand& operand, unsigned lane, uint64_t value) {
  if (operand.form == Form::kRegister) path.frame->registers[operand.value][lane] = value;
}

Event Executor::event(const char* kind, uint32_t line, unsigned lane, LaneMask lanes) const {
  return {kind, launch_.kernel->name(), launch_.ordinal, line, block_.index, warp_.index, lane,
          lanes};
}

void Executor::fail(FaultKind kind, const Path& path, unsigned lane,
                    const std::string& what) const {
  throw Fault(kind, fmt::format("{}: `{}` at line {} of {}, block {} warp {} lane {}", what,
                                path.instruction().opcode, path.instruction().line,
                                path.frame->function->name, block_.index, warp_.index, lane));
}

}  // namespace ptxprobe::standin
