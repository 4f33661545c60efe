// A bundle holds the records that one warp writes for one probe at neighbouring sites. They share
// a header, a reservation in the ring and its fence. Compiled by nvcc too.
//
//   RecordHeader | a BundleWord for each captured word | a plane for each irregular half of one
//
// The header's `emitter` is the first record's, and the others follow by number. Its `lanes` are
// those that fired in any record, and a lane's rank counts among these. A record that captures
// nothing has one word, for its lanes. A record in which no lane fired is no record.
#pragma once

#include <cstdint>

#include "runtime/abi/layout.h"

namespace ptxprobe::abi {

/// In RecordHeader::origin, above the warp.
inline constexpr uint64_t kIsBundle = uint64_t{1} << 53;
inline constexpr uint32_t kMaxBundleWords = 16;

/// The word of the lane with rank r has `high`, and `low + r * step` modulo 2^32. Where that does
/// not hold, a plane has that half for each rank.
///
/// A shifted word is the earlier word number `step`, plus `low` as a signed number.
struct BundleWord {
  uint32_t low;
  uint32_t high;
  uint32_t step;
  uint32_t fired;  ///< The lanes of its record.
};
static_assert(sizeof(BundleWord) == kRecordAlignment);

/// In place of RecordHeader::encodings.
struct BundleShape {
  uint32_t planes;   ///< Bit 2i for the low half of word i, and the next for its high half.
  uint16_t shifted;  ///< A bit for each word.
  uint16_t words;
};

/// A plane is padded to a multiple of so many lanes.
inline constexpr uint32_t kPlaneLanes = kRecordAlignment / sizeof(uint32_t);

/// The argument of ptxprobe_emit_bundle (emit_bundle.cu) is an EmitRequest with this for its
/// `limit`. A shifted word is given as its `low`, with its `step` above that.
struct BundleRequest {
  uint32_t shifted;
  uint32_t firsts;  ///< A bit for each word that begins a record.
};

}  // namespace ptxprobe::abi
