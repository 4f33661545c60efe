// Getting a warp's record into a ring, whatever is in it: runtime/abi/layout.h draws the protocol.
//
// Each register used here adds to the register pressure of the calling kernel. So arguments are
// read from local memory, and the channel's fields from global memory, at each use.
#pragma once

#include "runtime/device/caller.cuh"
#include "runtime/device/ring.cuh"

namespace ptxprobe::device {

using abi::EmitRequest;

#ifdef PTXPROBE_FLIGHT_RECORDER
constexpr bool kIsFlightRecorder = true;
#else
constexpr bool kIsFlightRecorder = false;
#endif

/// An abi::EmitRequest in local memory, and the captured words after it.
struct Request : LocalRequest {
  __device__ uint32_t read32(uint32_t offset) const {
    uint32_t value;
    asm volatile("ld.local.u32 %0, [%1];"
                 : "=r"(value)
                 : "l"(uint64_t{address + offset})
                 : "memory");
    return value;
  }
  __device__ uint64_t channel() const { return read(offsetof(EmitRequest, channel)); }
  __device__ uint32_t word_count() const { return read32(offsetof(EmitRequest, word_count)); }
  __device__ uint64_t word(uint32_t index) const { return read(sizeof(EmitRequest) + index * 8); }
};

__device__ inline uint32_t warp_in_grid() {
  const uint32_t block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  return block * ((blockDim.x * blockDim.y * blockDim.z + 31) / 32) + warp_in_block();
}

/// The ring of the SM and warp slot in which this warp runs now.
__device__ inline uint32_t pick_ring(uint64_t channel, uint32_t mask) {
  uint32_t sm;
  uint32_t slot;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));
  asm volatile("mov.u32 %0, %%warpid;" : "=r"(slot));
  const uint32_t count = load32(channel + offsetof(Channel, ring_count));
  uint32_t index = sm * load32(channel + offsetof(Channel, slots_per_sm)) + slot;
#pragma unroll 1
  while (index >= count) index -= count;
  return __shfl_sync(mask, index, first_lane(mask));
}

/// A ring that depends only on the warp's place in the grid, so that its records stay in order.
__device__ inline uint32_t own_ring(Request request) {
  return warp_in_grid() % channel_at(request.channel()).ring_count;
}

/// Positions are multiples of kRecordAlignment, so this is not a position.
constexpr uint32_t kNoRoom = 1;

__device__ inline uint32_t try_reserve(uint64_t channel, uint32_t index, uint32_t bytes) {
  const uint64_t ring = ring_at(channel, index);
  uint64_t state = load64(ring + offsetof(Ring, state));
  // No acquire, which would empty the program's L1 cache: the record's stores depend on this load.
  const uint32_t shipped = load32(ring + offsetof(Ring, shipped));
  // Signed, since `shipped` may be newer than `state`.
  while (static_cast<int32_t>(head_of(state) + bytes - shipped) <=
         static_cast<int32_t>(channel_at(channel).ring_bytes)) {
    const uint64_t seen =
        compare_and_swap(ring + offsetof(Ring, state), state, state + (uint64_t{bytes} << 32) + 1);
    if (seen == state) return head_of(state);
    state = seen;
  }
  return kNoRoom;
}

/// True if the ring is worth shipping now.
__device__ inline bool commit(uint64_t channel, uint32_t index) {
  const uint64_t ring = ring_at(channel, index);
  const uint32_t shipped = load32(ring + offsetof(Ring, shipped));
  const uint64_t state = fetch_add_release(ring + offsetof(Ring, state), ~uint64_t{0});
  return writers_of(state) == 1 && head_of(state) - shipped >= channel_at(channel).chunk_bytes;
}

__device__ inline bool is_sampled(Request request, uint32_t mask) {
  uint32_t bits;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(bits));
  bits = (bits + blockIdx.x * 0x9E3779B9U + 0x632BE5ABU) * 0x7FEB352DU;
  bits = (bits ^ bits >> 15) * 0x846CA68BU;
  return __all_sync(mask, bits <= request.read32(offsetof(EmitRequest, threshold)));
}

__device__ inline void count_events(Request request, uint32_t events) {
  const uint64_t shard = warp_in_grid() % abi::kShards;
  add64(request.read(offsetof(EmitRequest, events)) +
            shard * request.read32(offsetof(EmitRequest, shard_bytes)),
        events);
}

