#include "recording/format/chunks.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <utility>

#include "recording/format/little_endian.h"

namespace ptxprobe::trace {
namespace {

constexpr std::string_view kMagic = "\x89PPT";
constexpr size_t kCheckedHeaderBytes = kHeaderBytes - sizeof(uint32_t);
constexpr size_t kReadBytes = size_t{64} << 10;

struct Header {
  Chunk chunk;
  uint32_t size = 0;
  uint64_t checksum = 0;
};

void store_header(char* const start, const Chunk& chunk, uint64_t payload_checksum) {
  char* out = std::ranges::copy(kMagic, start).out;
  out = store(out, chunk.version);
  out = store(out, static_cast<uint16_t>(chunk.type));
  out = store(out, static_cast<uint32_t>(chunk.payload.size()));
  out = store(out, chunk.run);
  out = store(out, chunk.sequence);
  out = store(out, payload_checksum);
  store(out, static_cast<uint32_t>(checksum({start, kCheckedHeaderBytes})));
}

std::optional<Header> load_header(std::string_view bytes) {
  if (bytes.size() < kHeaderBytes || !bytes.starts_with(kMagic)) return {};
  const auto expected = static_cast<uint32_t>(checksum(bytes.substr(0, kCheckedHeaderBytes)));
  bytes.remove_prefix(kMagic.size());
  Header header;
  header.chunk.version = take<uint16_t>(bytes);
  header.chunk.type = static_cast<ChunkType>(take<uint16_t>(bytes));
  header.size = take<uint32_t>(bytes);
  header.chunk.run = take<uint64_t>(bytes);
  header.chunk.sequence = take<uint64_t>(bytes);
  header.checksum = take<uint64_t>(bytes);
  if (take<uint32_t>(bytes) != expected || header.size > kMaxPayloadBytes) return {};
  return header;
}

}  // namespace

bool starts_a_trace(std::string_view bytes) { return bytes.starts_with(kMagic); }

uint64_t checksum(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string chunk_bytes(const Chunk& chunk) {
  std::string bytes(kHeaderBytes, '\0');
  store_header(bytes.data(), chunk, checksum(chunk.payload));
  return bytes.append(chunk.payload);
}

bool ChunkWriter::write(ChunkType type, std::string_view payload) {
  std::string bytes(kHeaderBytes, '\0');
  return write_in_place(type, bytes.append(payload));
}

bool ChunkWriter::write_in_place(ChunkType type, std::span<char> bytes) {
  const std::string_view all(bytes.data(), bytes.size());
  const std::string_view payload = all.substr(kHeaderBytes);
  const uint64_t payload_checksum = checksum(payload);
  const std::lock_guard lock(mutex_);
  store_header(bytes.data(), {kVersion, type, run_, sequence_++, payload}, payload_checksum);
  if (payload.size() > kMaxPayloadBytes || !write_(all)) return false;
  bytes_written_ += all.size();
  return true;
}

uint64_t ChunkWriter::bytes_written() const {
  const std::lock_guard lock(mutex_);
  return bytes_written_;
}

std::optional<Chunk> ChunkReader::next() {
  while (!peek(kHeaderBytes).empty()) {
    damage_.was_given_up = latest_damage_ > most_damage_;
    if (damage_.was_given_up) break;
    std::optional<Header> header = load_header(peek(kHeaderBytes));
    if (!header) {
      const std::string_view held(buffer_.data() + begin_, end_ - begin_);
      skip_damage(std::min(held.find(kMagic.front(), 1), held.size()));
      continue;
    }
    const std::string_view payload = peek(kHeaderBytes + header->size).substr(kHeaderBytes);
    if (payload.size() != header->size || checksum(payload) != header->checksum) {
      skip_damage(kHeaderBytes);  // Bytes may have gone, so the next chunk can be anywhere.
      continue;
    }
    begin_ += kHeaderBytes + payload.size();
    offset_ += kHeaderBytes + payload.size();
    latest_damage_ = 0;
    header->chunk.payload = payload;
    return header->chunk;
  }
  return {};
}

std::string_view ChunkReader::peek(size_t bytes) {
  while (end_ - begin_ < bytes && !has_ended_) {
    if (begin_ != 0) {
      std::copy(buffer_.data() + begin_, buffer_.data() + end_, buffer_.data());
      end_ -= std::exchange(begin_, 0);
    }
    // It grows with what has come, not with what a header says will.
    if (end_ == buffer_.size()) buffer_.resize(std::max(kReadBytes, std::min(2 * end_, bytes)));
    const size_t got = source_({buffer_.data() + end_, buffer_.size() - end_});
    has_ended_ = got == 0;
    end_ += got;
  }
  return {buffer_.data() + begin_, std::min(bytes, end_ - begin_)};
}

void ChunkReader::skip_damage(size_t bytes) {
  if (damage_.places == 0) damage_.first_offset = offset_;
  if (latest_damage_ == 0) ++damage_.places;
  latest_damage_ += bytes;
  damage_.bytes += bytes;
  begin_ += bytes;
  offset_ += bytes;
}

}  // namespace ptxprobe::trace
