// A drain that lends its rings to helper threads.
#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <set>

#include "runtime/collector/drain.h"
#include "tests/runtime/collector/fake_gpu.h"

namespace ptxprobe::test {
namespace {

constexpr abi::MirrorLayout kManyRings{.ring_count = 5 * 64 + 3, .mirror_bytes = 256};
constexpr uint32_t kThreads = 4;
constexpr uint64_t kRecordBytes = 48;

/// What the sinks have flushed. A record's block is its ring, and its word counts the ring's.
struct Flushed {
  std::mutex mutex;
  Words next = Words(kManyRings.ring_count);
  uint64_t out_of_order = 0;
  std::set<std::thread::id> threads;
  std::atomic<uint32_t> helpers = 0;
  std::atomic<bool> helpers_fail = false;
};

/// Holds records back until it is flushed, as those that write files do.
class HoldingSink : public collector::RecordSink {
 public:
  HoldingSink(Flushed& flushed, bool is_helpers) : flushed_(flushed), is_helpers_(is_helpers) {}

  void take(const collector::Record& record) override {
    if (is_helpers_ && flushed_.helpers_fail) throw std::runtime_error("no room");
    held_.emplace_back(record.block[0], record.columns[0].first);
    after_taking(record.block[0]);
  }

  void flush() override {
    const std::lock_guard lock(flushed_.mutex);
    for (const auto& [ring, number] : held_) {
      if (number != flushed_.next.at(ring)++) ++flushed_.out_of_order;
      flushed_.threads.insert(std::this_thread::get_id());
    }
    held_.clear();
  }

  std::function<void(uint32_t ring)> after_taking = [](uint32_t) {};

 private:
  Flushed& flushed_;
  bool is_helpers_;
  std::vector<std::pair<uint32_t, uint64_t>> held_;
};

class DrainThreadsTest : public testing::Test {
 protected:
  DrainThreadsTest() { tables_.add(table_of_words(1)); }

  std::byte* region() { return reinterpret_cast<std::byte*>(memory_.data()); }

  std::jthread start() {
    return std::jthread([this](const std::stop_token& stop) { drain_.run(stop); });
  }

  void ship(uint32_t ring, uint64_t records) {
    for (uint64_t i = 0; i < records; ++i) {
      gpu_.ship_all(ring, encode({.block = {ring}, .stored = {uniform(shipped_[ring]++)}}));
    }
  }

  void ship_to_all(uint64_t records) {
    for (uint32_t ring = 0; ring < kManyRings.ring_count; ++ring) ship(ring, records);
  }

  bool is_all_flushed() {
    const std::lock_guard lock(flushed_.mutex);
    return flushed_.next == shipped_;
  }

  void await_all_flushed() {
    while (!is_all_flushed()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  Words memory_ = Words(kManyRings.size() / 8);
  MirrorWriter gpu_{region(), kManyRings};
  Words shipped_ = Words(kManyRings.ring_count);
  collector::TwinTables tables_;
  Flushed flushed_;
  HoldingSink sink_{flushed_, false};
  collector::Drain drain_{region(),
                          kManyRings,
                          tables_,
                          sink_,
                          {.most = kThreads,
                           .open_sink =
                               [this] {
                                 ++flushed_.helpers;
                                 return std::make_unique<HoldingSink>(flushed_, true);
                               },
                           .backlog_bytes = 10 * kRecordBytes}};
};

TEST_F(DrainThreadsTest, AFewRecordsStartNoHelper) {
  const std::jthread drainer = start();
  for (uint32_t ring = 0; ring < kManyRings.ring_count; ring += 40) {
    ship(ring, 3);
    await_all_flushed();
  }
  EXPECT_EQ(flushed_.helpers, 0U);
}

TEST_F(DrainThreadsTest, ABacklogIsSharedOutAndFlushedWhenTheFlowEnds) {
  ship_to_all(5);
  {
    const std::jthread drainer = start();
    await_all_flushed();
  }
  EXPECT_EQ(flushed_.threads.size(), kThreads);
  EXPECT_EQ(flushed_.helpers, kThreads - 1);
}

TEST_F(DrainThreadsTest, WhatIsHeldOfARingIsFlushedBeforeItIsLent) {
  constexpr uint32_t kLentRing = 64;
  std::stop_source stop;
  sink_.after_taking = [&](uint32_t ring) {
    if (ring == kLentRing) ship_to_all(5);
    if (ring != 0) return;
    // Its own share comes after the loans. It holds on until a helper has flushed the lent ring.
    for (;; std::this_thread::yield()) {
      const std::lock_guard lock(flushed_.mutex);
      if (flushed_.next[kLentRing] >= 5) break;
    }
    stop.request_stop();
  };
  ship(kLentRing, 1);
  drain_.run(stop.get_token());
  EXPECT_TRUE(is_all_flushed());
  EXPECT_EQ(flushed_.out_of_order, 0U);
}

TEST_F(DrainThreadsTest, RingsKeepTheirOrderAsTheyPassBetweenThreads) {
  ship_to_all(1);
  {
    const std::jthread drainer = start();
    for (uint32_t round = 0; round < 30; ++round) {
      // A trickle, which the first thread holds back; then a flood through the same rings.
      for (uint32_t ring = round; ring < kManyRings.ring_count; ring += 64) ship(ring, 1);
      for (uint32_t ring = round; ring < kManyRings.ring_count; ring += 32) ship(ring, 7);
      ship_to_all(round % 3);
      if (round % 2 == 0) await_all_flushed();
    }
  }
  EXPECT_TRUE(is_all_flushed());
  EXPECT_EQ(flushed_.out_of_order, 0U);
  EXPECT_EQ(drain_.undecoded_bytes(), 0U);
}

TEST_F(DrainThreadsTest, SettlingFlushesEveryThreadsSinkAndFreesOldTwins) {
  ship_to_all(1);
  const std::jthread drainer = start();
  for (uint32_t round = 0; round < 30; ++round) {
    ship_to_all(2);
    drain_.settle();
    ASSERT_TRUE(is_all_flushed()) << round;
  }
  EXPECT_EQ(flushed_.out_of_order, 0U);

  const std::unique_ptr<collector::TwinEntry> removed = tables_.remove(0);
  drain_.settle();
  const Words before = shipped_;
  ship_to_all(5);
  drain_.settle();
  const std::lock_guard lock(flushed_.mutex);
  EXPECT_EQ(flushed_.next, before);
}

TEST_F(DrainThreadsTest, DamageIsCountedWhicheverThreadFindsIt) {
  for (uint32_t ring = 0; ring < kManyRings.ring_count; ++ring) gpu_.ship_all(ring, Words(4));
  ship_to_all(4);
  {
    const std::jthread drainer = start();
    await_all_flushed();
  }
  EXPECT_EQ(drain_.undecoded_bytes(), kManyRings.ring_count * 32U);
}

TEST_F(DrainThreadsTest, AHelpersFailureEndsTheRun) {
  flushed_.helpers_fail = true;
  ship_to_all(5);
  EXPECT_THROW(drain_.run({}), std::runtime_error);
}

}  // namespace
}  // namespace ptxprobe::test
