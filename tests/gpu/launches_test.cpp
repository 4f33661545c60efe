// However a program loads, launches and ends, each launch is probed or is listed with a reason.
#include <set>

#include "tests/gpu/gpu_test.h"

namespace ptxprobe::test {
namespace {

using namespace scenario;

using Launches = GpuTest;
using Unprobed = GpuTest;

/// Stores of word(i) to out[i], for each i below `count`, by blocks of kThreads.
Table ticket_stores(const Probed& run, unsigned count) {
  Table rows;
  for (unsigned i = 0; i < count; ++i) {
    rows.push_back({i % kThreads, run.notes.at("out") + 4 * i, word(i)});
  }
  return rows;
}

std::string parameter_name(const testing::TestParamInfo<const char*>& which) { return which.param; }

class EntryPoints : public GpuTest, public testing::WithParamInterface<const char*> {};

TEST_P(EntryPoints, EveryLoadAndLaunchCallIsProbed) {
  const Probed run = probe(inline_spec({"{name: last, at: store, when: thread + 1 == param(3), "
                                        "capture: [launch, addr, value]}"}),
                           {program("driver-scenarios"), GetParam()});
  // Four kinds of module and six kinds of library handle, each launched in four ways.
  constexpr std::uint64_t kLaunches = 40;
  Table stores;
  for (std::uint64_t k = 0; k < kLaunches; ++k) {
    stores.push_back({k, run.notes.at("c") + 4 * k, 2 * (k + 1)});
  }
  EXPECT_TRUE(has_events(run, "last", {"launch", "addr", "value"}, stores));
  EXPECT_EQ(run.summary.launches_probed, kLaunches);

  std::set<std::uint64_t> seen;
  for (const Event& event : run.events) seen.insert(event.u64("value") / 2);
  Words missed;
  for (const auto& [name, n] : run.notes) {
    if (name.starts_with("cu") && !seen.contains(n)) missed.push_back(name);
  }
  EXPECT_EQ(missed, Words{});
}

INSTANTIATE_TEST_SUITE_P(Launches, EntryPoints,
                         testing::Values("linked", "dlsym", "dlsym_per_thread", "proc_address",
                                         "proc_address_per_thread"),
                         parameter_name);

class HostThreads : public GpuTest, public testing::WithParamInterface<const char*> {};

TEST_P(HostThreads, ConcurrentLaunchesKeepTheirOwnRecords) {
  constexpr unsigned kLaunches = kHostThreads * kLaunchesEach;
  const Probed run = probe_every_site(GetParam(), kLaunches * kThreads);
  EXPECT_EQ(run.summary.launches_probed, kLaunches);
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr", "value"},
                         ticket_stores(run, kLaunches * kThreads)));

  std::set<std::pair<std::uint64_t, std::uint64_t>> launches_and_tickets;
  std::set<std::uint64_t> launches;
  for (const Event& event : run.events) {
    const std::uint64_t ticket = (event.u64("addr") - run.notes.at("out")) / 4 / kThreads;
    launches_and_tickets.emplace(event.launch, ticket);
    launches.insert(event.launch);
  }
  EXPECT_EQ(launches_and_tickets.size(), kLaunches);
  ASSERT_EQ(launches.size(), kLaunches);
  EXPECT_EQ(*launches.rbegin(), kLaunches - 1);
}

INSTANTIATE_TEST_SUITE_P(Launches, HostThreads,
                         testing::Values("streams_and_threads", "per_thread_stream"),
                         parameter_name);

TEST_F(Launches, ProbingGoesOnAfterADeviceReset) {
  const Probed run = probe_every_site("device_reset", 3 * kThreads);
  Table loads;
  for (unsigned i = 0; i < 3 * kThreads; ++i) loads.push_back({i % kThreads, word(i % kThreads)});
  EXPECT_TRUE(has_events(run, "loads", {"thread", "value"}, loads));
  EXPECT_EQ(run.summary.launches_probed, 3U);
}

TEST_F(Launches, RecordsArriveFromAProgramThatNeverSynchronises) {
  const Probed run = probe_every_site("exit_unsynchronised");
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr", "value"}, ticket_stores(run, kThreads)));
}

TEST_F(Launches, RecordsOutliveAnAbort) {
  const Probed run = probe_only(every_site(), scenario_command("abort_after_synchronising"), 134);
  EXPECT_TRUE(has_events(run, "stores", {"thread", "addr", "value"}, ticket_stores(run, kThreads)));
  EXPECT_EQ(run.total("entries", "n"), kThreads);
}

