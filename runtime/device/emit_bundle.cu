// The function that writes a bundle (runtime/abi/bundle.h) where a twin has no code for that in
// line, or where that code finds no room. The injector links its PTX into the twin.
#include "runtime/abi/bundle.h"
#include "runtime/device/ring_writer.cuh"

namespace ptxprobe::device {
namespace {

__device__ uint32_t shifted_words(Request request) {
  return request.read32(offsetof(EmitRequest, limit) + offsetof(abi::BundleRequest, shifted));
}

__device__ uint32_t first_words(Request request) {
  return request.read32(offsetof(EmitRequest, limit) + offsetof(abi::BundleRequest, firsts));
}

__device__ uint32_t low_half(uint64_t word) { return static_cast<uint32_t>(word); }
__device__ uint32_t high_half(uint64_t word) { return word >> 32; }

/// From the first of `lanes` to the second; 0 if there is only one.
__device__ uint32_t step_of(uint32_t low, uint32_t mask, uint32_t lanes) {
  const uint32_t rest = lanes & (lanes - 1);
  return __shfl_sync(mask, low, first_lane(rest != 0 ? rest : lanes)) -
         __shfl_sync(mask, low, first_lane(lanes));
}

__device__ uint32_t plane_bytes(uint32_t lanes) {
  return (__popc(lanes) + abi::kPlaneLanes - 1) / abi::kPlaneLanes * abi::kRecordAlignment;
}

struct Shape {
  uint32_t planes = 0;
  uint32_t bytes = 0;
};

__device__ Shape shape_of(Request request, uint32_t mask, uint32_t lanes) {
  Shape shape;
#pragma unroll 1
  for (uint32_t i = 0; i < request.word_count(); ++i) {
    const uint64_t word = request.word(i);  // If it is shifted, it is the same in all lanes.
    const uint64_t first = __shfl_sync(mask, word, first_lane(lanes));
    const uint32_t low = low_half(first) + step_of(low_half(word), mask, lanes) * rank_in(lanes);
    if ((__ballot_sync(mask, low_half(word) != low) & lanes) != 0) shape.planes |= 1U << 2 * i;
    if ((__ballot_sync(mask, high_half(word) != high_half(first)) & lanes) != 0)
      shape.planes |= 2U << 2 * i;
  }
  shape.bytes = sizeof(abi::RecordHeader) + request.word_count() * sizeof(abi::BundleWord) +
                __popc(shape.planes) * plane_bytes(lanes);
  return shape;
}

__device__ void write_bundle(Request request, Room room, Shape shape, uint32_t mask, uint32_t lanes,
                             uint32_t fires) {
  room.put_header(
      request, lanes, size_in_origin(shape.bytes) | abi::kIsBundle,
      shape.planes | uint64_t{shifted_words(request) | request.word_count() << 16} << 32);
#pragma unroll 1
  for (uint32_t i = 0; i < request.word_count(); ++i) {
    const uint64_t word = request.word(i);
    const uint32_t step = step_of(low_half(word), mask, lanes);
    const uint32_t fired = __ballot_sync(mask, (fires >> i & 1) != 0) & lanes;
    const bool is_shifted = (shifted_words(request) >> i & 1) != 0;
    if (lane_id() == first_lane(lanes)) {
      store128(room.at(0),
               {low_half(word), high_half(word), is_shifted ? high_half(word) : step, fired});
    }
    room.advance(sizeof(abi::BundleWord));
  }
#pragma unroll 1
  for (uint32_t rest = shape.planes; rest != 0; rest &= rest - 1) {
    const uint32_t half = request.read32(sizeof(EmitRequest) + 4 * (__ffs(rest) - 1));
    if ((lanes >> lane_id() & 1) != 0) store_half(room.at(4 * rank_in(lanes)), half);
    room.advance(plane_bytes(lanes));
  }
}

}  // namespace

/// Counts the events of a bundle, and writes it or drops it. All lanes of `mask` call together.
/// `fires` has a bit for each word whose record this lane fired in.
extern "C" __device__ __noinline__ void ptxprobe_emit_bundle(uint32_t request_address,
                                                             uint32_t mask, uint32_t fires) {
  const Request request{request_address};
  if (!is_sampled(request, mask)) fires = 0;
  const uint32_t fired = __ballot_sync(mask, fires != 0);
  uint32_t events = 0;
#pragma unroll 1
  for (uint32_t rest = first_words(request); rest != 0; rest &= rest - 1)
    events += __popc(__ballot_sync(mask, (fires & rest & -rest) != 0));
  if (lane_id() == first_lane(fired)) count_events(request, events);
  write_to_ring(
      request, mask, fired, [&](uint32_t lanes) { return shape_of(request, mask, lanes); },
      [&](Room room, Shape shape, uint32_t lanes) {
        write_bundle(request, room, shape, mask, lanes, fires);
      });
}

}  // namespace ptxprobe::device
