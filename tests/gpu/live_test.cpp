// Changing probes while the program runs, and probes that come embedded in its code.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/gpu/gpu_test.h"
#include "tests/support/live_run.h"

namespace ptxprobe::test {
namespace {

namespace fs = std::filesystem;

class Live : public GpuTest {
 protected:
  /// With a cache, so that a spec that comes back is not assembled again.
  LiveRun start(Words options, const Words& command = {program("live-scenario")}) {
    if (on_standin()) options.insert(options.begin(), {"--assembler", "driver"});
    return {ptxprobe_path(),
            options,
            command,
            {"PTXPROBE_CACHE_DIR=" + dir_.file("cache"), "PTXPROBE_CACHE_SIZE=50M"}};
  }

  TempDir dir_;
  const std::string stores_ = dir_.write("stores.yaml", kStoreSpec);
  const std::string loads_ = dir_.write("loads.yaml", kLoadSpec);
};

/// The launches that gave events under a spec.
std::vector<std::uint64_t> launches_of(const LiveRun& run, int spec) {
  std::set<std::uint64_t> launches;
  for (const Json& event : run.lines({{"type", "event"}, {"spec", spec}})) {
    launches.insert(event.at("launch").get<std::uint64_t>());
  }
  return {launches.begin(), launches.end()};
}

/// What a process holds, of the things that a twin or a spec could leak.
struct Holdings {
  explicit Holdings(pid_t pid) {
    const fs::path process = "/proc/" + std::to_string(pid);
    for (const fs::path& fd : fs::directory_iterator(process / "fd")) {
      ++descriptors;
      std::error_code closed;
      struct stat file{};
      if (is_shared_memory(fs::read_symlink(fd, closed)) && stat(fd.c_str(), &file) == 0) {
        shared_bytes += file.st_blocks * 512;
      }
    }
    std::ifstream maps(process / "maps");
    for (std::string line; std::getline(maps, line);) mappings += is_shared_memory(line) ? 1 : 0;
  }

  static bool is_shared_memory(const std::string& name) {
    return name.find("memfd:ptxprobe") != std::string::npos;
  }

