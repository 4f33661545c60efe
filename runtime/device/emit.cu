// The function that probes call when they fire. The injector links its PTX into each twin.
//
// It is built a second time for --flight-recorder: see runtime/abi/layout.h.
#include "runtime/device/ring_writer.cuh"

namespace ptxprobe::device {
namespace {

using abi::Encoding;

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

__device__ void write_record(Request request, Room room, Shape shape, uint32_t mask,
                             uint32_t fired) {
  room.put_header(request, fired, size_in_origin(shape.bytes), shape.encodings);
#pragma unroll 1
  for (uint32_t i = 0; i < request.word_count(); ++i, shape.encodings >>= 2) {
    const auto encoding = static_cast<Encoding>(shape.encodings & 3);
    uint64_t value = request.word(i);
    // Of a strided word, the second lane writes the step.
    const uint64_t first = __shfl_sync(mask, value, first_lane(fired));
    const uint32_t rank = rank_in(fired);
    if (encoding == Encoding::Strided && rank == 1) value -= first;
    const uint32_t stored = stored_words(encoding, fired);
    if ((fired >> lane_id() & 1) != 0 && rank < stored) store64(room.at(8 * rank), value);
    room.advance(8 * stored);
  }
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

}  // namespace

/// Counts the events of one warp execution, and writes their record or drops it. All lanes of
/// `mask` call together, and `fired` is those among them whose trigger held.
extern "C" __device__ __noinline__ void ptxprobe_emit(uint32_t request_address, uint32_t mask,
                                                      uint32_t fired) {
  const Request request{request_address};
  fired = is_sampled(request, mask) ? admit(request, mask, fired) : 0;
  if (lane_id() == first_lane(fired)) count_events(request, __popc(fired));
  write_to_ring(
      request, mask, fired, [&](uint32_t lanes) { return shape_of(mask, lanes, request); },
      [&](Room room, Shape shape, uint32_t lanes) {
        write_record(request, room, shape, mask, lanes);
      });
}

}  // namespace ptxprobe::device
