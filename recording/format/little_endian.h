// Integers as a trace has them, at any alignment.
#pragma once

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <string_view>

namespace ptxprobe::trace {

static_assert(std::endian::native == std::endian::little, "store() and take() must swap bytes");

/// A chunk passed its checksum, and yet makes no sense.
class FormatError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw FormatError(otherwise);
}

/// Returns the end.
template <std::integral T>
char* store(char* out, T value) {
  std::memcpy(out, &value, sizeof value);
  return out + sizeof value;
}

/// Removes and returns the first `size` bytes. Throws FormatError if there are fewer.
inline std::string_view take_bytes(std::string_view& in, size_t size) {
  require(size <= in.size(), "a field is cut short");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

template <std::integral T>
T take(std::string_view& in) {
  T value;
  const std::string_view bytes = take_bytes(in, sizeof value);
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

/// Seven bits in each byte, the lowest first. The top bit says that more follow.
inline char* store_varint(char* out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out = store<uint8_t>(out, value | 0x80);
  return store<uint8_t>(out, value);
}

inline uint64_t take_varint(std::string_view& in) {
  uint64_t value = 0;
  for (uint32_t shift = 0;; shift += 7) {
    const uint64_t byte = take<uint8_t>(in);
    require(shift < 63 || byte <= 1, "a number has more than 64 bits");
    value |= (byte & 0x7F) << shift;
    if (byte < 0x80) return value;
  }
}

/// A difference modulo 2^64, as a varint in the order 0, -1, 1, -2. It may write up to three bytes
/// past its end, so that no branch depends on its length, which a processor predicts badly.
inline char* store_difference(char* out, uint64_t difference) {
  const uint64_t value = difference << 1 ^ (0 - (difference >> 63));
  if (value >> 28 != 0) [[unlikely]]
    return store_varint(out, value);
  uint32_t bytes = value + (value & 0xFFFC000) * 3;  // 14 bits in each half,
  bytes += bytes & 0x3F803F80;                       // and then 7 in each byte.
  const uint32_t last = (std::bit_width(bytes | 1) - 1) / 8;
  store<uint32_t>(out, bytes | 0x808080U >> (24 - 8 * last));
  return out + last + 1;
}

inline uint64_t take_difference(std::string_view& in) {
  const uint64_t value = take_varint(in);
  return value >> 1 ^ (0 - (value & 1));
}

}  // namespace ptxprobe::trace
