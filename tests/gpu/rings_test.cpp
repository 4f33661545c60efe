// Kernels that emit far more than the rings hold: `block` loses nothing, `drop` counts exactly.
#include <cstring>
#include <fstream>

#include "tests/gpu/gpu_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

using scenario::flood_value;
using scenario::kFloodBlock;
using scenario::word;

constexpr unsigned kRingBytes = 1024;

// Twelve fields of one lane make a record of 32 + 12 * 8 bytes: many bytes for each line of JSON.
constexpr unsigned kRecordBytes = 128;
constexpr const char* kWideRecord = R"(
name: wide
at: store
level: warp
capture:
  {id: value & 0xffffffff, mix: value >> 32, at: addr, a: tid.x + 1, b: tid.x + 2, c: tid.x + 3,
   d: tid.x + 4, e: tid.x + 5, f: tid.x + 6, g: tid.x + 7, h: tid.x + 8, tail: thread}
aggregate: {fired: count()}
)";

/// The integer after `"key":` in a line of JSON. A full parse of millions of lines is too slow.
std::uint64_t number_after(const std::string& line, const char* quoted_key) {
  const char* found = std::strstr(line.c_str(), quoted_key);
  if (found == nullptr) throw std::runtime_error(std::string(quoted_key) + " is not in " + line);
  return std::strtoull(found + std::strlen(quoted_key), nullptr, 10);
}

class Rings : public GpuTest {
 protected:
  /// Fills every warp slot of the GPU and emits over `times` the capacity of all rings. Checks each
  /// event, and that the summary accounts for every firing.
  Summary flood_all_rings(const char* overflow, unsigned times) {
    const unsigned warps = gpu().multiprocessors * gpu().warps_per_multiprocessor;
    const unsigned blocks = warps * 32 / kFloodBlock;
    const unsigned threads = blocks * kFloodBlock;
    const unsigned rings = gpu().multiprocessors * 64;
    const unsigned rounds = times * (kRingBytes / kRecordBytes) * rings / warps + 1;
    const std::uint64_t fired = std::uint64_t{threads} / 32 * rounds;

    const TempDir dir;
    const RunResult run = run_ptxprobe({"--format", "json", "-o", dir.file("out"), "--ring-size",
                                        std::to_string(kRingBytes), "--overflow", overflow, "-e",
                                        kWideRecord, "--", program("gpu-scenarios"), "flood",
                                        std::to_string(blocks), std::to_string(rounds)});
    if (run.status != 0) throw std::runtime_error("unexpected exit status");
    const std::uint64_t out = parse_notes(run.err).at("out");

    std::vector<bool> seen(fired);
    std::uint64_t events = 0;
    std::string other_lines;
    std::ifstream file(dir.file("out"));
    for (std::string line; std::getline(file, line);) {
      if (std::strstr(line.c_str(), R"("fields":)") == nullptr) {
        other_lines += line + "\n";
        continue;
      }
      const std::uint64_t id = number_after(line, R"("id":)");
      if (id % 32 != 0 || id / 32 >= fired || seen[id / 32] ||
          number_after(line, R"("mix":)") != word(id) ||
          number_after(line, R"("at":)") != out + 8 * (id % threads) ||
          number_after(line, R"("tail":)") != id % threads) {
        throw std::runtime_error("a corrupt or repeated event: " + line);
      }
      seen[id / 32] = true;
      ++events;
    }

    const Results results = parse_results(other_lines);
    EXPECT_EQ(results.value("wide", "fired"), fired);
    EXPECT_EQ(results.summary.delivered, events);
    EXPECT_EQ(results.summary.delivered + results.summary.lost, fired);
    return results.summary;
  }
};

TEST_F(Rings, BlockLosesNothingAtTwentyTimesTheCapacity) {
  const Summary summary = flood_all_rings("block", 20);
  EXPECT_EQ(summary.lost, 0U);
  EXPECT_TRUE(summary.complete);
}

TEST_F(Rings, DropCountsExactlyAtEightyTimesTheCapacity) {
  const Summary summary = flood_all_rings("drop", 80);
  EXPECT_GT(summary.lost, 0U);
  EXPECT_GT(summary.delivered, 0U);
}

constexpr const char* kScatteredLanes =
    "{name: lanes, at: store, when: lane % 3 != 0, capture: [thread, value], "
    "aggregate: {fired: count()}}";
constexpr unsigned kLanesPerRecord = 21;

class RingSize : public GpuTest, public testing::WithParamInterface<unsigned> {};

// Records with a value for each lane, whose size divides no ring's, so that they meet its end.
TEST_P(RingSize, ScatteredValuesArriveIntact) {
  constexpr unsigned kRounds = 400;
  const Probed run =
      probe_only(inline_spec({kScatteredLanes}, {"--ring-size", std::to_string(GetParam())}),
                 {program("gpu-scenarios"), "flood", "1", std::to_string(kRounds)});
  Table stores;
  for (unsigned id = 0; id < kRounds * kFloodBlock; ++id) {
    if (id % 32 % 3 != 0) stores.push_back({id % kFloodBlock, flood_value(id)});
  }
  EXPECT_TRUE(has_events(run, "lanes", {"thread", "value"}, stores));
  EXPECT_EQ(run.summary.lost, 0U);
}

INSTANTIATE_TEST_SUITE_P(Rings, RingSize, testing::Values(1024, 16 * 1024, 64 * 1024),
                         testing::PrintToStringParamName());

TEST_F(Rings, DropCountsLanes) {
  constexpr unsigned kBlocks = 4;
  constexpr unsigned kRounds = 200;
  const Probed run = probe_only(
      inline_spec({kScatteredLanes}, {"--ring-size", "1024", "--overflow", "drop"}),
      {program("gpu-scenarios"), "flood", std::to_string(kBlocks), std::to_string(kRounds)});
  constexpr std::uint64_t kFired = kBlocks * kFloodBlock / 32 * kRounds * kLanesPerRecord;
  EXPECT_EQ(run.value("lanes", "fired"), kFired);
  EXPECT_EQ(run.summary.delivered + run.summary.lost, kFired);
  EXPECT_EQ(run.summary.delivered, run.events.size());
  for (const Event& event : run.events) {
    ASSERT_EQ(event.u64("value"), flood_value(static_cast<unsigned>(event.u64("value"))));
  }
}

// The kernel ends well only if its events reach stderr while it waits.
TEST_F(Rings, RecordsArriveWhileTheKernelRuns) {
  const RunResult run = run_ptxprobe({"--format", "json", "--ring-size", "1024", "-e",
                                      "{name: stores, at: store, capture: [value]}", "--",
                                      program("gpu-scenarios"), "wait_for_records"});
  EXPECT_EQ(run.status, 0);
  EXPECT_TRUE(run.out.starts_with("released_by_the_host")) << run.out;
}

}  // namespace
}  // namespace ptxprobe::test
