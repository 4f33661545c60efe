#include "runtime/collector/decoder.h"

#include <algorithm>
#include <cstring>

namespace ptxprobe::collector {
namespace {

using abi::Encoding;

constexpr size_t kHeaderWords = sizeof(abi::RecordHeader) / sizeof(uint64_t);
constexpr size_t kAlignmentWords = abi::kRecordAlignment / sizeof(uint64_t);
constexpr uint32_t kMaxBlockWarps = 32;

uint32_t warp_of(const abi::RecordHeader& header) {
  constexpr uint64_t kMask = (1U << (abi::kOriginSizeShift - abi::kOriginWarpShift)) - 1;
  return header.origin >> abi::kOriginWarpShift & kMask;
}

static_assert(Encoding::Raw == Encoding{0}, "shifting the encodings must fill them with Raw");

uint32_t stored_words(Encoding encoding, uint32_t lanes) {
  return encoding == Encoding::Raw ? lanes : encoding == Encoding::Strided ? 2 : 1;
}

/// The record's size in words, or 0 if the header contradicts itself or its emitter.
size_t checked_size(const abi::RecordHeader& header, uint32_t word_count) {
  if (header.lanes == 0 || warp_of(header) >= kMaxBlockWarps) return 0;
  const uint32_t lanes = count_lanes(header.lanes);
  uint64_t encodings = header.encodings;
  size_t words = kHeaderWords;
  for (uint32_t i = 0; i < word_count; ++i, encodings >>= 2) {
    const auto encoding = static_cast<Encoding>(encodings & 3);
    if (encoding > Encoding::Strided) return 0;
    words += stored_words(encoding, lanes);
  }
  const size_t units = (words + kAlignmentWords - 1) / kAlignmentWords;
  const bool fits = encodings == 0 && units == header.origin >> abi::kOriginSizeShift;
  return fits ? units * kAlignmentWords : 0;
}

}  // namespace

void Decoder::forget() { std::ranges::fill(known_, nullptr); }

inline const EmitterInfo* Decoder::find_emitter(uint32_t number) {
  const EmitterInfo*& known = known_[number % kKnownEmitters];
  if (known == nullptr || known->number != number) known = tables_.find_emitter(number);
  return known;
}

std::string_view Decoder::find_phase() {
  const auto lanes = count_lanes(record_.lanes);
  for (const uint32_t column : record_.source->phase_columns) {
    for (uint32_t rank = 0; rank < lanes; ++rank) {
      const uint64_t word = record_.columns[column].at(rank);
      if (word <= abi::kNoPhaseWord) continue;
      if (word != phase_word_ || phase_.empty()) phase_ = tables_.phases().find(word);
      phase_word_ = word;
      return phase_;
    }
  }
  return {};
}

inline void Decoder::deliver(const abi::RecordHeader& header, const EmitterInfo& source,
                             const uint64_t* payload) {
  record_.source = &source;
  record_.lanes = header.lanes;
  record_.warp = warp_of(header);
  record_.launch = header.origin & ((uint64_t{1} << abi::kOriginWarpShift) - 1);
  record_.block = {header.block_x, header.block_y, header.block_z};
  uint64_t encodings = header.encodings;
  for (LaneWords& column : std::span(record_.columns).first(source.word_count)) {
    const auto encoding = static_cast<Encoding>(encodings & 3);
    if (encoding == Encoding::Raw) {
      column = {.raw = payload};
    } else {
      column = {.first = payload[0], .step = encoding == Encoding::Strided ? payload[1] : 0};
    }
    payload += stored_words(encoding, count_lanes(header.lanes));
    encodings >>= 2;
  }
  record_.phase = source.phase_columns.empty() ? std::string_view() : find_phase();
  sink_.take(record_);
}

std::span<const uint64_t> Decoder::decode(std::span<const uint64_t> words) {
  while (words.size() >= kHeaderWords) {
    abi::RecordHeader header;
    std::memcpy(&header, words.data(), sizeof header);
    const EmitterInfo* source = find_emitter(header.emitter);
    const size_t size = source != nullptr ? checked_size(header, source->word_count) : 0;
    if (size == 0) {
      damaged_bytes_ += abi::kRecordAlignment;
      words = words.subspan(kAlignmentWords);
      continue;
    }
    if (size > words.size()) break;
    deliver(header, *source, words.data() + kHeaderWords);
    words = words.subspan(size);
  }
  return words;
}

}  // namespace ptxprobe::collector