  std::int64_t descriptors = 0;
  std::int64_t mappings = 0;
  std::int64_t shared_bytes = 0;
};

/// Some sandboxes cannot free part of a file.
bool can_punch_holes() {
  const Descriptor file(memfd_create("test", MFD_CLOEXEC));
  return fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096) == 0;
}

TEST_F(Live, ProbesComeLaterGoOffAndOnAndAreReplaced) {
  for (const std::string launch : {"launch", "replay"}) {
    SCOPED_TRACE(launch);
    LiveRun run = start({});
    run.step(launch + " 2");
    EXPECT_EQ(run.ctl({"load", stores_}), "loaded spec 1: 2 probes\n");
    run.step(launch + " 3");
    run.ctl({"off"});
    run.step(launch + " 4");
    run.ctl({"on"});
    run.step(launch + " 1");
    run.ctl({"load", loads_});
    run.step(launch + " 2");
    run.await("the totals of the replaced spec",
              [&] { return !run.lines({{"type", "aggregate"}, {"spec", 1}}).empty(); });
    const Results results = run.finish();

    EXPECT_EQ(run.total(1), 4 * kLiveStores);
    EXPECT_EQ(run.total(2), 2 * kLiveLoads);
    EXPECT_EQ(launches_of(run, 1), (std::vector<std::uint64_t>{2, 3, 4, 9}));
    EXPECT_EQ(launches_of(run, 2), (std::vector<std::uint64_t>{10, 11}));
    EXPECT_EQ(results.summary.launches_probed, 6U);
    EXPECT_EQ(results.skipped_launches("vector_add", "not_selected"), 6U);
  }
}

TEST_F(Live, AWatchedSpecIsReplacedByRename) {
  LiveRun run = start({"--watch", "--spec", stores_});
  run.step("launch 2");
  fs::rename(loads_, stores_);
  run.await_errors("loaded spec 2");
  run.step("launch 3");
  run.finish();
  EXPECT_EQ(run.total(1), 2 * kLiveStores);
  EXPECT_EQ(run.total(2), 3 * kLiveLoads);
}

TEST_F(Live, ASnapshotHasTheTotalsSoFarAndARateHoldsFromTheNextLaunch) {
  LiveRun run = start({"-v", "--spec", stores_});
  run.step("launch 2");
  run.step("replay 1");
  const Json so_far = {{"probe", "n"}, {"partial", true}, {"values", {{"n", 3 * kLiveStores}}}};
  run.await("a snapshot of three launches", [&] {
    run.ctl({"snapshot"});
    return !run.lines(so_far).empty();
  });
  const std::string twins_built = run.errors();

  run.ctl({"sample", "n", "4294967295"});  // As good as never.
  run.step("launch 5");
  run.step("replay 5");
  run.ctl({"sample", "n", "1"});
  run.step("launch 1");
  run.step("replay 1");
  EXPECT_EQ(run.errors(), twins_built);
  EXPECT_EQ(run.finish().events.size(), 15U);
  EXPECT_EQ(run.total(1), 5 * kLiveStores);
  EXPECT_EQ(run.lines({{"type", "aggregate"}}).back().value("sample_rates", Json()),
            (Json{4294967295U, 1}));
}

TEST_F(Live, TwoHundredReloadsUnderLoadLoseNothingAndLeakNothing) {
  constexpr int kSpecs = 201;
  LiveRun run = start({"--spec", stores_});
  int spec = 1;
  std::uint64_t launches = 0;
  const auto reload_up_to = [&](int last) {
    run.step("launch 1");
    run.step("start");
    while (spec < last) {
      run.ctl({"load", ++spec % 2 == 0 ? loads_ : stores_});
      run.step("launch 1");
    }
    run.step("stop");
    launches = run.step("launch 1");
    run.await("the totals of every replaced spec",
              [&] { return std::ssize(run.lines({{"type", "aggregate"}})) == last - 1; });
    return std::array{Holdings(run.pid()), Holdings(run.program_pid())};
  };
  const auto early = reload_up_to(21);
  const auto late = reload_up_to(kSpecs);
  // A leak would be 180 of something. The slack is for what is being freed, or is touched late.
  for (const int process : {0, 1}) {
    SCOPED_TRACE(process == 0 ? "ptxprobe" : "the program");
    EXPECT_GT(early[process].mappings, 0);
    EXPECT_LE(late[process].descriptors, early[process].descriptors + 4);
    EXPECT_LE(late[process].mappings, early[process].mappings + 4);
    if (can_punch_holes()) {
      EXPECT_LE(late[process].shared_bytes, early[process].shared_bytes + 60 * 4096);
    }
  }
  const Summary summary = run.finish().summary;

  std::map<int, std::uint64_t> events;
  for (const Json& event : run.lines({{"type", "event"}})) {
    const int number = event.at("spec");
    ++events[number];
    ASSERT_EQ(event.at("fields"),
              number % 2 == 0 ? (Json{{"thread", 5}, {"value", 6}}) : (Json{{"value", 2}}));
  }
  std::uint64_t probed = 0;
  for (const Json& row : run.lines({{"type", "aggregate"}})) {
    const int number = row.at("spec");
    const std::uint64_t accesses = row.at("values").at("n");
    EXPECT_EQ(accesses, events[number] * kLiveStores) << row;
    probed += accesses / (number % 2 == 0 ? kLiveLoads : kLiveStores);
  }
  EXPECT_EQ(events.size(), kSpecs);
  EXPECT_EQ(probed, summary.launches_probed);
  EXPECT_EQ(probed + summary.launches_skipped, launches);
  for (const Skipped& skipped : summary.skipped) {
    ADD_FAILURE() << skipped.launches << " launches ran unprobed: " << skipped.reason;
  }
}

TEST_F(Live, AnOverheadBudgetProbesSomeLaunchesAndCountsTheRest) {
  LiveRun run = start({"--max-overhead", "0.1", "--spec", stores_});
  run.await("a probed launch", [&] {
    run.step("launch 1");
    return run.status().at("launches").at("probed") != 0;
  });
  const std::uint64_t launches = run.step("launch 3000");
  const Results results = run.finish();
  const std::uint64_t assembling = results.skipped_launches("vector_add", "assembling");
  const std::uint64_t over_budget = results.skipped_launches("vector_add", "over_budget");
  EXPECT_GT(assembling, 0U);
  EXPECT_GT(over_budget, 0U);
  EXPECT_EQ(results.summary.launches_probed + assembling + over_budget, launches);
  EXPECT_EQ(run.total(1), results.summary.launches_probed * kLiveStores);
}

TEST_F(Live, RewrittenCodeRunsAloneAndComesAliveUnderPtxprobe) {
  const Words command = {program("live-scenario"), dir_.file("rewritten.ptx")};
  const std::string original = program("../../share/ptxprobe/samples/vector_add.ptx");
  ASSERT_EQ(run_ptxprobe({"rewrite", "--spec", stores_, original, "-o", command[1]}).status, 0);
  const RunResult alone = run(command, {.input = "launch 2 replay 1", .timeout_seconds = 30});
  EXPECT_EQ(alone.status, 0) << brief(alone);

  LiveRun live = start({}, command);
  live.step("launch 2");
  live.step("replay 1");
  live.ctl({"off"});
  live.step("launch 1");
  live.step("replay 1");
  live.ctl({"on"});
  live.step("launch 1");
  live.ctl({"load", loads_});
  live.step("launch 2");
  live.finish();
  EXPECT_EQ(live.total(1), 4 * kLiveStores);
  EXPECT_EQ(launches_of(live, 1), (std::vector<std::uint64_t>{0, 1, 2, 5}));
  EXPECT_EQ(live.total(2), 2 * kLiveLoads);
  live.await_errors("its embedded probes were left out: n, e");
}

}  // namespace
}  // namespace ptxprobe::test
