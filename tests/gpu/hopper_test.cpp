// Asynchronous copies, mbarriers, wgmma and clusters, as probes see them.
#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

class Hopper : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && gpu().major_version != 9) GTEST_SKIP() << "needs compute capability 9.0";
  }
};

TEST_F(Hopper, CopyWithZeroFillReadsItsSourceSize) {
  const Probed run =
      probe(inline_spec({R"({name: copies, at: copy, when: space == "global" && access == "read",
                       capture: [thread, addr, shared_addr, size, bank_conflicts]})",
                         R"({name: staged, at: store, when: space == "shared" && thread == 0,
                       capture: [addr]})"}),
            scenario_command("zero_fill"));
  const std::uint64_t staged = run.events_of("staged").at(0).u64("addr");
  Table copies;
  for (unsigned t = 0; t < kThreads; ++t) {
    copies.push_back({t, run.notes.at("in") + 16 * t, staged + 16 * t, 4 * copied_words(t), 0});
  }
  EXPECT_TRUE(has_events(run, "copies", {"thread", "addr", "shared_addr", "size", "bank_conflicts"},
                         copies));
}

TEST_F(Hopper, BulkCopiesKnowTheirSizeAndTensorCopiesDoNot) {
  const Probed run = probe(
      inline_spec(
          {"{name: copies, at: copy, capture: [thread, access, addr, size, sectors]}",
           R"({name: tile_copy, at: copy, when: opcode ~ "*tensor*", capture: [shared_addr]})",
           R"({name: tile_read, at: load, when: space == "shared" && thread == 0, capture: [addr]})",
           "{name: bytes, at: copy, aggregate: {n: count(), known: sum(size)}}",
           R"({name: waits, at: barrier, when: opcode ~ "mbarrier*", aggregate: {n: count()}})"}),
      scenario_command("bulk_copies"), {"'bytes' cannot judge cp.async.bulk.tensor"});
  const auto copy = [](const char* access, const Json& addr, const Json& size) {
    return Json{
        {"thread", 0}, {"access", access}, {"addr", addr}, {"size", size}, {"sectors", nullptr}};
  };
  Json expected = Json::array();
  for (const unsigned bytes : kBulkBytes) {
    expected.push_back(copy("read", run.notes.at("in") + 16, bytes));
    expected.push_back(copy("read", nullptr, nullptr));
    expected.push_back(copy("write", run.notes.at("out"), bytes));
  }
  Json actual = Json::array();
  for (const std::uint64_t launch : {0, 1}) {  // Each has its own ring, so they come in any order.
    for (const Event& event : run.events_of("copies")) {
      if (event.launch == launch) actual.push_back(event.fields);
    }
  }
  EXPECT_EQ(actual.dump(), expected.dump());
  const std::uint64_t tile = run.events_of("tile_read").at(0).u64("addr");
  EXPECT_TRUE(has_events(run, "tile_copy", {"shared_addr"}, {{tile}, {tile}}));
  EXPECT_EQ(run.value("bytes", "n"), 6);
  EXPECT_EQ(run.value("bytes", "known"), 2 * (kBulkBytes[0] + kBulkBytes[1]));
  EXPECT_EQ(run.value("waits", "n"), 2 * 32);
}

TEST_F(Hopper, ARetryLoopIsOneWait) {
  const Probed run = probe(
      inline_spec({R"({name: waits, at: barrier, when: opcode ~ "mbarrier*",
                       capture: [thread, hits, elapsed]})",
                   "{name: trips, at: [loop, loop.exit], by: [warp], aggregate: {n: count()}}",
                   R"({name: retries, at: branch, when: inner_file ~ "*mbarrier.cuh" && warp < 2,
                       by: [ptx_line], aggregate: {n: count()}})"}),
      scenario_command("late_arrival"));
  Table waits;
  for (unsigned t = 0; t < 64; ++t) waits.push_back({t, 0});
  EXPECT_TRUE(has_events(run, "waits", {"thread", "hits"}, waits));
  for (const Event& event : run.events_of("waits")) {
    if (event.lane != 0) continue;
    std::cout << "warp " << event.warp << " waited " << event.u64("elapsed") << " cycles\n";
    EXPECT_GT(event.u64("elapsed"), kDelayCycles / 10 * 9);
    EXPECT_LT(event.u64("elapsed"), kDelayCycles * 2);
  }
  EXPECT_EQ(run.total("trips", "n", {{"warp", 0}}), 0U);
  EXPECT_EQ(run.total("trips", "n", {{"warp", 1}}), 0U);
  EXPECT_GT(run.total("trips", "n", {{"warp", 2}}), 1U) << "the delay is an ordinary loop";
  EXPECT_EQ(run.total("retries", "n"), 64U) << "only start() has a branch";
}

TEST_F(Hopper, WgmmaAccumulatorsAreSeenAtTheirWait) {
  const Probed run =
      probe(inline_spec({"{name: products, at: mma, by: [warpgroup], aggregate: {n: count()}}",
                         R"({name: sums, at: barrier, when: opcode ~ "wgmma*",
                       capture: [iteration, dst]})",
                         R"({name: nans, at: barrier, when: opcode ~ "wgmma*" && isnan(dst),
                       capture: [thread, iteration]})"}),
            scenario_command("wgmma_nan"));
  for (const int group : {0, 1, 2}) {
    EXPECT_EQ(run.total("products", "n", {{"warpgroup", group}}),
              group == 0 ? 0 : kWgmmaRounds * kWarpgroup);
  }
  const std::vector<Event> sums = run.events_of("sums");
  EXPECT_EQ(sums.size(), 2 * kWarpgroup * kWgmmaRounds);
  for (const Event& event : sums) {
    const std::uint64_t rounds = event.u64("iteration") + 1;
    const Json sum = rounds == kWgmmaRounds ? Json("nan") : Json(16 * ((1 << rounds) - 1));
    ASSERT_EQ(event.fields.at("dst"), Json::array({sum, sum, sum, sum})) << event.fields;
  }
  Table nans;
  for (unsigned t = kWarpgroup; t < 3 * kWarpgroup; ++t) nans.push_back({t, kWgmmaRounds - 1});
  EXPECT_TRUE(has_events(run, "nans", {"thread", "iteration"}, nans));
}

TEST_F(Hopper, AnotherBlocksMemoryIsShared) {
  const Probed run = probe(
      inline_spec({R"({name: stores, at: store, when: space == "shared",
                       capture: [thread, addr, value, bank_conflicts]})",
                   R"({name: loads, at: load, when: space == "shared", capture: [thread, value]})",
                   R"({name: waits, at: barrier, when: opcode ~ "barrier.cluster.wait*",
                       aggregate: {n: count(), timed: sum(elapsed >= 0)}})"}),
      scenario_command("distributed_shared_memory"));
  Table stores;
  Table loads;
  for (unsigned t = 0; t < 2 * kThreads; ++t) {
    const std::uint64_t inbox = run.notes.at(t < kThreads ? "inbox_0" : "inbox_1");
    stores.push_back({t, inbox + 8 * (t % kThreads), word(t), 1});
    loads.push_back({t, word(t)});
    loads.push_back({t, word((t + kThreads) % (2 * kThreads))});
  }
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr", "value", "bank_conflicts"}, stores));
  EXPECT_TRUE(has_events(run, "loads", {"thread", "value"}, loads));
  EXPECT_EQ(run.value("waits", "n"), 3 * 2 * kThreads);
  EXPECT_EQ(run.value("waits", "timed"), 3 * 2 * kThreads);
}

}  // namespace
}  // namespace ptxprobe::test
