// What the packer and the unpacker of a Records chunk agree on. docs/contributing/trace-format.md
// has the bytes.
//
// Threads pack records side by side, but a file takes their chunks one at a time, at 1 to 4 GB/s.
// So a record states only how it differs from those before it in its chunk: a regular one mostly
// has one byte.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace ptxprobe::trace {

inline constexpr size_t kLanes = 32;

/// The warp that wrote a record.
struct Place {
  uint64_t launch = 0;
  std::array<uint32_t, 3> block = {};
  uint32_t warp = 0;
};

/// One captured word of every firing lane.
struct PackedWord {
  uint64_t first = 0;
  uint64_t step = 0;
  const uint64_t* raw = nullptr;  ///< If set, a word for each firing lane.
};

// A record's first byte: these, and the form of its first word.
inline constexpr uint8_t kHasEmitter = 0x10;
inline constexpr uint8_t kHasLanes = 0x20;
inline constexpr uint8_t kHasPlace = 0x40;
inline constexpr uint8_t kHasPhase = 0x80;

// A place's first byte: these, and the warp.
inline constexpr uint8_t kHasBlockX = 0x20;
inline constexpr uint8_t kHasBlockYZ = 0x40;
inline constexpr uint8_t kHasLaunch = 0x80;

/// How far a word has moved since the last time. The low two bits of its form.
enum class Move : uint8_t { AsBefore = 0, AsLatest = 1, Stated = 2, None = 3 };
/// How its lanes relate. The next two bits.
enum class Shape : uint8_t { SameStep = 0, NewStep = 1, Shifted = 2, Bits = 3 };

constexpr uint8_t form_of(Shape shape, Move move) {
  return static_cast<uint8_t>(shape) << 2 | static_cast<uint8_t>(move);
}

/// What a chunk's records so far lead one to expect. Emitters that share an entry of a table only
/// take more bytes.
struct RecordHistory {
  struct Successor {
    uint32_t emitter = 0;
    uint32_t word_count = 0;
  };
  struct Word {
    uint64_t first = 0;
    uint64_t step = 0;
    uint64_t move = 0;
  };
  using Lanes = std::array<uint64_t, kLanes>;

  Successor& successor() { return successors[emitter % successors.size()]; }
  /// A word's key is its record's emitter times its count of words, plus its index.
  Word& word(size_t key) { return words[key % words.size()]; }
  Lanes& lanes_of(size_t key) { return lane_words[key % lane_words.size()]; }

  // Of the latest record, and the latest word.
  uint32_t emitter = 0;
  uint32_t lanes = UINT32_MAX;
  Place place;
  uint64_t move = 0;

  std::array<Successor, 256> successors = {};
  std::array<Word, 1024> words = {};
  std::array<Lanes, 128> lane_words = {};
};

}  // namespace ptxprobe::trace
