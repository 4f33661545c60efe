// Naive code, which shares and folds nothing, reports what the tuned code does.
#include <fmt/core.h>

#include "tests/oracle/compare.h"
#include "tests/oracle/dice.h"
#include "tests/oracle/random_kernel.h"
#include "tests/oracle/random_tables.h"

namespace ptxprobe::oracle {
namespace {

/// Every optimisation has something to work on: counters that instructions or sites share, static
/// values of each type, counters that fit in registers, and lanes to merge, with and without a key.
/// Naive code has counters for each site, which the stand-in is slow to fold, so sites are few.
constexpr const char* kLaneProbes = R"(probes:
  - {name: instructions, at: instruction, when: 'mnemonic in ("st", "bra", "setp")', by: [mnemonic],
     aggregate: {n: count()}}
  - name: statics
    at: [store, atomic]
    by: [access]
    aggregate: {bytes: sum(size), mean: avg(size), least: min(size - 4), most: max(size - 4),
                below: min(0 - i64(size)), wide: sum(size > 4), halves: sum(f64(size) / 2)}
  - {name: hot, at: branch, aggregate: {n: count(), taken: sum(taken), last: max(thread)}}
  - name: cold
    at: kernel.exit
    aggregate: {first: min(thread), real: sum(f64(lane)), lanes: 'lhist(lane, 0, 32, 16)'}
  - name: keyed
    at: [load, store]
    when: lane % 3 != 0
    by: {part: lane % 4}
    max_keys: 16
    aggregate: {n: count(), bytes: sum(size), most: max(thread), threads: 'lhist(thread, 0, 64, 32)'}
)";

constexpr const char* kWarpProbes = R"(
  - {name: warps, at: instruction, when: 'mnemonic in ("st", "setp")', level: warp,
     aggregate: {n: count(), memory: sum(has(access))}}
  - {name: splits, at: branch, level: warp, by: [ptx_line], aggregate: {n: sum(divergent)}}
)";

/// A real GPU may reconverge elsewhere in other code.
std::string spec() { return std::string(kLaneProbes) + (on_real_gpu() ? "" : kWarpProbes); }

void expect_the_same(const Workload& workload) {
  const Experiment experiment(workload);
  const Observation tuned = experiment.run_probed(spec(), {"--strict"});
  const Observation naive = experiment.run_probed(spec(), {"--strict", "--naive"});
  EXPECT_GT(tuned.total("instructions", "n"), workload.block_threads());
  EXPECT_TRUE(same_lines(rows_of(naive), rows_of(tuned)));
  EXPECT_TRUE(same_memory(experiment.truth().memory, naive.memory));
}

TEST(Naive, ReportsTheSameOnCompiledKernels) {
  expect_the_same(compiled_workload("block_sum", {2, 1, 1}, {16, 2, 3}));
  expect_the_same(compiled_workload("every_space", {2, 1, 1}, {45, 1, 1}));
}

TEST(Naive, ReportsTheSameOnRandomKernels) {
  for (uint32_t seed = 0; seed < seed_count(3); ++seed) {
    SCOPED_TRACE(seed);
    expect_the_same(random_workload(seed));
  }
}

TEST(Naive, ReportsTheSameForRandomTables) {
  uint64_t firings = 0;
  for (uint32_t seed = 0; seed < seed_count(8); ++seed) {
    Dice dice(seed);
    const std::string tables = random_tables(dice, !on_real_gpu());
    SCOPED_TRACE(fmt::format("seed {}:\n{}", seed, tables));
    const Experiment experiment(random_workload(seed));
    const Observation tuned = experiment.run_probed(tables);
    const Observation naive = experiment.run_probed(tables, {"--naive"});
    EXPECT_TRUE(same_lines(rows_of(naive), rows_of(tuned)));
    EXPECT_TRUE(same_memory(experiment.truth().memory, tuned.memory));
    firings += tuned.total("p1", "n");
  }
  EXPECT_GT(firings, 0U);
}

TEST(Naive, ReportsTheTrueEvents) {
  expect_exact_events(Experiment(random_workload(1)), every_kind(), {"--naive"});
}

size_t occurrences(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

// Three loads in a loop of five trips, and no atomic or shuffle of its own.
TEST(Naive, UpdatesMemoryAtEachSiteWhereTunedCodeCountsInARegister) {
  const Workload workload{.ptx = R"(.version 7.8
    .target sm_75
    .address_size 64
    .visible .const .u32 table[2]; .visible .global .u32 tally[1];
    .visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {
      .reg .b32 %i, %x; .reg .b64 %in; .reg .pred %more;
      ld.param.u64 %in, [in]; mov.u32 %i, 0;
    again:
      ld.global.u32 %x, [%in]; ld.global.u32 %x, [%in+64]; ld.global.u32 %x, [%in+128];
      add.u32 %i, %i, 1; setp.lt.u32 %more, %i, 5;
      @%more bra again;
      ret;
    })"};
  const auto loop_of_twin = [&](const std::vector<std::string>& options) {
    Experiment experiment(workload);
    experiment.dump_twin();
    const Observation run = experiment.run_probed(
        "probes: [{name: p, at: load, aggregate: {bytes: sum(size)}}]", options);
    EXPECT_EQ(run.total("p", "bytes"), 3U * 5 * 32 * 4);
    const std::string twin = experiment.dumped_twin();
    const size_t start = twin.find("again:");
    return twin.substr(start, twin.find("bra again") - start);
  };
  EXPECT_EQ(occurrences(loop_of_twin({}), "red.global"), 0U);
  // One for the firings and one for the bytes.
  const std::string naive = loop_of_twin({"--naive"});
  EXPECT_EQ(occurrences(naive, "red.global"), 3U * 2);
  EXPECT_EQ(occurrences(naive, "shfl"), 0U);
}

}  // namespace
}  // namespace ptxprobe::oracle
