// Records through mirrors and the decoder.
#include "runtime/collector/drain.h"

#include <gmock/gmock.h>

#include <random>

#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe::test {
namespace {

using Events = std::vector<SeenEvent>;

class DrainTest : public testing::Test {
 protected:
  static constexpr abi::MirrorLayout kLayout{.ring_count = 3, .mirror_bytes = 256};

  std::byte* region() { return reinterpret_cast<std::byte*>(memory_.data()); }
  collector::Drain make_drain() { return {region(), kLayout, tables_, sink_}; }

  /// Ships `words` to ring 1, sweeping whenever the mirror is full and at the end.
  void pass(collector::Drain& drain, std::span<const uint64_t> words) {
    while (!words.empty()) {
      words = gpu_.ship(1, words);
      ASSERT_TRUE(drain.sweep());
    }
  }

  Words memory_ = Words(kLayout.size() / 8);
  MirrorWriter gpu_{region(), kLayout};
  collector::TwinTables tables_;
  Events events_;
  std::mutex mutex_;
  KeepingSink sink_{events_, mutex_};
};

TEST_F(DrainTest, DecodesEachEncodingByRankAmongFiringLanes) {
  tables_.add(table_of_words(3));
  auto drain = make_drain();
  EXPECT_FALSE(drain.sweep());
  constexpr uint64_t kLaunch = (uint64_t{1} << 48) - 1;
  pass(drain, encode({.lanes = 0x80000012,
                      .launch = kLaunch,
                      .warp = 31,
                      .block = {0x7FFFFFFF, 65535, 9},
                      .stored = {strided(1000, -uint64_t{8}), raw({7, 5, 6}), uniform(42)}}));
  const std::array<uint32_t, 3> block = {0x7FFFFFFF, 65535, 9};
  EXPECT_EQ(events_, (Events{{1, {1000, 7, 42}, kLaunch, 31, block},
                             {4, {992, 5, 42}, kLaunch, 31, block},
                             {31, {984, 6, 42}, kLaunch, 31, block}}));
  EXPECT_EQ(gpu_.drained(1), 80U);
  EXPECT_EQ(drain.undecoded_bytes(), 0U);
}

TEST_F(DrainTest, EmittersAreNumberedAcrossTwinsThatComeLater) {
  tables_.add(table_of_words(1));
  auto drain = make_drain();
  pass(drain, encode({.stored = {uniform(1)}}));
  const auto numbers = tables_.add(table_of_words(0));
  EXPECT_EQ(numbers.twin, 1U);
  pass(drain, encode({.emitter = numbers.first_emitter, .lanes = 4}));
  EXPECT_EQ(events_, (Events{{0, {1}}, {2, {}}}));
}

TEST_F(DrainTest, BatchesOfOneWordKeepTheOrderAndHaveOneTableAndProbe) {
  struct CheckingSink : KeepingSink {
    using KeepingSink::KeepingSink;
    void take_batch(std::span<const collector::RecordRun> runs) override {
      for (const collector::RecordRun& run : runs) EXPECT_EQ(run.source, runs[0].source);
      KeepingSink::take_batch(runs);
    }
  } sink(events_, mutex_);
  abi::SiteTable two_probes = table_of_words(1);
  two_probes.emitters.push_back(table_of_words(1, 1).emitters[0]);
  tables_.add(two_probes);
  tables_.add(table_of_words(1));
  tables_.add(table_of_words(2));
  Words words;
  Events expected;
  std::vector<uint32_t> emitters(300, 0);
  emitters.insert(emitters.end(), {1, 0, 2, 2, 3, 2, 0});
  for (const uint32_t emitter : emitters) {
    const uint64_t n = words.size();
    RecordSpec record{emitter, 0b110,     n,
                      5,       {n, 2, 3}, {n % 4 == 0 ? strided(n, 7) : raw({n, n + 7})}};
    if (emitter == 3) record.stored.push_back(uniform(9));
    for (const uint32_t lane : {1, 2}) {
      expected.push_back({lane, {lane == 1 ? n : n + 7}, n, 5, {static_cast<uint32_t>(n), 2, 3}});
      if (emitter == 3) expected.back().words.push_back(9);
    }
    std::ranges::copy(encode(record), std::back_inserter(words));
  }
  EXPECT_THAT(collector::Decoder(tables_, sink).decode(words), testing::IsEmpty());
  EXPECT_EQ(events_, expected);
}

TEST_F(DrainTest, TheLargestRecordArrivesInPieces) {
  // With the header, 32 uniform words and 480 raw ones of 4 lanes come close to the size limit.
  tables_.add(table_of_words(abi::kMaxRecordWords));
  RecordSpec record{.lanes = 0xF};
  Events expected(4);
  for (uint64_t word = 0; word < abi::kMaxRecordWords; ++word) {
    const bool is_uniform = word < abi::kEncodedWords;
    Words values;
    for (uint32_t lane = 0; lane < 4; ++lane) {
      values.push_back(word * 100 + (is_uniform ? 0 : lane));
      expected[lane].lane = lane;
      expected[lane].words.push_back(values.back());
    }
    record.stored.push_back(is_uniform ? uniform(values[0]) : raw(values));
  }
  auto drain = make_drain();
  const Words words = encode(record);
  pass(drain, std::span(words).first(2));
  EXPECT_EQ(drain.undecoded_bytes(), 16U);
  pass(drain, std::span(words).subspan(2));
  EXPECT_EQ(events_, expected);
  EXPECT_EQ(drain.undecoded_bytes(), 0U);
}

TEST_F(DrainTest, PositionsWrapAtFourGibibytes) {
  tables_.add(table_of_words(2));
  gpu_.published(1) = gpu_.drained(1) = -16U;
  auto drain = make_drain();
  pass(drain, encode({.stored = {uniform(8), uniform(9)}}));
  EXPECT_EQ(events_, (Events{{0, {8, 9}}}));
  EXPECT_EQ(gpu_.drained(1), 32U);
}

TEST_F(DrainTest, ADamagedRecordIsCountedAndTheNextOneIsFound) {
  tables_.add(table_of_words(1));
  const Words good = encode({.stored = {uniform(77)}});
  const std::vector<std::pair<size_t, uint64_t>> flips = {
      {0, 5},                  // An unknown emitter.
      {0, uint64_t{1} << 32},  // No lane.
      {1, uint64_t{1} << 57},  // The wrong size.
      {1, uint64_t{3} << 54},  // No size.
      {1, uint64_t{1} << 53},  // Warp 32.
      {3, 2},                  // No such encoding.
      {3, 4},                  // An encoding for a word that is not there.
  };
  for (const auto& [word, flip] : flips) {
    events_.clear();
    auto drain = make_drain();
    Words bad = good;
    bad[word] ^= flip;
    pass(drain, bad);
    pass(drain, good);
    EXPECT_EQ(events_, (Events{{0, {77}}})) << word << ' ' << flip;
    EXPECT_EQ(drain.undecoded_bytes(), 48U) << word << ' ' << flip;
  }
}

TEST_F(DrainTest, AnImpossiblePositionIsDamageAndFreesTheMirror) {
  tables_.add(table_of_words(0));
  auto drain = make_drain();
  gpu_.published(1) = 4096;
  EXPECT_TRUE(drain.sweep());
  EXPECT_GT(drain.undecoded_bytes(), 0U);
  pass(drain, encode({}));
  EXPECT_EQ(events_.size(), 1U);
}

TEST_F(DrainTest, NoiseGivesNoEvents) {
  tables_.add(table_of_words(1));
  Words noise(20000);
  std::ranges::generate(noise, std::mt19937_64(1));
  auto drain = make_drain();
  pass(drain, noise);
  EXPECT_TRUE(events_.empty());
  EXPECT_EQ(drain.undecoded_bytes(), noise.size() * 8);
}

TEST_F(DrainTest, RefusesImpossibleShapes) {
  EXPECT_THROW(collector::Drain(region(), {0, 256}, tables_, sink_), std::invalid_argument);
  EXPECT_THROW(collector::Drain(region(), {1, 48}, tables_, sink_), std::invalid_argument);
  EXPECT_THROW(tables_.add(table_of_words(abi::kMaxRecordWords + 1)), std::invalid_argument);
}

TEST_F(DrainTest, ConcurrentWritersLoseNothingAndKeepTheirOrder) {
  constexpr uint64_t kRecords = 2000;
  tables_.add(table_of_words(1));
  auto drain = make_drain();
  {
    const std::jthread drainer([&](const std::stop_token& stop) { drain.run(stop); });
    std::vector<std::jthread> writers(kLayout.ring_count);
    for (uint32_t ring = 0; ring < kLayout.ring_count; ++ring) {
      writers[ring] = std::jthread([this, ring] {
        for (uint64_t i = 0; i < kRecords; ++i) {
          gpu_.ship_all(ring, encode({.lanes = 3, .warp = ring, .stored = {strided(2 * i, 1)}}));
        }
      });
    }
  }
  Words next(kLayout.ring_count);
  for (const SeenEvent& event : events_) ASSERT_EQ(event.words[0], next[event.warp]++);
  EXPECT_EQ(next, Words(kLayout.ring_count, 2 * kRecords));
  EXPECT_EQ(drain.undecoded_bytes(), 0U);
}

TEST_F(DrainTest, AStalledSinkLeavesTheMirrorsFull) {
  tables_.add(table_of_words(0));
  auto drain = make_drain();
  const Words record = encode({});
  size_t shipped = 1;
  {
    const std::jthread drainer([&](const std::stop_token& stop) { drain.run(stop); });
    const std::lock_guard stall(mutex_);
    gpu_.ship_all(0, record);
    while (shared(gpu_.drained(0)).load() == 0) std::this_thread::yield();
    while (shipped < 100 && gpu_.ship(0, record).empty()) ++shipped;
  }
  EXPECT_EQ(shipped, 1 + kLayout.mirror_bytes / 32);
  EXPECT_EQ(events_.size(), shipped);
}

}  // namespace
}  // namespace ptxprobe::test
