#include "recording/format/record_unpacker.h"

#include <bit>
#include <cstring>

#include "recording/format/little_endian.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::trace {
namespace {

constexpr uint32_t kMaxBlockWarps = 32;
constexpr uint8_t kFormMask = 0x0F;
constexpr const char* kImpossible = "a record is impossible";
constexpr const char* kUnknownForm = "a record has a word in an unknown form";

template <std::unsigned_integral T>
T narrowed(uint64_t number) {
  require(static_cast<T>(number) == number, kImpossible);
  return static_cast<T>(number);
}

/// Fills all of `words` but the first.
void take_bits(std::string_view& in, std::span<uint64_t> words) {
  const uint32_t shift = take<uint8_t>(in);
  const uint32_t width = take<uint8_t>(in);
  require(shift < 64 && shift + width <= 64, kImpossible);
  const std::string_view bytes = take_bytes(in, ((words.size() - 1) * width + 7) / 8);
  std::array<uint64_t, kLanes + 1> bits = {};
  std::memcpy(bits.data(), bytes.data(), bytes.size());
  const uint64_t mask = width == 0 ? 0 : UINT64_MAX >> (64 - width);
  for (size_t rank = 1, at = 0; rank < words.size(); ++rank, at += width) {
    // Two shifts, as one of 64 is undefined.
    const uint64_t both = bits[at / 64] >> at % 64 | bits[at / 64 + 1] << 1 << (63 - at % 64);
    words[rank] = words[0] ^ (both & mask) << shift;
  }
}

}  // namespace

RecordUnpacker::RecordUnpacker(const Chunk& chunk) : rest_(chunk.payload) {
  std::string_view fields = take_bytes(rest_, take<uint32_t>(rest_));
  spec_ = take<uint32_t>(fields);
  pid_ = take<uint32_t>(fields);
  device_ = take<uint32_t>(fields);
}

bool RecordUnpacker::next() {
  if (rest_.empty()) return false;
  const auto start = take<uint8_t>(rest_);
  RecordHistory::Successor& successor = history_.successor();
  if ((start & kHasEmitter) != 0) {
    successor = {narrowed<uint32_t>(take_varint(rest_)), narrowed<uint32_t>(take_varint(rest_))};
  }
  history_.emitter = successor.emitter;
  if ((start & kHasLanes) != 0) history_.lanes = take<uint32_t>(rest_);
  if ((start & kHasPlace) != 0) take_place();
  if ((start & kHasPhase) != 0) phase_ = take_bytes(rest_, take_varint(rest_));
  expect_words(successor.word_count);
  const size_t key = emitter() * words_.size();
  for (size_t i = 0; i < words_.size(); ++i) {
    const uint8_t form = i == 0 ? start & kFormMask : take<uint8_t>(rest_);
    words_[i] = take_word(form, key + i, &raw_[i * kLanes]);
  }
  return true;
}

void RecordUnpacker::take_place() {
  Place& place = history_.place;
  const auto start = take<uint8_t>(rest_);
  place.warp = start % kMaxBlockWarps;
  if ((start & kHasBlockX) != 0) {
    place.block[0] = narrowed<uint32_t>(place.block[0] + take_difference(rest_));
  }
  if ((start & kHasBlockYZ) != 0) {
    place.block[1] = narrowed<uint16_t>(take_varint(rest_));
    place.block[2] = narrowed<uint16_t>(take_varint(rest_));
  }
  if ((start & kHasLaunch) != 0) place.launch += take_difference(rest_);
}

void RecordUnpacker::expect_words(uint64_t count) {
  require(count <= abi::kMaxRecordWords && lanes() != 0, kImpossible);
  words_.resize(count);
  if (raw_.size() < count * kLanes) raw_.resize(count * kLanes);
}

PackedWord RecordUnpacker::take_word(uint8_t form, size_t key, uint64_t* raw) {
  require(form <= kFormMask, kUnknownForm);
  RecordHistory::Word& old = history_.word(key);
  switch (static_cast<Move>(form & 3)) {
    case Move::AsBefore: break;
    case Move::AsLatest: old.move = history_.move; break;
    case Move::Stated: old.move = take_difference(rest_); break;
    case Move::None: old.move = 0; break;
  }
  const uint64_t move = history_.move = old.move;
  const auto shape = static_cast<Shape>(form >> 2);
  old.first += move;
  if (shape == Shape::NewStep) old.step = take_difference(rest_);
  if (shape == Shape::NewStep || shape == Shape::SameStep) return {old.first, old.step};

  if (shape == Shape::Bits) {
    raw[0] = old.first;
    take_bits(rest_, std::span(raw, std::popcount(lanes())));
  }
  RecordHistory::Lanes& old_lanes = history_.lanes_of(key);
  uint64_t* word = raw;
  for (uint32_t rest = lanes(); rest != 0; rest &= rest - 1, ++word) {
    uint64_t& old_word = old_lanes[std::countr_zero(rest)];
    if (shape == Shape::Shifted) *word = old_word + move;
    old_word = *word;
  }
  old.first = raw[0];
  return {.raw = raw};
}

}  // namespace ptxprobe::trace
