#include "runtime/collector/decoder.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

namespace ptxprobe::collector {
namespace {

using abi::Encoding;

constexpr size_t kHeaderWords = sizeof(abi::RecordHeader) / sizeof(uint64_t);
constexpr size_t kAlignmentWords = abi::kRecordAlignment / sizeof(uint64_t);
constexpr uint64_t kMaxBlockWarps = 32;
static_assert(abi::kIsBundle == kMaxBlockWarps << abi::kOriginWarpShift);

static_assert(Encoding::Raw == Encoding{0}, "shifting the encodings must fill them with Raw");

uint32_t stored_words(Encoding encoding, uint32_t lanes) {
  return encoding == Encoding::Raw ? lanes : encoding == Encoding::Strided ? 2 : 1;
}

/// The size in words if the header agrees with it, or else 0.
size_t checked(const abi::RecordHeader& header, size_t words) {
  const size_t units = (words + kAlignmentWords - 1) / kAlignmentWords;
  return header.lanes != 0 && units == header.origin >> abi::kOriginSizeShift
             ? units * kAlignmentWords
             : 0;
}

abi::BundleShape shape_of(const abi::RecordHeader& header) {
  return std::bit_cast<abi::BundleShape>(header.encodings);
}

/// How many words of a bundle its record takes.
uint32_t bundle_words(const EmitterInfo& source) { return std::max(source.word_count, 1U); }

size_t record_size(const abi::RecordHeader& header, const EmitterInfo& source) {
  const uint32_t lanes = count_lanes(header.lanes);
  uint64_t encodings = header.encodings;
  size_t words = kHeaderWords;
  for (uint32_t i = 0; i < source.word_count; ++i, encodings >>= 2) {
    const auto encoding = static_cast<Encoding>(encodings & 3);
    if (encoding > Encoding::Strided) return 0;
    words += stored_words(encoding, lanes);
  }
  return encodings == 0 ? checked(header, words) : 0;
}

size_t bundle_size(const abi::RecordHeader& header, const EmitterInfo& first) {
  const abi::BundleShape shape = shape_of(header);
  if (!BundleReader::is_possible(shape)) return 0;
  if (shape.words > first.one_word_run) {
    uint32_t words = 0;
    for (uint32_t i = 0; i < first.run && words < shape.words; ++i)
      words += bundle_words((&first)[i]);
    if (words != shape.words) return 0;
  }
  return checked(header, kHeaderWords + BundleReader::payload_words(shape, header.lanes));
}

bool is_bundle(const abi::RecordHeader& header) { return (header.origin & abi::kIsBundle) != 0; }

/// The size in words, or 0 if the header contradicts itself or its emitters.
size_t size_of(const abi::RecordHeader& header, const EmitterInfo& source) {
  return is_bundle(header) ? bundle_size(header, source) : record_size(header, source);
}

abi::RecordHeader header_at(const uint64_t* words) {
  abi::RecordHeader header;
  std::memcpy(&header, words, sizeof header);
  return header;
}

void set_head(RecordHead& record, const abi::RecordHeader& header, const EmitterInfo& source,
              uint32_t lanes) {
  record.source = &source;
  record.lanes = lanes;
  record.warp = (header.origin >> abi::kOriginWarpShift) % kMaxBlockWarps;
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

inline void Decoder::prepare_batch(const EmitterInfo& source, size_t records) {
  if (batched_ == 0) return;
  const EmitterInfo& latest = *runs_.front().source;
  if (batched_ + records > kMostInBatch || latest.table != source.table ||
      latest.emitter->site.probe != source.emitter->site.probe)
    deliver_batch();
}

inline void Decoder::start_run(const abi::RecordHeader& header, const EmitterInfo& first,
                               uint32_t lanes) {
  RecordRun& run = runs_[run_count_++];
  set_head(run, header, first, lanes);
  run.words = std::span(run_words_).subspan(batched_, 0);
}

inline void Decoder::add_to_run(const LaneWords& word) {
  run_words_[batched_++] = word;
  std::span<const LaneWords>& words = runs_[run_count_ - 1].words;
  words = {words.data(), words.size() + 1};
}

void Decoder::deliver_batch() {
  batched_ = 0;
  if (run_count_ != 0) sink_.take_batch(std::span(runs_).first(std::exchange(run_count_, 0)));
}

void Decoder::deliver(const abi::RecordHeader& header, const EmitterInfo& source, uint32_t lanes) {
  deliver_batch();
  set_head(record_, header, source, lanes);
  record_.phase = source.phase_columns.empty() ? std::string_view() : find_phase();
  sink_.take(record_);
}

inline void Decoder::take_record(const abi::RecordHeader& header, const EmitterInfo& source,
                                 const uint64_t* payload) {
  uint64_t encodings = header.encodings;
  if (source.one_word_run != 0) {
    prepare_batch(source, 1);
    start_run(header, source, header.lanes);
    return add_to_run(column_at(payload, static_cast<Encoding>(encodings)));
  }
  for (LaneWords& column : std::span(record_.columns).first(source.word_count)) {
    const auto encoding = static_cast<Encoding>(encodings & 3);
    column = column_at(payload, encoding);
    payload += stored_words(encoding, count_lanes(header.lanes));
    encodings >>= 2;
  }
  deliver(header, source, header.lanes);
}

[[gnu::flatten]] size_t Decoder::take_regular_bundles(const abi::RecordHeader model,
                                                      const EmitterInfo& first,
                                                      std::span<const uint64_t> words) {
  constexpr uint64_t kKindAndSize = -abi::kIsBundle;
  const abi::BundleShape shape = shape_of(model);
  if (shape.planes != 0 || shape.shifted != 0 || shape.words > first.one_word_run) return 0;
  prepare_batch(first, shape.words);
  const size_t size = kHeaderWords + BundleReader::payload_words(shape, model.lanes);
  const size_t most = std::min(words.size() / size, (kMostInBatch - batched_) / shape.words);
  const uint64_t* at = words.data();
  LaneWords* out = &run_words_[batched_];
  size_t count = 0;
  for (; count < most; ++count, at += size, out += shape.words) {
    const abi::RecordHeader header = header_at(at);
    if (header.emitter != model.emitter || header.lanes != model.lanes ||
        header.encodings != model.encodings ||
        ((header.origin ^ model.origin) & kKindAndSize) != 0 ||
        !BundleReader::read_regular(model.lanes, at + kHeaderWords, {out, shape.words}))
      break;
    RecordRun& run = runs_[run_count_ + count];
    set_head(run, header, first, model.lanes);
    run.words = {out, shape.words};
  }
  run_count_ += count;
  batched_ += count * shape.words;
  return count * size;
}

[[gnu::flatten]] void Decoder::take_bundle(const abi::RecordHeader& header,
                                           const EmitterInfo& first, const uint64_t* payload) {
  const abi::BundleShape shape = shape_of(header);
  const bool is_batched = shape.words <= first.one_word_run;
  if (!is_batched || !bundle_.has_room(shape)) deliver_batch();
  prepare_batch(first, shape.words);
  if (batched_ == 0) bundle_.clear();
  if (is_batched) {
    uint32_t latest = 0;
    const auto take = [&](uint32_t index, uint32_t fired, auto... word) {
      const bool goes_on = std::exchange(latest, fired) == fired;
      if (fired == 0) return;
      if (!goes_on) start_run(header, (&first)[index], fired);
      add_to_run({word...});
    };
    return bundle_.read(shape, header.lanes, payload, take);
  }
  const EmitterInfo* source = &first;
  uint32_t column = 0;
  bundle_.read(shape, header.lanes, payload, [&](uint32_t, uint32_t fired, auto... word) {
    record_.columns[column++] = {word...};
    if (column < bundle_words(*source)) return;
    if (fired != 0) deliver(header, *source, fired);
    ++source;
    column = 0;
  });
}

std::span<const uint64_t> Decoder::decode(std::span<const uint64_t> words) {
  while (words.size() >= kHeaderWords) {
    const abi::RecordHeader header = header_at(words.data());
    const EmitterInfo* source = find_emitter(header.emitter);
    size_t size = source == nullptr ? 0 : size_of(header, *source);
    if (size == 0) {
      damaged_bytes_ += abi::kRecordAlignment;
      words = words.subspan(kAlignmentWords);
      continue;
    }
    if (size > words.size()) break;
    const uint64_t* payload = words.data() + kHeaderWords;
    if (!is_bundle(header)) {
      take_record(header, *source, payload);
    } else if (const size_t taken = take_regular_bundles(header, *source, words); taken != 0) {
      size = taken;
    } else {
      take_bundle(header, *source, payload);
    }
    words = words.subspan(size);
  }
  deliver_batch();
  return words;
}

}  // namespace ptxprobe::collector
