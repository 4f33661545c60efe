#include "recording/format/record_packer.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/abi/layout.h"

namespace ptxprobe::trace {
namespace {

/// With room to spare, as store_bits() writes up to eight bytes past its end.
constexpr size_t kMaxPackedBytes = 128 + abi::kMaxRecordWords * (32 + kLanes * sizeof(uint64_t));
/// So that a word's bits and the rest of a byte fit in 64.
constexpr uint32_t kWidestBits = 56;

struct Comparison {
  size_t count = 0;
  uint64_t unshifted = 0;  ///< 0 if every lane has moved as far as the first.
  uint64_t varied = 0;     ///< The bits in which some lane differs from the first.
};

/// Also puts `words` into `old`.
Comparison compare(const uint64_t* __restrict words, uint32_t lanes, uint64_t move,
                   uint64_t* __restrict old) {
  const uint64_t first = words[0];
  uint64_t unshifted = 0;
  uint64_t varied = 0;
  const auto take = [&](size_t lane, uint64_t word) {
    unshifted |= word - old[lane] - move;
    varied |= word ^ first;
    old[lane] = word;
  };
  size_t rank = 0;
  if (lanes == UINT32_MAX) {  // This loop is vectorised.
    for (; rank < kLanes; ++rank) take(rank, words[rank]);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) take(std::countr_zero(lanes), words[rank++]);
  }
  return {rank, unshifted, varied};
}

char* store_bits(char* out, std::span<const uint64_t> words, uint64_t varied) {
  const uint64_t first = words.front();
  const uint32_t shift = varied == 0 ? 0 : std::countr_zero(varied);
  const uint32_t width = std::bit_width(varied >> shift);
  if (width > kWidestBits) {
    out = store<uint8_t>(store<uint8_t>(out, 0), 64);
    for (const uint64_t word : words.subspan(1)) out = store(out, word ^ first);
    return out;
  }
  out = store<uint8_t>(store<uint8_t>(out, shift), width);
  uint64_t pending = 0;
  uint32_t filled = 0;
  const auto put = [&](uint64_t bits, uint32_t count) {
    pending |= bits << filled;
    filled += count;
    store(out, pending);
    out += filled / 8;
    pending >>= filled & ~7U;
    filled %= 8;
  };
  const auto bits_of = [&](size_t rank) { return (words[rank] ^ first) >> shift; };
  size_t rank = 1;
  // Each put() waits for the one before, so two words in one take half the time.
  if (2 * width <= kWidestBits) {
    for (; rank + 1 < words.size(); rank += 2) {
      put(bits_of(rank) | bits_of(rank + 1) << width, 2 * width);
    }
  }
  for (; rank < words.size(); ++rank) put(bits_of(rank), width);
  return filled == 0 ? out : out + 1;
}

}  // namespace

RecordPacker::RecordPacker(uint32_t spec, uint32_t pid, uint32_t device)
    : buffer_(kFullBytes + kMaxPackedBytes) {
  end_ = store<uint32_t>(buffer_.data() + kHeaderBytes, 3 * sizeof(uint32_t));
  end_ = store(store(store(end_, spec), pid), device);
}

bool RecordPacker::switch_phase(std::string_view phase) {
  if (phase == phase_) return false;
  phase_ = phase;
  const auto used = end_ - buffer_.data();
  buffer_.resize(std::max(buffer_.size(), kFullBytes + kMaxPackedBytes + phase.size()));
  end_ = buffer_.data() + used;
  return true;
}

RecordPacker::Stored RecordPacker::store_lanes(char* out, size_t key, const uint64_t* words) {
  RecordHistory::Word& old = history_.word(key);
  RecordHistory::Lanes& old_lanes = history_.lanes_of(key);
  const uint64_t old_first = std::exchange(old.first, words[0]);
  const uint64_t move = words[0] - old_lanes[std::countr_zero(history_.lanes)];
  const Comparison found = compare(words, history_.lanes, move, old_lanes.data());
  if (found.unshifted == 0) return store_move(out, old, move, Shape::Shifted);
  const Stored stored = store_move(out, old, words[0] - old_first, Shape::Bits);
  return {store_bits(stored.end, {words, found.count}, found.varied), stored.form};
}

std::span<char> RecordPacker::take_chunk() {
  phase_.clear();
  history_ = {};
  return {buffer_.data(), std::exchange(end_, buffer_.data() + kStartBytes)};
}

}  // namespace ptxprobe::trace
