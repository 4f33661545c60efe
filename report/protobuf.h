// Writes the fields of a protocol buffer.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <string>
#include <string_view>

#include "recording/format/little_endian.h"

namespace ptxprobe::report {

/// Appends to a message. `Field` is an enum of its fields' numbers.
template <class Field>
class Protobuf {
 public:
  explicit Protobuf(std::string& bytes) : bytes_(bytes) {}

  /// For a bool, an enum, and the types int32 to uint64.
  Protobuf& number(Field field, std::integral auto value) {
    append_varint(bytes_, key(field, kVarint));
    append_varint(bytes_, static_cast<uint64_t>(value));
    return *this;
  }

  /// For a fixed64 or a double.
  Protobuf& fixed(Field field, auto value) {
    append_varint(bytes_, key(field, kEightBytes));
    const auto bits = std::bit_cast<std::array<char, 8>>(value);
    bytes_.append(bits.data(), bits.size());
    return *this;
  }

  /// For a string or a message.
  Protobuf& bytes(Field field, std::string_view value) {
    append_varint(bytes_, key(field, kCounted));
    append_varint(bytes_, value.size());
    bytes_ += value;
    return *this;
  }

  Protobuf& packed(Field field, const auto& numbers) {
    std::string all;
    for (const uint64_t value : numbers) append_varint(all, value);
    return bytes(field, all);
  }

 private:
  static constexpr uint64_t kVarint = 0;
  static constexpr uint64_t kEightBytes = 1;
  static constexpr uint64_t kCounted = 2;

  static uint64_t key(Field field, uint64_t type) {
    return static_cast<uint64_t>(field) << 3 | type;
  }
  static void append_varint(std::string& out, uint64_t value) {
    std::array<char, 10> room{};
    out.append(room.data(), trace::store_varint(room.data(), value));
  }

  std::string& bytes_;
};

}  // namespace ptxprobe::report
