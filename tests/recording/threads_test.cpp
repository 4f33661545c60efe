// From mirrors to a trace, on several threads.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>

#include "recording/format/record_unpacker.h"
#include "recording/replay.h"
#include "recording/trace_writer.h"
#include "runtime/collector/collector.h"
#include "runtime/collector/drain.h"
#include "runtime/collector/router.h"
#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe::test {
namespace {

constexpr abi::MirrorLayout kLayout{.ring_count = 4 * 64, .mirror_bytes = 1024};
constexpr uint64_t kRounds = 40;
constexpr uint64_t kEventsOfProbe = kRounds * kLayout.ring_count * 32;
constexpr uint64_t kLimit = 100'001;

/// Each ring gets kRounds records of each of two probes, of which the second has a limit.
class ThreadsToTrace : public testing::Test, public collector::EventSink {
 protected:
  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    ++sinks_;
    return writer_.open(1, origin);
  }

  void record() {
    writer_.begin({});
    const auto ledger = std::make_shared<collector::Ledger>(
        std::vector<collector::ProbeShape>{{}, {.limit = kLimit}}, *this);
    abi::SiteTable table = table_of_words(1);
    table.emitters.push_back(table_of_words(1, 1).emitters.front());
    collector::TwinTables tables;
    tables.add(table, ledger);
    collector::SharedWords generations;
    collector::Router router({}, generations);
    std::vector<std::byte> region(kLayout.size());
    collector::Drain drain(region.data(), kLayout, tables, router,
                           {4, [&] { return router.sibling(); }, 4096});
    const MirrorWriter gpu(region.data(), kLayout);
    std::jthread drainer;
    for (uint64_t round = 0; round < kRounds; ++round) {
      for (uint32_t i = 0; i < 2 * kLayout.ring_count; ++i) {
        gpu.ship_all(i / 2, encode({i % 2, UINT32_MAX, 0, 0, {i / 2}, {strided(round, 4)}}));
      }
      if (round == 0) drainer = std::jthread([&](const std::stop_token& stop) { drain.run(stop); });
    }
    drainer = {};
    EXPECT_EQ(sinks_, 4U);
    const auto totals = collector::Collector().totals(*ledger);
    EXPECT_EQ(totals.at(0).delivered, kEventsOfProbe);
    EXPECT_EQ(totals.at(1).delivered, kLimit);
  }

  /// By probe. Also checks that each ring's records of the first are in order, with none left out.
  std::array<uint64_t, 2> events_in_trace() const {
    std::array<uint64_t, 2> events = {};
    Words next(kLayout.ring_count);
    trace::ChunkReader reader(recording::trace_in_memory(file_).open());
    while (const auto chunk = reader.next()) {
      if (chunk->type != trace::ChunkType::Records) continue;
      for (trace::RecordUnpacker records(*chunk); records.next();) {
        events.at(records.emitter()) += std::popcount(records.lanes());
        if (records.emitter() != 0) continue;
        EXPECT_EQ(records.words()[0].first, next.at(records.place().block[0])++);
      }
    }
    return events;
  }

  bool append(std::string_view bytes) {
    const size_t taken = std::min(bytes.size(), room_ - file_.size());
    file_ += bytes.substr(0, taken);
    return taken == bytes.size();
  }

  std::atomic<uint32_t> sinks_ = 0;
  size_t room_ = SIZE_MAX;
  std::string file_;
  recording::TraceWriter writer_{1, [this](std::string_view bytes) { return append(bytes); }};
};

TEST_F(ThreadsToTrace, EveryEventWithinTheLimitsIsThereInOrder) {
  record();
  EXPECT_EQ(events_in_trace(), (std::array{kEventsOfProbe, kLimit}));
}

TEST_F(ThreadsToTrace, WhatAFullDiskTurnsAwayIsCountedExactly) {
  room_ = 15'000;
  record();
  const std::array<uint64_t, 2> events = events_in_trace();
  EXPECT_LT(events[0], kEventsOfProbe);
  EXPECT_EQ(events[0] + writer_.unwritten_events(1, 0), kEventsOfProbe);
  EXPECT_EQ(events[1] + writer_.unwritten_events(1, 1), kLimit);
}

}  // namespace
}  // namespace ptxprobe::test
