// One ptxprobe for each rank, as mpirun and srun start them.
#include <future>

#include "tests/session/standin_run.h"

namespace ptxprobe::test {
namespace {

TEST(RunRanks, EachWritesItsOwnResultsToItsOwnFile) {
  constexpr unsigned kRanks = 3;
  for (const std::string variable : {"OMPI_COMM_WORLD_RANK", "SLURM_PROCID"}) {
    const TempDir dir;
    const Args options = {"--format", "json",      "-o", dir.file("rank%q{" + variable + "}.json"),
                          "-e",       kStoreEvents};
    std::vector<std::future<RunResult>> ranks;
    ranks.reserve(kRanks);
    for (unsigned rank = 0; rank < kRanks; ++rank) {
      ranks.push_back(std::async(std::launch::async, run_text, options,
                                 Args{LAUNCHER, "pid"} + Args(rank + 1, "fill"),
                                 Args{variable + '=' + std::to_string(rank)}));
    }
    for (unsigned rank = 0; rank < kRanks; ++rank) {
      const RunResult result = ranks[rank].get();
      ASSERT_EQ(result.status, 0) << brief(result);
      const Results results =
          parse_results(read_file(dir.file("rank" + std::to_string(rank) + ".json")));
      EXPECT_TRUE(results.summary.complete);
      EXPECT_EQ(results.events.size(), (rank + 1) * kLaunchThreads);
      for (const Event& event : results.events) {
        ASSERT_EQ(result.out, "pid=" + std::to_string(event.pid) + '\n');
      }
    }
  }
}

}  // namespace
}  // namespace ptxprobe::test
