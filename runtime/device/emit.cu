// The function that probes call when they fire. The injector links its PTX into each twin.
//
// Each register that it uses adds to the register pressure of the calling kernel. So it reads
// its arguments from local memory, and the channel's fields from global memory, at each use.
//
// It is built a second time for --flight-recorder: see runtime/abi/layout.h.
#include "runtime/device/caller.cuh"
#include "runtime/device/ring.cuh"

namespace ptxprobe::device {
namespace {

using abi::EmitRequest;
using abi::Encoding;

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

__device__ uint32_t warp_in_grid() {
  const uint32_t block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
  return block * ((blockDim.x * blockDim.y * blockDim.z + 31) / 32) + warp_in_block();
}

__device__ uint32_t stored_words(Encoding encoding, uint32_t fired) {
  return encoding == Encoding::Raw ? __popc(fired) : encoding == Encoding::Strided ? 2 : 1;
}

/// From the first firing lane to the second; 0 if only one fired.
__device__ uint64_t stride_of(uint64_t value, uint64_t first, uint32_t mask, uint32_t fired) {
  const uint32_t rest = fired & (fired - 1);
  return __shfl_sync(mask, value, first_lane(rest != 0 ? rest : fired)) - first;
}

static_assert(static_cast<uint32_t>(Encoding::Raw) == 0, "words past kEncodedWords read as 0");

struct Shape {
  uint64_t encodings = 0;
  uint32_t bytes = sizeof(abi::RecordHeader);
};

__device__ Shape shape_of(uint32_t mask, uint32_t fired, Request request) {
  Shape shape;
#pragma unroll 1
  for (uint32_t i = 0; i < request.word_count(); ++i) {
    const uint64_t value = request.word(i);
    const uint64_t first = __shfl_sync(mask, value, first_lane(fired));
    const uint64_t stride = stride_of(value, first, mask, fired);
    const bool regular =
        (__ballot_sync(mask, value != first + stride * rank_in(fired)) & fired) == 0;
    const Encoding encoding = !regular || i >= abi::kEncodedWords ? Encoding::Raw
                              : stride != 0                       ? Encoding::Strided
                                                                  : Encoding::Uniform;
    shape.encodings |= static_cast<uint64_t>(encoding) << (2 * (i % abi::kEncodedWords));
    shape.bytes += 8 * stored_words(encoding, fired);
  }
  shape.bytes = (shape.bytes + abi::kRecordAlignment - 1) & ~(abi::kRecordAlignment - 1);
  return shape;
}

/// The ring of the SM and warp slot in which this warp runs now.
__device__ uint32_t pick_ring(uint64_t channel, uint32_t mask) {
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

__device__ uint32_t try_reserve(uint64_t channel, uint32_t index, uint32_t bytes) {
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
__device__ bool commit(uint64_t channel, uint32_t index) {
  const uint64_t ring = ring_at(channel, index);
  const uint32_t shipped = load32(ring + offsetof(Ring, shipped));
  const uint64_t state = fetch_add_release(ring + offsetof(Ring, state), ~uint64_t{0});
  return writers_of(state) == 1 && head_of(state) - shipped >= channel_at(channel).chunk_bytes;
}

__device__ void write_record(Request request, uint32_t index, uint32_t position, Shape shape,
                             uint32_t mask, uint32_t fired) {
  const uint32_t wrap = channel_at(request.channel()).ring_bytes - 1;
  const uint64_t data = channel_at(request.channel()).data + uint64_t{index} * (wrap + 1);
  const auto put = [&](uint32_t word, uint64_t value) {
    store64(data + ((position + word * 8) & wrap), value);
  };
  if (lane_id() == first_lane(fired)) {
    put(0, request.read32(offsetof(EmitRequest, emitter)) | uint64_t{fired} << 32);
    put(1, request.read(offsetof(EmitRequest, launch)) |
               uint64_t{warp_in_block()} << abi::kOriginWarpShift |
               uint64_t{shape.bytes / abi::kRecordAlignment} << abi::kOriginSizeShift);
    put(2, blockIdx.x | uint64_t{blockIdx.y | blockIdx.z << 16} << 32);
    put(3, shape.encodings);
  }
  position += sizeof(abi::RecordHeader);
#pragma unroll 1
  for (uint32_t i = 0; i < request.word_count(); ++i, shape.encodings >>= 2) {
    const auto encoding = static_cast<Encoding>(shape.encodings & 3);
    uint64_t value = request.word(i);
    // Of a strided word, the second lane writes the step.
    const uint64_t first = __shfl_sync(mask, value, first_lane(fired));
    const uint32_t rank = rank_in(fired);
    if (encoding == Encoding::Strided && rank == 1) value -= first;
    const uint32_t stored = stored_words(encoding, fired);
    if ((fired >> lane_id() & 1) != 0 && rank < stored) put(rank, value);
    position += 8 * stored;
  }
}

__device__ bool is_sampled(Request request, uint32_t mask) {
  uint32_t bits;
  asm volatile("mov.u32 %0, %%clock;" : "=r"(bits));
  bits = (bits + blockIdx.x * 0x9E3779B9U + 0x632BE5ABU) * 0x7FEB352DU;
  bits = (bits ^ bits >> 15) * 0x846CA68BU;
  return __all_sync(mask, bits <= request.read32(offsetof(EmitRequest, threshold)));
}

__device__ void count_events(Request request, uint32_t fired) {
  if (lane_id() != first_lane(fired)) return;
  const uint64_t shard = warp_in_grid() % abi::kShards;
  add64(request.read(offsetof(EmitRequest, events)) +
            shard * request.read32(offsetof(EmitRequest, shard_bytes)),
        __popc(fired));
}

/// The lanes of `fired` whose events are within the probe's limit.
__device__ uint32_t admit(Request request, uint32_t mask, uint32_t fired) {
  const uint64_t limit = request.read(offsetof(EmitRequest, limit));
  if (limit == 0) return fired;
  uint64_t before = 0;
  if (lane_id() == first_lane(mask)) {
    const uint64_t admitted = request.read(offsetof(EmitRequest, admitted));
    before = load64(admitted);
    if (before < limit) before = fetch_add(admitted, __popc(fired));
  }
  before = __shfl_sync(mask, before, first_lane(mask));
  return __ballot_sync(mask, before + rank_in(fired) < limit) & fired;
}

__device__ bool may_wait(uint64_t channel) {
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

}  // namespace

/// Counts the events of one warp execution, and writes their record or drops it. All lanes of
/// `mask` call together, and `fired` is those among them whose trigger held.
extern "C" __device__ __noinline__ void ptxprobe_emit(uint32_t request_address, uint32_t mask,
                                                      uint32_t fired) {
  const Request request{request_address};
  fired = is_sampled(request, mask) ? admit(request, mask, fired) : 0;
  count_events(request, fired);
  uint32_t lanes = fired;  // Those of the next record.
  bool has_shipped = false;
  Waiter waiter;
#pragma unroll 1
  while (fired != 0) {
    const Shape shape = shape_of(mask, lanes, request);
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
      write_record(request, index, position, shape, mask, lanes);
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
