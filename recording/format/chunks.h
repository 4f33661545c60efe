// A trace as a series of checksummed chunks. docs/contributing/trace-format.md has the bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace ptxprobe::trace {

/// Changes only if a reader of the old one would misread a chunk. New types and fields keep it.
inline constexpr uint16_t kVersion = 2;
inline constexpr size_t kHeaderBytes = 40;
inline constexpr size_t kMaxPayloadBytes = size_t{128} << 20;

/// Whether this ptxprobe reads chunks of `version`.
constexpr bool is_readable(uint16_t version) { return version == kVersion; }

enum class ChunkType : uint16_t {
  Run = 1,
  Spec = 2,
  Sites = 3,
  Records = 4,
  Host = 5,
  Totals = 6,
  Rows = 7,
  Summary = 8,
  Stack = 9,
  Rules = 10,
};

struct Chunk {
  uint16_t version = kVersion;
  ChunkType type = ChunkType::Run;
  uint64_t run = 0;       ///< Random, and the same in all that one ptxprobe wrote.
  uint64_t sequence = 0;  ///< Counts the run's chunks from 0.
  std::string_view payload;
};

/// Whether a file that starts with these bytes is a trace.
bool starts_a_trace(std::string_view bytes);

uint64_t checksum(std::string_view bytes);

/// The header and the payload.
std::string chunk_bytes(const Chunk& chunk);

/// Thread-safe.
class ChunkWriter {
 public:
  /// `write` appends all of its bytes, or returns false.
  ChunkWriter(uint64_t run, std::function<bool(std::string_view)> write)
      : run_(run), write_(std::move(write)) {}

  /// Returns whether the chunk is in the trace. One that is too large is refused, and leaves a gap
  /// in the sequence.
  bool write(ChunkType type, std::string_view payload);
  /// The same with no copy: `bytes` is room for the header, and then the payload.
  bool write_in_place(ChunkType type, std::span<char> bytes);

  uint64_t bytes_written() const;

 private:
  const uint64_t run_;
  const std::function<bool(std::string_view)> write_;
  mutable std::mutex mutex_;
  uint64_t sequence_ = 0;
  uint64_t bytes_written_ = 0;
};

/// Fills the start of its buffer and returns how much that was: 0 only at the end.
using ByteSource = std::function<size_t(std::span<char>)>;

/// Bytes that belong to no intact chunk.
struct Damage {
  uint64_t bytes = 0;
  uint64_t places = 0;
  uint64_t first_offset = 0;
  bool was_given_up = false;  ///< The source was not read to its end.
};

/// Gives the intact chunks among any bytes. It holds one chunk at a time, and believes a size only
/// once the header's own checksum has passed.
class ChunkReader {
 public:
  /// More than `most_damage` bytes of damage in a row count as the end.
  explicit ChunkReader(ByteSource source, uint64_t most_damage = UINT64_MAX)
      : source_(std::move(source)), most_damage_(most_damage) {}

  /// Nothing at the end. The payload is valid until the next call.
  std::optional<Chunk> next();

  uint64_t offset() const { return offset_; }
  const Damage& damage() const { return damage_; }

 private:
  /// The next `bytes` bytes, or all that are left.
  std::string_view peek(size_t bytes);
  void skip_damage(size_t bytes);

  ByteSource source_;
  uint64_t most_damage_;
  std::string buffer_;
  size_t begin_ = 0;  ///< Of what has not been used.
  size_t end_ = 0;
  bool has_ended_ = false;
  uint64_t latest_damage_ = 0;  ///< The bytes since the last intact chunk.
  uint64_t offset_ = 0;
  Damage damage_;
};

}  // namespace ptxprobe::trace