__device__ inline bool may_wait(uint64_t channel) {
  return channel_at(channel).overflow == abi::Overflow::Block && !is_abandoned(channel);
}

/// Returns once the host has the ring's bytes before `end`, whoever ships them, or the collector is
/// gone. The ring's other writers wait here too, so eventually none is writing.
__device__ inline void publish(Request request, uint32_t index, uint32_t end, uint32_t mask) {
  Waiter waiter;
  bool again;
  do {
    ship(request.channel(), index, mask);
    again = false;
    if (lane_id() == first_lane(mask)) {
      const uint64_t published = channel_at(request.channel()).published + index * 4;
      again = static_cast<int32_t>(load32_from_host(published) - end) < 0 &&
              !is_abandoned(request.channel()) && waiter.pause(request.channel());
    }
  } while (__any_sync(mask, again));
}

/// The place in a ring that a warp has reserved.
class Room {
 public:
  __device__ Room(Request request, uint32_t index, uint32_t position)
      : wrap_(channel_at(request.channel()).ring_bytes - 1),
        data_(channel_at(request.channel()).data + uint64_t{index} * (wrap_ + 1)),
        position_(position) {}

  __device__ uint64_t at(uint32_t offset) const { return data_ + ((position_ + offset) & wrap_); }
  __device__ void advance(uint32_t bytes) { position_ += bytes; }

  /// The first of `lanes` writes it. `origin` has the size, and any flag.
  __device__ void put_header(Request request, uint32_t lanes, uint64_t origin, uint64_t encodings) {
    if (lane_id() == first_lane(lanes)) {
      store64(at(0), request.read32(offsetof(EmitRequest, emitter)) | uint64_t{lanes} << 32);
      store64(at(8), request.read(offsetof(EmitRequest, launch)) |
                         uint64_t{warp_in_block()} << abi::kOriginWarpShift | origin);
      store64(at(16), blockIdx.x | uint64_t{blockIdx.y | blockIdx.z << 16} << 32);
      store64(at(24), encodings);
    }
    advance(sizeof(abi::RecordHeader));
  }

 private:
  uint32_t wrap_;
  uint64_t data_;
  uint32_t position_;
};

__device__ inline uint64_t size_in_origin(uint32_t bytes) {
  return uint64_t{bytes / abi::kRecordAlignment} << abi::kOriginSizeShift;
}

/// Writes the events of the lanes `fired`, or drops them: in one record, if that fits a ring.
/// `measure(lanes)` gives a shape with the `bytes` of their record, and `write(room, shape, lanes)`
/// stores it. All lanes of `mask` call together.
template <class Measure, class Write>
__device__ void write_to_ring(Request request, uint32_t mask, uint32_t fired, Measure measure,
                              Write write) {
  uint32_t lanes = fired;  // Those of the next record.
  bool has_shipped = false;
  Waiter waiter;
#pragma unroll 1
  while (fired != 0) {
    const auto shape = measure(lanes);
    if (shape.bytes > min(channel_at(request.channel()).ring_bytes, abi::kMaxRecordBytes)) {
      lanes &= -lanes;  // One lane's record always fits.
      continue;
    }
    const uint32_t index =
        kIsFlightRecorder ? own_ring(request) : pick_ring(request.channel(), mask);
    const bool is_leader = lane_id() == first_lane(mask);
    uint32_t position = is_leader ? try_reserve(request.channel(), index, shape.bytes) : kNoRoom;
    position = __shfl_sync(mask, position, first_lane(mask));
    bool ships;
    if (position != kNoRoom) {
      write(Room(request, index, position), shape, lanes);
      __syncwarp(mask);
      ships = is_leader && commit(request.channel(), index);
      if constexpr (kIsFlightRecorder) {
        publish(request, index, position + shape.bytes, mask);
        ships = false;
      }
    } else {
      ships = is_leader &&
              (!has_shipped || (may_wait(request.channel()) && waiter.pause(request.channel())));
    }
    ships = __any_sync(mask, ships);
    has_shipped = position == kNoRoom && ships;
    if (!has_shipped) {  // Written, or dropped.
      fired &= ~lanes;
      lanes = fired;
    }
    if (ships) ship(request.channel(), index, mask);
  }
  __syncwarp(mask);
}

}  // namespace ptxprobe::device
