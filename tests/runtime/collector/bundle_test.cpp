// Bundles of records through the decoder.
#include <gmock/gmock.h>

#include "runtime/collector/decoder.h"
#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe::test {
namespace {

constexpr uint64_t kHigh = uint64_t{1} << 32;

class Bundles : public testing::Test {
 protected:
  /// An event's emitter, its lane, and its words.
  using Seen = std::vector<Words>;

  /// One emitter for each count of words.
  void add_twin(std::initializer_list<size_t> words, uint32_t last_probe = 0) {
    abi::SiteTable table{.kernel = "k"};
    for (const size_t count : words) table.emitters.push_back(table_of_words(count).emitters[0]);
    table.emitters.back().site.probe = last_probe;
    tables_.add(table);
  }

  Seen decode(const Words& words) {
    EXPECT_THAT(decoder_.decode(words), testing::IsEmpty());
    return std::exchange(sink_.seen, {});
  }

  struct Sink : collector::RecordSink {
    void take(const collector::Record& record) override {
      EXPECT_NE(record.lanes, 0U);
      place = {record.launch, record.warp, record.block[0], record.block[1], record.block[2]};
      for (uint32_t lanes = record.lanes, rank = 0; lanes != 0; lanes &= lanes - 1, ++rank) {
        Words& event = seen.emplace_back(
            Words{record.source->number, static_cast<uint64_t>(std::countr_zero(lanes))});
        for (size_t i = 0; i < record.source->word_count; ++i)
          event.push_back(record.columns[i].at(rank));
      }
    }
    Seen seen;
    Words place;
  } sink_;
  collector::TwinTables tables_;
  collector::Decoder decoder_{tables_, sink_};
};

TEST_F(Bundles, ShareAHeaderAmongEmittersThatFollowOneAnother) {
  add_twin({1, 1, 1});
  const RecordSpec head{
      .emitter = 1, .lanes = 0x80000002, .launch = 7, .warp = 31, .block = {4, 5, 6}};
  EXPECT_EQ(decode(encode(head, {{{100, 2, 8, head.lanes}}, {{50, 0, -4U, head.lanes}}})),
            (Seen{{1, 1, 2 * kHigh + 100}, {1, 31, 2 * kHigh + 108}, {2, 1, 50}, {2, 31, 46}}));
  EXPECT_EQ(sink_.place, (Words{7, 31, 4, 5, 6}));
}

TEST_F(Bundles, TheLowHalfWrapsWithoutACarry) {
  add_twin({1, 1});
  EXPECT_EQ(
      decode(encode({.lanes = 3}, {{{UINT32_MAX, 1, 2, 3}}, {{1, 1, -2U, 3}}})),
      (Seen{{0, 0, 2 * kHigh - 1}, {0, 1, kHigh + 1}, {1, 0, kHigh + 1}, {1, 1, 2 * kHigh - 1}}));
}

TEST_F(Bundles, APlaneReplacesOneHalf) {
  add_twin({1, 1, 1});
  EXPECT_EQ(decode(encode({.lanes = 3}, {{{0, 1, 0, 3}, {9, 4}},
                                         {{5, 0, 1, 3}, {}, {3, 2}},
                                         {{0, 0, 0, 3}, {1, 2}, {4, 5}}})),
            (Seen{{0, 0, kHigh + 9},
                  {0, 1, kHigh + 4},
                  {1, 0, 3 * kHigh + 5},
                  {1, 1, 2 * kHigh + 6},
                  {2, 0, 4 * kHigh + 1},
                  {2, 1, 5 * kHigh + 2}}));
}

TEST_F(Bundles, RanksCountAmongAllLanesThatFired) {
  add_twin({1, 1, 1, 1, 1});
  const std::vector<uint32_t> plane = {9, 3, 7, 1};
  EXPECT_EQ(decode(encode({.lanes = 0b11101}, {{{10, 0, 10, 0b01100}},
                                               {{10, 0, 10, 0}},
                                               {{10, 0, 10, 0b10001}},
                                               {{0, 0, 0, 0b11000}, plane},
                                               {{0, 0, 0, 0b10100}, plane}})),
            (Seen{{0, 2, 20},
                  {0, 3, 30},
                  {2, 0, 10},
                  {2, 4, 40},
                  {3, 3, 7},
                  {3, 4, 1},
                  {4, 2, 3},
                  {4, 4, 1}}));
}

TEST_F(Bundles, AShiftCarriesAndNeedsNoEventAtItsBase) {
  add_twin({1, 1, 1, 1});
  EXPECT_EQ(
      decode(encode({.lanes = 3}, {{{8, 1, 4, 0}},
                                   {{0, 0, 0, 1}, {UINT32_MAX, 6}},
                                   {.fields = {-12U, 0, 0, 3}, .is_shifted = true},
                                   {.fields = {2, 0, 1, 3}, .is_shifted = true}})),
      (Seen{{1, 0, kHigh - 1}, {2, 0, kHigh - 4}, {2, 1, kHigh}, {3, 0, kHigh + 1}, {3, 1, 8}}));
}

TEST_F(Bundles, RecordsOfAnyLengthStayInOrder) {
  add_twin({1, 2, 0, 1});
  Words words = encode({.lanes = 1}, {{{5, 0, 0, 1}}});
  std::ranges::copy(
      encode({.emitter = 1, .lanes = 3},
             {{{1, 0, 1, 2}}, {{0, 0, 0, 2}, {8, 9}}, {{0, 0, 0, 1}}, {{3, 0, 1, 3}}}),
      std::back_inserter(words));
  EXPECT_EQ(decode(words), (Seen{{0, 0, 5}, {1, 1, 2, 9}, {2, 0}, {3, 0, 3}, {3, 1, 4}}));
}

// The decoder keeps only so many records, and their lanes' words, before it passes them on.
TEST_F(Bundles, ManyKeepTheirOwnWords) {
  add_twin({1, 1, 1});
  Words words;
  Seen expected;
  for (uint32_t n = 0; n < 300; ++n) {
    const BundledWord word{{0, 0, 0, 5}, {n, 0, n + 1}};
    std::ranges::copy(encode({.lanes = 7}, {word, word, word}), std::back_inserter(words));
    for (const uint64_t emitter : {0, 1, 2})
      expected.insert(expected.end(), {{emitter, 0, n}, {emitter, 2, n + 1}});
  }
  EXPECT_EQ(decode(words), expected);
}

TEST_F(Bundles, OneThatContradictsItsEmittersOrItsSizeIsSkipped) {
  add_twin({2, 1, 1}, 1);
  const BundledWord word{{1000, 1000, 0, 1}};
  Words longer = encode({.emitter = 1}, {word});
  longer[1] += uint64_t{1} << 54;
  Words stray_plane = encode({.emitter = 1}, {{word.fields, {1000}}});
  stray_plane[3] ^= 0b101;
  for (Words words : {encode({}, {word}),                    // Half a record.
                      encode({.emitter = 1}, {word, word}),  // Two probes.
                      encode({.emitter = 2}, {word, word}),  // Past the twin's last.
                      encode({.emitter = 1}, {}), longer, stray_plane}) {
    const uint64_t damaged = decoder_.damaged_bytes() + 8 * words.size();
    std::ranges::copy(encode({.emitter = 2}, {{{7, 0, 0, 1}}}), std::back_inserter(words));
    EXPECT_EQ(decode(words), (Seen{{2, 0, 7}}));
    EXPECT_EQ(decoder_.damaged_bytes(), damaged);
  }
}

// A program can overwrite its rings. The sanitizers watch this test.
TEST_F(Bundles, NoFlippedBitTakesTheDecoderAstray) {
  add_twin({1, 1, 1, 2});
  const Words whole = encode({.lanes = 0xF0F}, {{{0, 0, 4, 0x101}, {1, 2, 3, 4, 5, 6, 7, 9}},
                                                {.fields = {8, 0, 0, 0xF0F}, .is_shifted = true},
                                                {{5, 6, 7, 0xF00}}});
  const Words next = encode({.emitter = 1}, {{{7, 0, 0, 1}}});
  for (size_t bit = 0; bit < 64 * whole.size(); ++bit) {
    Words words = whole;
    words[bit / 64] ^= uint64_t{1} << bit % 64;
    words.insert(words.end(), next.begin(), next.end());
    decoder_.decode(words);
    ASSERT_THAT(sink_.seen, testing::Not(testing::IsEmpty())) << bit;
    EXPECT_EQ(std::exchange(sink_.seen, {}).back(), (Words{1, 0, 7})) << bit;
  }
}

}  // namespace
}  // namespace ptxprobe::test
