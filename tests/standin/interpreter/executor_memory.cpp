// Loads, stores and atomics, each checked for bounds and alignment.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <ostream>

#include "tests/standin/interpreter/alu.h"
#include "tests/standin/interpreter/executor.h"

namespace ptxprobe::standin {
namespace {

constexpr const char* kSpaceNames[] = {"generic", "global", "shared", "local", "const", "param"};
constexpr uint64_t kSignalsPerPause = 4;

const char* name_of(Space space) { return kSpaceNames[static_cast<int>(space)]; }

/// Calls `use` with an atomic view of `bytes` at `data`: the host may be using them right now.
template <typename Use>
uint64_t with_cell(uint8_t* data, unsigned bytes, Use use) {
  switch (bytes) {
    case 1: return use(std::atomic_ref(*data));
    case 2: return use(std::atomic_ref(*reinterpret_cast<uint16_t*>(data)));
    case 4: return use(std::atomic_ref(*reinterpret_cast<uint32_t*>(data)));
    default: return use(std::atomic_ref(*reinterpret_cast<uint64_t*>(data)));
  }
}

uint64_t load(uint8_t* data, unsigned bytes) {
  return with_cell(data, bytes,
                   [](auto cell) -> uint64_t { return cell.load(std::memory_order_acquire); });
}

void store(uint8_t* data, unsigned bytes, uint64_t value) {
  with_cell(data, bytes, [&](auto cell) {
    cell.store(value, std::memory_order_release);
    return value;
  });
}

/// Whether the instruction is meant to communicate with another thread.
bool is_strong(const Instruction& in) {
  return in.op == Op::kAtomic || in.has("volatile") || in.has("relaxed") || in.has("acquire") ||
         in.has("release") || in.has("cv");
}

}  // namespace

uint64_t Executor::window_start(Space space) const {
  switch (space) {
    case Space::kShared: return kSharedWindow;
    case Space::kLocal: return kLocalWindow;
    case Space::kParam: return kParamWindow;
    case Space::kConst: return launch_.kernel->const_bank;
    default: return 0;
  }
}

Space Executor::space_of(uint64_t generic_address) const {
  for (const Space space : {Space::kShared, Space::kLocal, Space::kParam}) {
    if (generic_address - window_start(space) < kWindowBytes) return space;
  }
  const Kernel& kernel = *launch_.kernel;
  return generic_address - kernel.const_bank < kernel.const_bytes ? Space::kConst : Space::kGlobal;
}

void Executor::convert_address(const Path& path, const Instruction& in, LaneMask lanes) {
  const uint64_t start = window_start(in.space);
  for_lanes(lanes, [&](unsigned lane) {
    const uint64_t address = read_lane(path, in.src[0], lane);
    if (in.op == Op::kIsSpace)
      return write_lane(path, in.dst[0], lane, space_of(address) == in.space);
    write_lane(path, in.dst[0], lane,
               extend(in.has("to") ? address - start : address + start, in.type));
  });
}

Executor::Place Executor::locate(const Path& path, const Instruction& in, unsigned lane,
                                 unsigned bytes) {
  uint64_t address = read_lane(path, in.src[0], lane) + in.offset;
  if (in.narrow_base) address = low_bits(address, 32);
  return locate_address(path, in.op, in.space, address, lane, bytes);
}

Executor::Place Executor::locate_address(const Path& path, Op op, Space space, uint64_t address,
                                         unsigned lane, unsigned bytes) {
  if (space == Space::kGeneric) {
    space = space_of(address);
    address -= window_start(space);
  }
  const auto refuse = [&](FaultKind kind, const char* why) {
    fail(kind, path, lane,
         fmt::format("{} {}-byte access at {} address {:#x}", why, bytes, name_of(space), address));
  };
  const auto within = [&](uint64_t start, uint64_t end) {
    if (address < start || address >= end || bytes > end - address) {
      refuse(FaultKind::kIllegalAddress, "out-of-bounds");
    }
  };
  if (address % bytes != 0) refuse(FaultKind::kMisalignedAddress, "misaligned");
  const bool is_kernel_parameter = space == Space::kParam && address >= kKernelParamStart;
  if (op != Op::kLoad && (space == Space::kConst || is_kernel_parameter)) {
    refuse(FaultKind::kIllegalAddress, "read-only");
  }

  if (is_kernel_parameter) {
    within(kKernelParamStart, kKernelParamStart + launch_.parameters.size());
    return {&launch_.parameters[address - kKernelParamStart], space, address, false};
  }
  if (space == Space::kLocal || space == Space::kParam) {
    if (op == Op::kAtomic) refuse(FaultKind::kIllegalAddress, "atomic");
    within(kLocalStart, std::min<uint64_t>(path.frame->local_end, warp_.local[lane].size()));
    return {&warp_.local[lane][address], space, address, false};
  }
  if (space == Space::kShared) {
    const uint64_t rank =
        std::min<uint64_t>(address >> kSharedOffsetBits, block_.cluster.size() - 1);
    const uint64_t start = rank << kSharedOffsetBits;
    within(start + kSharedStart, start + block_.shared.size());
    return {&block_.cluster[rank]->shared[address - start], space, address, false};
  }
  if (space == Space::kConst) {
    within(0, launch_.kernel->const_bytes);
    address += launch_.kernel->const_bank;
  }
  if (last_region_ == nullptr || !last_region_->holds(address, bytes)) {
    last_region_ = launch_.memory.find(address, bytes);
  }
  if (last_region_ == nullptr) refuse(FaultKind::kIllegalAddress, "out-of-bounds");
  const Region& region = *last_region_;
  if (!region.on_host && region.device != launch_.device) {
    refuse(FaultKind::kIllegalAddress, "cross-device");
  }
  return {region.data + (address - region.address), space, address, region.on_host};
}

void Executor::copy(const Path& path, const Instruction& in, LaneMask lanes) {
  const Instruction source{
      .op = Op::kLoad, .space = Space::kGlobal, .src = {in.src[1]}, .offset = in.source_offset};
  for_lanes(lanes, [&](unsigned lane) {
    const unsigned bytes = read_lane(path, in.src[2], lane);
    const unsigned last = read_lane(path, in.src.back(), lane);
    const unsigned read =
        in.may_ignore_source ? ((last & 1) != 0 ? 0 : bytes) : std::min(last, bytes);
    uint8_t* destination = locate(path, in, lane, bytes).data;
    std::fill_n(destination, bytes, 0);
    if (read != 0) std::copy_n(locate(path, source, lane, bytes).data, read, destination);
    launch_.activity.changed_memory = true;
  });
}

void Executor::access(const Path& path, const Instruction& in, LaneMask lanes) {
  if (in.op != Op::kStore && is_strong(in)) launch_.activity.polled = true;
  // The order of lanes that meet at one address is unspecified, so the seed chooses it.
  const unsigned first = in.op == Op::kLoad ? 0 : launch_.pick(kWarpSize);
  for_lanes(std::rotr(lanes, static_cast<int>(first)),
            [&](unsigned turn) { access_lane(path, in, (turn + first) % kWarpSize, lanes); });
}

void Executor::access_lane(const Path& path, const Instruction& in, unsigned lane, LaneMask lanes) {
  const unsigned width = in.type.bytes();
  const unsigned count =
      in.op == Op::kLoad ? in.dst.size() : (in.op == Op::kStore ? in.src.size() - 1 : 1);
  const Place place = locate(path, in, lane, width * count);
  const bool is_private = place.space == Space::kLocal || place.space == Space::kParam;

  std::array<uint64_t, 8> values;
  for (unsigned i = 0; i < count; ++i) {
    uint8_t* data = place.data + i * width;
    if (in.op == Op::kLoad) {
      values[i] = load(data, width);
      write_lane(path, in.dst[i], lane, extend(values[i], in.type));
      continue;
    }
    values[i] = low_bits(read_lane(path, in.src[i + 1], lane), in.type.bits);
    uint64_t old = 0;
    if (in.op == Op::kStore) {
      old = load(data, width);
      store(data, width, values[i]);
    } else {
      const uint64_t swap = read_lane(path, in.src.back(), lane);
      old = with_cell(data, width, [&](auto cell) -> uint64_t {
        auto seen = cell.load();
        while (!cell.compare_exchange_weak(seen, reduce(in, seen, values[i], swap))) {
        }
        return seen;
      });
      values[i] = low_bits(swap, in.type.bits);  // For `cas`, what it would store.
      if (!in.dst.empty()) write_lane(path, in.dst[0], lane, extend(old, in.type));
    }
    if (!is_private && old != load(data, width)) launch_.activity.changed_memory = true;
  }

  if (place.on_host && in.op != Op::kStore) launch_.activity.watched_outside = true;
  // Stopping just after a signal lets the host look at data that should have been written before
  // it.
  if (place.on_host && in.op != Op::kLoad && is_strong(in) && launch_.settings.pause_us != 0 &&
      launch_.pick(kSignalsPerPause) == 0) {
    warp_.is_signalling = true;
    warp_.paused_until = Clock::now() + std::chrono::microseconds(launch_.settings.pause_us);
  }

  if (launch_.log == nullptr || place.space == Space::kParam) return;
  Event logged = event(in.op == Op::kLoad ? "load" : (in.op == Op::kStore ? "store" : "atomic"),
                       in.line, lane, lanes);
  logged.space = name_of(place.space);
  logged.address = place.address;
  logged.size = width * count;
  logged.value.assign(values.begin(), values.begin() + count);
  *launch_.log << logged;
}

}  // namespace ptxprobe::standin
