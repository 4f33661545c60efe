// Each kernel node of each replay of a graph is a launch of its own.
#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

/// Each launch of these scenarios stores its ticket once, and makes one atomic in each thread.
Words ticket_spec(const Words& options = {}) {
  return inline_spec({"{name: tickets, at: store, capture: [launch, value]}",
                      "{name: threads, at: atomic, aggregate: {n: count()}}"},
                     options);
}

class Graphs : public GpuTest {
 protected:
  /// Expects all launches to be probed, and to have these tickets in this order.
  Probed expect_tickets(const std::string& name, const std::vector<unsigned>& tickets,
                        std::uint64_t blocks = 0) {
    Probed run = probe(ticket_spec(), scenario_command(name));
    for (const Skipped& skipped : run.summary.skipped) {
      ADD_FAILURE() << skipped.kernel << " ran unprobed: " << skipped.reason << ": "
                    << skipped.hint;
    }
    Table stores;
    for (const unsigned ticket : tickets) stores.push_back({stores.size(), ticket});
    EXPECT_TRUE(has_events(run, "tickets", {"launch", "value"}, stores));
    EXPECT_EQ(run.total("threads", "n"), (blocks != 0 ? blocks : tickets.size()) * kThreads);
    EXPECT_EQ(run.summary.launches_probed, tickets.size());
    return run;
  }
};

TEST_F(Graphs, ReplaysInFlightKeepTheirOwnRecords) {
  std::vector<unsigned> tickets;
  for (unsigned i = 0; i < kReplays; ++i) tickets.insert(tickets.end(), {1, 2, 3});
  tickets.push_back(4);
  const Probed run = expect_tickets("graph_captured", tickets);
  EXPECT_NE(run.process.out.find("user object released"), std::string::npos) << run.process.out;
}

TEST_F(Graphs, ChildGraphsAndDisabledNodes) {
  const Probed run = expect_tickets("graph_by_hand", {1, 2, 3, 4, 2, 3, 4, 1, 5, 6, 4});
  EXPECT_NE(run.process.out.find("stamp, ticket 4"), std::string::npos) << run.process.out;
}

TEST_F(Graphs, UpdatesOfOneNodeAndOfAll) {
  expect_tickets("graph_updates", {1, 2, 1, 3, 1, 3, 4, 5, 4, 5});
}

TEST_F(Graphs, MemoryNodes) {
  if (!supports("graph_memory")) GTEST_SKIP() << "this GPU has no memory pools";
  expect_tickets("graph_memory", {7, 7, 7});
}

TEST_F(Graphs, CooperativeClusterAndProgrammaticNodes) {
  if (!supports("graph_attributes")) GTEST_SKIP() << "needs compute capability 9.0";
  expect_tickets("graph_attributes", {1, 2, 3, 1, 2, 3}, 2 * (4 + 4 + 1));
}

TEST_F(Graphs, ConditionalBodiesAndDeviceGraphsAreReported) {
  const Probed run = probe(ticket_spec(), scenario_command("graph_limits"));
  EXPECT_TRUE(has_events(run, "tickets", {"launch", "value"}, {{0, 1}, {1, 1}}));
  EXPECT_EQ(run.skipped_launches("(conditional node)", "graph"), 2U);
  EXPECT_EQ(run.skipped_launches("stamp", "graph"), 1U);
  EXPECT_EQ(run.summary.launches_skipped, 3U);
}

TEST_F(Graphs, ANodeGetsItsOriginalBackBetweenProbedReplays) {
  const Probed run =
      probe(ticket_spec({"--launch-every", "7"}), scenario_command("graph_captured"));
  Table stores;
  for (unsigned k = 0; k < 3 * kReplays; k += 7) stores.push_back({k, k % 3 + 1});
  static_assert(3 * kReplays % 7 != 0, "the launch after the replays is left out");
  EXPECT_TRUE(has_events(run, "tickets", {"launch", "value"}, stores));
  EXPECT_EQ(run.total("threads", "n"), stores.size() * kThreads);
}

TEST_F(Graphs, AnEventStopsTheProgramAfterItsReplay) {
  const Probed run =
      probe_only(ticket_spec({"--stop-on-event"}), scenario_command("graph_captured"), 137);
  EXPECT_TRUE(run.summary.stopped);
  EXPECT_TRUE(has_events(run, "tickets", {"launch", "value"}, {{0, 1}, {1, 2}, {2, 3}}));
}

}  // namespace
}  // namespace ptxprobe::test
