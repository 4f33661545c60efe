// Reads the payload of a Records chunk.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "recording/format/chunks.h"
#include "recording/format/records.h"

namespace ptxprobe::trace {

/// The chunk's payload must outlive it. The constructor and next() throw FormatError.
class RecordUnpacker {
 public:
  explicit RecordUnpacker(const Chunk& chunk);

  uint32_t spec() const { return spec_; }
  uint32_t pid() const { return pid_; }
  uint32_t device() const { return device_; }

  /// Moves to the next record, if there is one.
  bool next();

  uint32_t emitter() const { return history_.emitter; }
  uint32_t lanes() const { return history_.lanes; }
  const Place& place() const { return history_.place; }
  std::string_view phase() const { return phase_; }
  std::span<const PackedWord> words() const { return words_; }

 private:
  void take_place();
  /// Checks what has been read of the record, and makes room for its words.
  void expect_words(uint64_t count);
  /// `raw` is room for a word of each lane.
  PackedWord take_word(uint8_t form, size_t key, uint64_t* raw);

  std::string_view rest_;
  uint32_t spec_ = 0;
  uint32_t pid_ = 0;
  uint32_t device_ = 0;
  std::string_view phase_;
  std::vector<PackedWord> words_;
  std::vector<uint64_t> raw_;
  RecordHistory history_;
};

}  // namespace ptxprobe::trace
