// The collector's half of the ring protocol against threads that play the GPU, under
// ThreadSanitizer. The producers follow runtime/abi/layout.h and share no code with the device's.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <thread>

#include "runtime/collector/drain.h"
#include "runtime/collector/shared_words.h"
#include "tests/oracle/dice.h"

namespace ptxprobe::oracle {
namespace {

using abi::Encoding;
using Words = std::vector<uint64_t>;

constexpr uint32_t kRings = 3;
constexpr uint32_t kRecordsPerRing = 1500;

/// One ring's records: as bytes to ship, and as the emitter, lanes and values that they stand for.
struct Stream {
  Words encoded;
  Words meaning;
};

void add_record(Stream& stream, Dice& dice, uint32_t ring, uint32_t emitter, uint32_t word_count) {
  const uint32_t lanes = dice.one_in(2) ? UINT32_MAX : dice.below(UINT32_MAX) + 1;
  abi::RecordHeader header = {.emitter = emitter, .lanes = lanes, .block_x = ring};
  stream.meaning.insert(stream.meaning.end(), {emitter, lanes});
  Words payload;
  for (uint32_t word = 0; word < word_count; ++word) {
    const auto encoding = dice.pick({Encoding::Uniform, Encoding::Strided, Encoding::Raw});
    const uint64_t first = dice.below(UINT32_MAX);
    const uint64_t step = encoding == Encoding::Strided ? dice.below(64) - uint64_t{32} : 0;
    header.encodings |= static_cast<uint64_t>(encoding) << (2 * word);
    if (encoding != Encoding::Raw) payload.push_back(first);
    if (encoding == Encoding::Strided) payload.push_back(step);
    for (int rank = 0; rank < std::popcount(lanes); ++rank) {
      stream.meaning.push_back(encoding == Encoding::Raw ? dice.below(UINT32_MAX)
                                                         : first + step * rank);
      if (encoding == Encoding::Raw) payload.push_back(stream.meaning.back());
    }
  }
  payload.resize((payload.size() + 1) / 2 * 2);
  header.origin = (sizeof header + payload.size() * 8) / abi::kRecordAlignment
                  << abi::kOriginSizeShift;
  const auto header_words = std::bit_cast<std::array<uint64_t, 4>>(header);
  stream.encoded.insert(stream.encoded.end(), header_words.begin(), header_words.end());
  stream.encoded.insert(stream.encoded.end(), payload.begin(), payload.end());
}

class Recorder : public collector::RecordSink {
 public:
  explicit Recorder(bool is_slow) : is_slow_(is_slow) {}

  void take(const collector::Record& record) override {
    Words& meaning = meanings.at(record.block[0]);
    meaning.insert(meaning.end(), {record.source->number, record.lanes});
    for (uint32_t word = 0; word < record.source->word_count; ++word) {
      for (int rank = 0; rank < std::popcount(record.lanes); ++rank)
        meaning.push_back(record.columns[word].at(rank));
    }
    if (is_slow_ && ++taken_ % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }

  std::array<Words, kRings> meanings;

 private:
  bool is_slow_;
  uint32_t taken_ = 0;
};

/// The host's half of a channel, whose positions all begin at `start`.
class Mirrors {
 public:
  Mirrors(uint32_t mirror_bytes, uint32_t start)
      : layout{kRings, mirror_bytes}, memory_(layout.size() / 4) {
    for (uint32_t ring = 0; ring < kRings; ++ring) published(ring) = drained(ring) = start;
  }

  std::byte* data() { return reinterpret_cast<std::byte*>(memory_.data()); }

  /// Ships `words` in pieces of random sizes, waiting for room.
  void ship(uint32_t ring, const Words& words, Dice& dice) {
    std::byte* mirror = data() + layout.mirrors() + ring * layout.mirror_bytes;
    uint32_t position = published(ring).load(std::memory_order_relaxed);
    for (size_t next = 0; next < words.size();) {
      const uint32_t room =
          layout.mirror_bytes - (position - drained(ring).load(std::memory_order_acquire));
      if (room == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
        continue;
      }
      for (uint32_t units = 1 + dice.below(room / 16); units != 0 && next < words.size(); --units) {
        std::memcpy(mirror + position % layout.mirror_bytes, &words[next], 16);
        position += 16;
        next += 2;
      }
      published(ring).store(position, std::memory_order_release);
    }
  }

  const abi::MirrorLayout layout;

 private:
  std::atomic_ref<uint32_t> published(uint32_t ring) {
    return std::atomic_ref(memory_[layout.published() / 4 + ring]);
  }
  std::atomic_ref<uint32_t> drained(uint32_t ring) {
    return std::atomic_ref(memory_[layout.drained() / 4 + ring]);
  }

  std::vector<uint32_t> memory_;
};

/// Plays one warp slot. Like a program, it brings new twins while records flow.
void produce(Mirrors& mirrors, collector::TwinTables& tables, uint32_t ring, Words& meaning) {
  Dice dice(ring);
  for (const uint32_t word_count : {0, 1, 3, 2, 5}) {
    abi::SiteTable table;
    table.emitters.push_back(
        {.captures = {{.words = std::vector(word_count, abi::WordType::Unsigned)}}});
    const uint32_t emitter = tables.add(std::move(table)).first_emitter;
    Stream stream;
    for (uint32_t i = 0; i < kRecordsPerRing / 5; ++i)
      add_record(stream, dice, ring, emitter, word_count);
    mirrors.ship(ring, stream.encoded, dice);
    meaning.insert(meaning.end(), stream.meaning.begin(), stream.meaning.end());
  }
}

void expect_every_record_in_order(uint32_t mirror_bytes, uint32_t start, bool has_slow_sink) {
  Mirrors mirrors(mirror_bytes, start);
  collector::TwinTables tables;
  Recorder recorder(has_slow_sink);
  collector::Drain drain(mirrors.data(), mirrors.layout, tables, recorder);
  std::array<Words, kRings> sent;
  {
    const std::jthread draining([&](const std::stop_token& stop) { drain.run(stop); });
    std::array<std::jthread, kRings> producers;
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      producers[ring] = std::jthread([&, ring] { produce(mirrors, tables, ring, sent[ring]); });
    }
  }
  for (uint32_t ring = 0; ring < kRings; ++ring)
    EXPECT_TRUE(recorder.meanings[ring] == sent[ring]) << "ring " << ring;
  EXPECT_EQ(drain.undecoded_bytes(), 0);
}

class DrainRaces : public testing::Test {
 protected:
  void SetUp() override {
#ifndef PTXPROBE_HAS_TSAN
    GTEST_SKIP() << "ThreadSanitizer doesn't work with this compiler and kernel";
#endif
  }
};

TEST_F(DrainRaces, RecordsLargerThanTheMirror) { expect_every_record_in_order(256, 0, false); }

TEST_F(DrainRaces, PositionsThatWrapAt32Bits) { expect_every_record_in_order(1024, -4096U, false); }

TEST_F(DrainRaces, ASlowSink) { expect_every_record_in_order(8192, 0, true); }

TEST_F(DrainRaces, TheHeartbeatLeavesAWordAloneOnceItIsGone) {
  collector::SharedWords words;
  const std::jthread heartbeat = collector::start_heartbeat(words);
  std::array<uint32_t, 4> beats = {};
  for (uint32_t& beat : beats) {
    {
      const collector::SharedWords::Member member(words, beat);
      while (std::atomic_ref(beat).load() == 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    beat = 0;
  }
  EXPECT_EQ(std::ranges::count(beats, 0), beats.size());
}

}  // namespace
}  // namespace ptxprobe::oracle
