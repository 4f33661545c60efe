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
inline size_t checked_size(const abi::RecordHeader& header, uint32_t word_count) {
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

abi::RecordHeader header_at(const uint64_t* words) {
  abi::RecordHeader header;
  std::memcpy(&header, words, sizeof header);
  return header;
}

bool has_one_word(const EmitterInfo& source) {
  return source.word_count == 1 && source.phase_columns.empty();
}

void set_head(RecordHead& record, const abi::RecordHeader& header, const EmitterInfo& source) {
  record.source = &source;
  record.lanes = header.lanes;
  record.warp = warp_of(header);
  record.launch = header.origin & ((uint64_t{1} << abi::kOriginWarpShift) - 1);
  record.block = {header.block_x, header.block_y, header.block_z};
}

LaneWords column_at(const uint64_t* payload, Encoding encoding) {
  if (encoding == Encoding::Raw) return {.raw = payload};
  return {.first = payload[0], .step = encoding == Encoding::Strided ? payload[1] : 0};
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
  set_head(record_, header, source);
  uint64_t encodings = header.encodings;
  for (LaneWords& column : std::span(record_.columns).first(source.word_count)) {
    const auto encoding = static_cast<Encoding>(encodings & 3);
    column = column_at(payload, encoding);
    payload += stored_words(encoding, count_lanes(header.lanes));
    encodings >>= 2;
  }
  record_.phase = source.phase_columns.empty() ? std::string_view() : find_phase();
  sink_.take(record_);
}

size_t Decoder::deliver_batch(std::span<const uint64_t> words, const EmitterInfo& first) {
  const abi::SiteTable* const table = first.table;
  const uint32_t probe = first.emitter->site.probe;
  size_t count = 0;
  size_t used = 0;
  while (count < kMostInBatch && words.size() - used >= kHeaderWords) {
    const abi::RecordHeader header = header_at(&words[used]);
    const EmitterInfo* source = find_emitter(header.emitter);
    if (source == nullptr || !has_one_word(*source) || source->table != table ||
        source->emitter->site.probe != probe)
      break;
    const size_t size = checked_size(header, 1);
    if (size == 0 || size > words.size() - used) break;
    OneWordRecord& record = batch_[count++];
    set_head(record, header, *source);
    record.word = column_at(&words[used + kHeaderWords], static_cast<Encoding>(header.encodings));
    used += size;
  }
  sink_.take_batch(std::span(batch_).first(count));
  return used;
}

std::span<const uint64_t> Decoder::decode(std::span<const uint64_t> words) {
  while (words.size() >= kHeaderWords) {
    const abi::RecordHeader header = header_at(words.data());
    const EmitterInfo* source = find_emitter(header.emitter);
    const size_t size = source != nullptr ? checked_size(header, source->word_count) : 0;
    if (size == 0) {
      damaged_bytes_ += abi::kRecordAlignment;
      words = words.subspan(kAlignmentWords);
      continue;
    }
    if (size > words.size()) break;
    if (has_one_word(*source)) {
      words = words.subspan(deliver_batch(words, *source));
    } else {
      deliver(header, *source, words.data() + kHeaderWords);
      words = words.subspan(size);
    }
  }
  return words;
}

}  // namespace ptxprobe::collector
