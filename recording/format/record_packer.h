// Writes the payload of a Records chunk.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recording/format/chunks.h"
#include "recording/format/little_endian.h"
#include "recording/format/records.h"

namespace ptxprobe::trace {

/// Gathers records of one context and one spec. A Word has the members of PackedWord.
class RecordPacker {
 public:
  static constexpr size_t kFullBytes = size_t{256} << 10;

  RecordPacker(uint32_t spec, uint32_t pid, uint32_t device);

  /// Not while it is full. `phase` has no data() unless a word names it.
  template <class Word>
  void add(uint32_t emitter, uint32_t lanes, const Place& place, std::span<const Word> words,
           std::string_view phase = {}) {
    uint8_t flags = phase.data() != nullptr && switch_phase(phase) ? kHasPhase : 0;
    char* const start = end_;
    char* out = store_head(start + 1, flags, emitter, words.size(), lanes, place);
    if ((flags & kHasPhase) != 0) {
      out = store_varint(out, phase.size());
      out += phase.copy(out, phase.size());
    }
    const size_t key = emitter * words.size();
    for (size_t i = 0; i < words.size(); ++i) {
      char* const form_at = i == 0 ? start : out++;
      const Stored stored = store_word(out, key + i, words[i]);
      store(form_at, stored.form);
      if (i == 0) flags |= stored.form;
      out = stored.end;
    }
    store(start, flags);
    end_ = out;
  }

  /// As add() for up to abi::kMaxRecordWords records of one word each, from `emitter` on.
  template <class Word>
  void add_run(uint32_t emitter, uint32_t lanes, const Place& place, std::span<const Word> words) {
    uint8_t flags = 0;
    char* start = end_;
    char* out = store_head(start + 1, flags, emitter, 1, lanes, place);
    for (auto word = words.begin();;) {
      const Stored stored = store_word(out, emitter, *word);
      store<uint8_t>(std::exchange(start, stored.end), std::exchange(flags, 0) | stored.form);
      if (++word == words.end()) break;
      out = store_emitter(start + 1, flags, ++emitter, 1);
    }
    end_ = start;
  }

  bool is_empty() const { return end_ == buffer_.data() + kStartBytes; }
  bool is_full() const { return end_ >= buffer_.data() + kFullBytes; }

  /// Empties it. What it held is returned for ChunkWriter::write_in_place(), until the next add().
  std::span<char> take_chunk();

 private:
  /// The chunk's header, the size of the fields, and those.
  static constexpr size_t kStartBytes = kHeaderBytes + 4 * sizeof(uint32_t);

  struct Stored {
    char* end;
    uint8_t form;
  };

  /// Makes room for it. Returns whether it has to be stored.
  bool switch_phase(std::string_view phase);

  char* store_emitter(char* out, uint8_t& flags, uint32_t emitter, uint32_t word_count) {
    RecordHistory::Successor& expected = history_.successor();
    history_.emitter = emitter;
    if (expected.emitter == emitter && expected.word_count == word_count) [[likely]]
      return out;
    flags |= kHasEmitter;
    expected = {emitter, word_count};
    return store_varint(store_varint(out, emitter), word_count);
  }

  /// Whatever comes before a record's phase and words.
  char* store_head(char* out, uint8_t& flags, uint32_t emitter, uint32_t word_count, uint32_t lanes,
                   const Place& place) {
    out = store_emitter(out, flags, emitter, word_count);
    if (lanes != history_.lanes) {
      flags |= kHasLanes;
      history_.lanes = lanes;
      out = store(out, lanes);
    }
    if (!has_moved(place)) return out;
    flags |= kHasPlace;
    return store_place(out, place);
  }

  bool has_moved(const Place& place) const {
    const Place& old = history_.place;
    return place.block[0] != old.block[0] || place.warp != old.warp || place.launch != old.launch ||
           place.block[1] != old.block[1] || place.block[2] != old.block[2];
  }

  char* store_place(char* start, const Place& place) {
    Place& old = history_.place;
    uint8_t flags = old.warp = place.warp;
    char* out = start + 1;
    if (place.block[0] != old.block[0]) {
      flags |= kHasBlockX;
      out = store_difference(out, uint64_t{place.block[0]} - old.block[0]);
      old.block[0] = place.block[0];
    }
    if (place.block[1] != old.block[1] || place.block[2] != old.block[2]) {
      flags |= kHasBlockYZ;
      out = store_varint(out, old.block[1] = place.block[1]);
      out = store_varint(out, old.block[2] = place.block[2]);
    }
    if (place.launch != old.launch) {
      flags |= kHasLaunch;
      out = store_difference(out, place.launch - old.launch);
      old.launch = place.launch;
    }
    store(start, flags);
    return out;
  }

  Stored store_move(char* out, RecordHistory::Word& old, uint64_t move, Shape shape) {
    const Move how = move == history_.move ? Move::AsLatest
                     : move == old.move    ? Move::AsBefore
                     : move == 0           ? Move::None
                                           : Move::Stated;
    old.move = history_.move = move;
    return {how == Move::Stated ? store_difference(out, move) : out, form_of(shape, how)};
  }

  Stored store_regular(char* out, size_t key, uint64_t first, uint64_t step) {
    RecordHistory::Word& old = history_.word(key);
    const uint64_t move = first - old.first;
    old.first = first;
    if (step == old.step) return store_move(out, old, move, Shape::SameStep);
    old.step = step;
    const Stored stored = store_move(out, old, move, Shape::NewStep);
    return {store_difference(stored.end, step), stored.form};
  }

  Stored store_lanes(char* out, size_t key, const uint64_t* words);

  template <class Word>
  Stored store_word(char* out, size_t key, const Word& word) {
    return word.raw != nullptr ? store_lanes(out, key, word.raw)
                               : store_regular(out, key, word.first, word.step);
  }

  std::vector<char> buffer_;
  char* end_ = nullptr;
  std::string phase_;
  RecordHistory history_;
};

}  // namespace ptxprobe::trace
