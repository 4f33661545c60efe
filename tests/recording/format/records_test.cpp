// The payload of a Records chunk, as docs/contributing/trace-format.md gives it.
#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "recording/format/record_packer.h"
#include "recording/format/record_unpacker.h"
#include "runtime/abi/layout.h"

namespace ptxprobe::trace {
namespace {

using namespace std::string_literals;
using Words = std::vector<uint64_t>;

/// Spec 1, pid 2 and device 3.
constexpr std::string_view kStart("\14\0\0\0\1\0\0\0\2\0\0\0\3\0\0\0", 16);

struct Plain {
  uint32_t emitter = 0;
  uint32_t lanes = UINT32_MAX;
  uint64_t launch = 0;
  std::array<uint32_t, 3> block = {};
  uint32_t warp = 0;
  std::vector<Words> words;  ///< Each with a value for each firing lane.
  std::string phase;

  bool operator==(const Plain&) const = default;
};

Words steps(uint64_t first, uint64_t step, size_t count = kLanes) {
  Words words(count);
  for (size_t i = 0; i < count; ++i) words[i] = first + i * step;
  return words;
}

/// Finds the regular words, as the GPU does. It also leaves words after the 32nd raw.
void add(RecordPacker& packer, const Plain& record) {
  std::vector<PackedWord> packed;
  for (const Words& word : record.words) {
    const uint64_t step = word.size() > 1 ? word[1] - word[0] : 0;
    const bool is_regular = packed.size() < 32 && word == steps(word[0], step, word.size());
    packed.push_back(is_regular ? PackedWord{word[0], step} : PackedWord{.raw = word.data()});
  }
  packer.add<PackedWord>(record.emitter, record.lanes, {record.launch, record.block, record.warp},
                         packed, record.phase);
}

std::string records_of(RecordPacker& packer) {
  const std::span<char> chunk = packer.take_chunk().subspan(kHeaderBytes);
  const std::string payload(chunk.begin(), chunk.end());
  EXPECT_TRUE(payload.starts_with(kStart));
  return payload.substr(kStart.size());
}

std::vector<Plain> unpacked(const std::string& bytes) {
  const std::string payload = std::string(kStart) + bytes;
  std::vector<Plain> all;
  for (RecordUnpacker records({.payload = payload}); records.next();) {
    const auto& [launch, block, warp] = records.place();
    all.push_back({records.emitter(),
                   records.lanes(),
                   launch,
                   block,
                   warp,
                   {},
                   std::string(records.phase())});
    const size_t count = std::popcount(records.lanes());
    for (const PackedWord& word : records.words()) {
      all.back().words.push_back(word.raw != nullptr ? Words(word.raw, word.raw + count)
                                                     : steps(word.first, word.step, count));
    }
  }
  return all;
}

void expect_bytes(const std::vector<Plain>& records, const std::string& bytes) {
  RecordPacker packer(1, 2, 3);
  for (const Plain& record : records) add(packer, record);
  EXPECT_EQ(records_of(packer), bytes);
  EXPECT_EQ(unpacked(bytes), records);
}

TEST(Records, ARegularOneInALoopHasOneByte) {
  std::vector<Plain> records;
  for (const uint64_t first : {0x1000, 0x1080, 0x1100, 0x1180}) {
    records.push_back({5, UINT32_MAX, 6, {7, 8, 9}, 10, {steps(first, 4)}});
  }
  expect_bytes(records,
               "\x56\5\1\xEA\16\10\11\14\x80\x40\10"  // All is new.
               "\x12\5\1\x80\2"                       // So are what follows 5, and the move.
               "\1\1");
}

TEST(Records, EachMoveAndPartOfAPlaceHasItsBytes) {
  expect_bytes({{0, 1, 0, {2, 0, 0}, 0, {{3}, {9}}, "ab"},
                {0, 1, 0, {1, 0, 0}, 31, {{6}, {9}}, "ab"},
                {0, 1, 1, {1, 0, 0}, 31, {{5}, {8}}}},
               "\xF2\0\2\1\0\0\0\x20\4\2ab\6\2\22"
               "\x40\x3F\1\3"
               "\xC2\x9F\2\0\1\1"s);
}

TEST(Records, IrregularWordsKeepTheBitsThatVaryOrAreShifted) {
  // The words differ from the first by 0b101 and 0b010, two bits up.
  expect_bytes({{.lanes = 0b1011, .words = {{0x20, 0x34, 0x28}}},
                {.lanes = 0b1011, .words = {{0x21, 0x35, 0x29}}}},
               "\x3E\0\1\13\0\0\0\x40\2\3\25"
               "\12\2"s);
}

TEST(Records, OfARunComeBackOneByOne) {
  const Words scattered = {7, 2, 9};
  RecordPacker packer(1, 2, 3);
  std::vector<Plain> sent;
  for (const uint32_t pass : {0, 1, 1, 4}) {
    const uint32_t first = pass == 4 ? 255 : 5;
    const std::vector<PackedWord> words = {{100 * pass, 4}, {.raw = scattered.data()}, {pass, 0}};
    packer.add_run<PackedWord>(first, 0b1011, {.warp = pass}, words);
    for (const Words& own : {steps(100 * pass, 4, 3), scattered, steps(pass, 0, 3)})
      sent.push_back({static_cast<uint32_t>(first + sent.size() % 3), 0b1011, 0, {}, pass, {own}});
  }
  EXPECT_EQ(unpacked(records_of(packer)), sent);
}

TEST(Records, ImpossibleOnesAreRefused) {
  for (const std::string& bytes :
       {"\x10\0\x81\4"s,                                       // 513 words.
        "\x10\x80\x80\x80\x80\x10\0"s,                         // Emitter 2^32.
        "\x20\0\0\0\0"s,                                       // No lane.
        "\x40\x20\1"s,                                         // Block -1.
        "\x40\x40\x80\x80\4\0"s,                               // A block's y of 2^16.
        "\x80\5ab"s,                                           // A phase that is cut short.
        "\x10\0\2\x10"s,                                       // No such form.
        "\x1C\0\1\x3F\2"s + std::string(8, '\0'),              // Bits beyond the 64th.
        "\x1C\0\1\0\1\0\0\0"s,                                 // Too few bits.
        "\x12\0\1\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\2"s}) {  // A move of 65 bits.
    EXPECT_THROW(unpacked(bytes), FormatError) << testing::PrintToString(bytes);
  }
}

/// Changes some parts of `record`, and leaves the others for the packer to predict.
void vary(Plain& record, std::mt19937_64& random) {
  const auto sometimes = [&] { return random() % 4 == 0; };
  const auto number = [&] { return random() >> random() % 64; };
  if (sometimes()) record.emitter = sometimes() ? number() : random() % 4 * 128;
  if (sometimes()) record.launch = number();
  if (sometimes()) record.block[0] = number();
  if (sometimes()) record.block[1 + random() % 2] = static_cast<uint16_t>(number());
  if (sometimes()) record.warp = random() % 32;
  if (sometimes()) record.phase = std::string(random() % 3 * 100, 'p');
  if (sometimes()) record.lanes = sometimes() ? UINT32_MAX : number() | 1U << random() % 32;
  if (sometimes()) record.words.resize(random() % 50 == 0 ? abi::kMaxRecordWords : random() % 4);
  const uint64_t common_move = sometimes() ? 0 : number();
  for (Words& word : record.words) {
    word.resize(std::popcount(record.lanes));
    if (sometimes()) {
      word = steps(number(), sometimes() ? 0 : 0 - number(), word.size());
    } else if (sometimes()) {
      const uint64_t varied = UINT64_MAX >> random() % 64 << (sometimes() ? random() % 64 : 0);
      const uint64_t base = random();
      for (uint64_t& value : word) value = base ^ (random() & varied);
    } else {
      const uint64_t move = sometimes() ? 4 : common_move;
      for (uint64_t& value : word) value += move;
    }
  }
}

TEST(Records, ComeBackAsTheyWentAndEachChunkStandsAlone) {
  std::mt19937_64 random(1);
  RecordPacker packer(1, 2, 3);
  Plain record;
  for (int chunk = 0; chunk < 20; ++chunk) {
    std::vector<Plain> sent;
    while (!packer.is_full()) {
      vary(record, random);
      add(packer, sent.emplace_back(record));
    }
    ASSERT_TRUE(unpacked(records_of(packer)) == sent) << chunk;
  }
}

}  // namespace
}  // namespace ptxprobe::trace