TEST_F(Launches, AFirstLaunchLeavesAnotherStreamsCaptureValid) {
  const Probed run = probe_every_site("launch_during_capture");
  EXPECT_EQ(run.summary.launches_probed, 1U);
}

TEST_F(Unprobed, KernelThatARunningOneWaitsFor) {
  const Probed run = probe(inline_spec({"{name: stores, at: store, capture: [launch, value]}"}),
                           scenario_command("waiting_kernel"));
  EXPECT_EQ(run.skipped_launches("set_flag", "busy"), 1U);
  EXPECT_EQ(run.summary.launches_skipped, 1U);
  EXPECT_EQ(run.summary.launches_probed, 4U);
  // Launches 0 and 3 wait for 1 and 4.
  EXPECT_TRUE(has_events(run, "stores", {"launch", "value"},
                         {{0, word(0)}, {2, word(2)}, {3, word(1)}, {4, word(1)}}));
}

TEST_F(Unprobed, KernelWithoutPtx) {
  if (!supports("sass_only")) GTEST_SKIP() << "PTXPROBE_CUDA_ARCHITECTURES lacks this GPU's";
  EXPECT_EQ(probe(every_site(), scenario_command("sass_only")).summary.launches_probed, 2U);
  const Probed run = probe(with_ptx_only(every_site()), scenario_command("sass_only"));
  EXPECT_EQ(run.skipped_launches("without_ptx", "no_ptx"), 2U);
  EXPECT_EQ(run.summary.launches_probed, 0U);
  EXPECT_EQ(run.summary.launches_skipped, 2U);
  ASSERT_EQ(run.summary.skipped.size(), 1U);
  EXPECT_NE(run.summary.skipped[0].hint, "");
}

TEST_F(Unprobed, KernelThatCallsThroughAPointer) {
  const Probed run = probe(every_site(), scenario_command("function_pointer"));
  EXPECT_EQ(run.skipped_launches("call_indirectly", "indirect_call"), 1U);
  EXPECT_EQ(run.summary.launches_probed, 0U);
}

TEST_F(Unprobed, KernelWithNoMatchingSite) {
  const Probed run = probe(inline_spec({"{name: loads, at: load, aggregate: {n: count()}}"}),
                           scenario_command("repeated_launches"));
  EXPECT_EQ(run.value("loads", "n"), kCopies * kThreads);
  EXPECT_EQ(run.skipped_launches("clear_words", "no_sites"), kClears);
}

struct FilterCase {
  const char* name;
  Words options;
  Table launches;  ///< Those that get probed. Launches 0 to 9 copy, and 10 to 12 clear.
  const char* reason;
};

void PrintTo(const FilterCase& filter, std::ostream* out) { *out << filter.name; }

class Filter : public GpuTest, public testing::WithParamInterface<FilterCase> {};

TEST_P(Filter, SelectsLaunches) {
  const FilterCase& filter = GetParam();
  const Probed run =
      probe_only(inline_spec({"{name: first, at: store, when: thread == 0, capture: [launch]}"},
                             filter.options),
                 scenario_command("repeated_launches"));
  EXPECT_TRUE(has_events(run, "first", {"launch"}, filter.launches));
  const std::uint64_t skipped = kCopies + kClears - filter.launches.size();
  EXPECT_EQ(run.summary.launches_probed, filter.launches.size());
  EXPECT_EQ(run.summary.launches_skipped, skipped);
  EXPECT_EQ(run.skipped_launches("copy_words", filter.reason) +
                run.skipped_launches("clear_words", filter.reason),
            skipped);
}

INSTANTIATE_TEST_SUITE_P(
    Launches, Filter,
    testing::Values(
        FilterCase{"kernel", {"--kernel", "clear_*"}, {{10}, {11}, {12}}, "not_selected"},
        FilterCase{"skip", {"--launch-skip", "8"}, {{8}, {9}}, "launch_filter"},
        FilterCase{"count", {"--launch-count", "2"}, {{0}, {1}, {10}, {11}}, "launch_filter"},
        FilterCase{"every", {"--launch-every", "4"}, {{0}, {4}, {8}, {10}}, "launch_filter"},
        FilterCase{"skip_and_count",
                   {"--launch-skip", "2", "--launch-count", "3"},
                   {{2}, {3}, {4}, {12}},
                   "launch_filter"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace ptxprobe::test
