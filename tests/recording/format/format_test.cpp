// The bytes of a trace, as docs/contributing/trace-format.md gives them.
#include <gtest/gtest.h>

#include <array>

#include "recording/format/little_endian.h"
#include "recording/format/payloads.h"

namespace ptxprobe::trace {
namespace {

using namespace std::string_literals;

/// Gives at most `most` bytes at a time, and notes the largest buffer that it was offered.
ByteSource source_of(std::string_view bytes, size_t most, size_t* largest = nullptr) {
  return [=](std::span<char> buffer) mutable {
    if (largest != nullptr) *largest = std::max(*largest, buffer.size());
    const size_t size = bytes.copy(buffer.data(), std::min(most, buffer.size()));
    bytes.remove_prefix(size);
    return size;
  };
}

TEST(Chunks, HaveTheDocumentedHeader) {
  const std::string bytes = chunk_bytes({1, ChunkType::Host, 0x0807060504030201, 9, ""});
  ASSERT_EQ(bytes.size(), 40U);
  // The last eight are xxHash's published XXH3 of nothing, 0x2D06800538D394C2.
  EXPECT_EQ(bytes.substr(0, 36),
            "\x89PPT\1\0\5\0\0\0\0\0\1\2\3\4\5\6\7\10\11\0\0\0\0\0\0\0"
            "\xC2\x94\xD3\x38\x05\x80\x06\x2D"s);
}

TEST(Chunks, AreFoundAmongRubbishHoweverTheyArrive) {
  const std::string large(300'000, '\x89');
  const std::string first = chunk_bytes({.sequence = 0, .payload = large});
  const std::string second = chunk_bytes({.sequence = 1, .payload = "two"});
  const std::string bytes = "\x89PP" + first + first.substr(0, 1000) + second + "\x89";
  for (const size_t most : {size_t{1}, size_t{4097}, bytes.size()}) {
    ChunkReader reader(source_of(bytes, most));
    EXPECT_EQ(reader.next().value().payload, large);
    EXPECT_EQ(reader.next().value().payload, "two");
    EXPECT_FALSE(reader.next());
    EXPECT_EQ(reader.damage().bytes, 3U + 1000 + 1);
    EXPECT_EQ(reader.damage().places, 3U);
    EXPECT_EQ(reader.offset(), bytes.size());
  }
}

TEST(Chunks, ADamagedSizeTakesNoMemory) {
  const std::string chunk = chunk_bytes({.payload = std::string(1000, 'x')});
  std::string rest;
  for (int i = 0; i < 2000; ++i) rest += chunk;
  for (int bit = 0; bit < 32; ++bit) {
    std::string bytes = chunk + rest;
    bytes[8 + bit / 8] ^= static_cast<char>(1 << bit % 8);
    size_t largest = 0;
    ChunkReader reader(source_of(bytes, SIZE_MAX, &largest));
    int found = 0;
    while (reader.next()) ++found;
    EXPECT_EQ(found, 2000);
    EXPECT_LE(largest, 64U << 10);
  }
}

TEST(Chunks, AreSoughtOnlyThroughSoMuchRubbishInARow) {
  const std::string piece = std::string(1000, '\x89') + chunk_bytes({});
  const std::string bytes = piece + piece + '\x89' + piece;
  ChunkReader reader(source_of(bytes, SIZE_MAX), 1000);
  EXPECT_TRUE(reader.next());
  EXPECT_TRUE(reader.next());
  EXPECT_FALSE(reader.damage().was_given_up);
  EXPECT_FALSE(reader.next());
  EXPECT_TRUE(reader.damage().was_given_up);
}

TEST(Differences, AreVarintsOfEveryLength) {
  const auto bytes_of = [](auto store, uint64_t value) {
    std::array<char, 16> room{};
    return std::string(room.data(), store(room.data(), value));
  };
  EXPECT_EQ(bytes_of(store_difference, 0), "\0"s);
  EXPECT_EQ(bytes_of(store_difference, -uint64_t{65}), "\x81\1");
  for (uint64_t bit = 1; bit < uint64_t{1} << 63; bit *= 2) {
    for (const uint64_t value : {bit - 1, bit, bit | (0x1234567 & (bit - 1))}) {
      EXPECT_EQ(bytes_of(store_difference, value), bytes_of(store_varint, 2 * value));
      EXPECT_EQ(bytes_of(store_difference, ~value), bytes_of(store_varint, 2 * value + 1));
    }
  }
}

TEST(Fields, AreLittleEndianAndMayBeMissingOrExtra) {
  const std::string bytes = encode(trace::Run{"w", "", 0x0102, {"ab"}});
  EXPECT_EQ(bytes, "\1\0\0\0w\0\0\0\0\2\1\0\0\0\0\0\0\1\0\0\0\2\0\0\0ab"s);
  EXPECT_EQ(decode<trace::Run>(bytes + "later").command.at(0), "ab");
  EXPECT_EQ(decode<trace::Run>(bytes.substr(0, 5)).writer, "w");
  EXPECT_THROW(decode<trace::Run>(bytes.substr(0, 6)), FormatError);
  EXPECT_THROW(decode<trace::Run>(bytes.substr(0, 17) + "\xFF\xFF\xFF\xFF"), FormatError);
}

}  // namespace
}  // namespace ptxprobe::trace
