// The writing end of runtime/abi/layout.h, by hand: records, mirrors, and a sink that keeps all.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "runtime/abi/bundle.h"
#include "runtime/collector/record.h"
#include "support/handles.h"

namespace ptxprobe::test {

using Words = std::vector<uint64_t>;

struct StoredWord {
  abi::Encoding encoding;
  Words words;
};

inline StoredWord uniform(uint64_t word) { return {abi::Encoding::Uniform, {word}}; }
inline StoredWord strided(uint64_t first, uint64_t step) {
  return {abi::Encoding::Strided, {first, step}};
}
inline StoredWord raw(Words words) { return {abi::Encoding::Raw, std::move(words)}; }

struct RecordSpec {
  uint32_t emitter = 0;
  uint32_t lanes = 1;
  uint64_t launch = 0;
  uint64_t warp = 0;
  std::array<uint64_t, 3> block = {};
  std::vector<StoredWord> stored;
};

inline Words encode(const RecordSpec& record) {
  Words words(4);
  for (size_t i = 0; i < record.stored.size(); ++i) {
    if (i < 32) words[3] |= static_cast<uint64_t>(record.stored[i].encoding) << (2 * i);
    words.insert(words.end(), record.stored[i].words.begin(), record.stored[i].words.end());
  }
  if (words.size() % 2 != 0) words.push_back(0xDEADDEADDEADDEAD);
  words[0] = record.emitter | uint64_t{record.lanes} << 32;
  words[1] = record.launch | record.warp << 48 | words.size() / 2 << 54;
  words[2] = record.block[0] | record.block[1] << 32 | record.block[2] << 48;
  return words;
}

struct BundledWord {
  abi::BundleWord fields;
  std::vector<uint32_t> low_plane;  ///< Empty if it has none.
  std::vector<uint32_t> high_plane;
  bool is_shifted = false;
};

/// `head` has nothing stored.
inline Words encode(const RecordSpec& head, const std::vector<BundledWord>& bundled) {
  Words words = encode(head);
  const auto append = [&](std::vector<uint32_t> halves) {
    halves.resize((halves.size() + 3) / 4 * 4, 0xDEADDEAD);
    for (size_t i = 0; i < halves.size(); i += 2)
      words.push_back(halves[i] | uint64_t{halves[i + 1]} << 32);
  };
  for (const BundledWord& word : bundled)
    append({word.fields.low, word.fields.high, word.fields.step, word.fields.fired});
  for (size_t i = 0; i < bundled.size(); ++i) {
    const BundledWord& word = bundled[i];
    append(word.low_plane);
    append(word.high_plane);
    words[3] |= uint64_t{!word.low_plane.empty()} << 2 * i |
                uint64_t{!word.high_plane.empty()} << (2 * i + 1) |
                uint64_t{word.is_shifted} << (32 + i);
  }
  words[3] |= bundled.size() << 48;
  words[1] = head.launch | head.warp << 48 | uint64_t{1} << 53 | words.size() / 2 << 54;
  return words;
}

/// A table with one emitter, of `probe`, that captures `words` unsigned values.
inline abi::SiteTable table_of_words(size_t words, uint32_t probe = 0) {
  abi::Emitter emitter{.site = {.probe = probe}};
  emitter.captures.assign(words, {.words = {abi::WordType::Unsigned}});
  return {.kernel = "k", .emitters = {emitter}};
}

/// Ships words into mirrors as a GPU does. One thread for each ring.
class MirrorWriter {
 public:
  MirrorWriter(std::byte* region, abi::MirrorLayout layout) : region_(region), layout_(layout) {}

  uint32_t& published(uint32_t ring) const { return position(layout_.published(), ring); }
  uint32_t& drained(uint32_t ring) const { return position(layout_.drained(), ring); }

  /// Publishes as much as fits, and returns the rest.
  std::span<const uint64_t> ship(uint32_t ring, std::span<const uint64_t> words) const {
    uint32_t head = shared(published(ring)).load(std::memory_order_relaxed);
    const uint32_t used = head - shared(drained(ring)).load(std::memory_order_acquire);
    const size_t count = std::min<size_t>(words.size(), (layout_.mirror_bytes - used) / 8);
    std::byte* mirror = region_ + layout_.mirrors() + ring * layout_.mirror_bytes;
    for (const uint64_t word : words.first(count)) {
      std::memcpy(mirror + head % layout_.mirror_bytes, &word, 8);
      head += 8;
    }
    shared(published(ring)).store(head, std::memory_order_release);
    return words.subspan(count);
  }

  /// Waits for room as often as it takes.
  void ship_all(uint32_t ring, std::span<const uint64_t> words) const {
    while (!(words = ship(ring, words)).empty()) std::this_thread::yield();
  }

 private:
  uint32_t& position(uint64_t offset, uint32_t ring) const {
    return reinterpret_cast<uint32_t*>(region_ + offset)[ring];
  }

  std::byte* region_;
  abi::MirrorLayout layout_;
};

struct SeenEvent {
  uint32_t lane = 0;
  Words words;
  uint64_t launch = 0;
  uint32_t warp = 0;
  std::array<uint32_t, 3> block = {};

  bool operator==(const SeenEvent&) const = default;
};

/// Appends every event to a list that other sinks may share.
class KeepingSink : public collector::RecordSink {
 public:
  KeepingSink(std::vector<SeenEvent>& events, std::mutex& mutex) : events_(events), mutex_(mutex) {}

  void take(const collector::Record& record) override {
    const std::lock_guard lock(mutex_);
    for (uint32_t lane = 0, rank = 0; lane < 32; ++lane) {
      if ((record.lanes >> lane & 1) == 0) continue;
      Words words(record.source->word_count);
      for (size_t i = 0; i < words.size(); ++i) words[i] = record.columns[i].at(rank);
      events_.push_back({lane, words, record.launch, record.warp, record.block});
      ++rank;
    }
  }

 private:
  std::vector<SeenEvent>& events_;
  std::mutex& mutex_;
};

}  // namespace ptxprobe::test
