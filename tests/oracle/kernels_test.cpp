// Kernels probed everywhere leave the same memory and report exactly the original's events.
#include <fmt/core.h>

#include <bit>
#include <map>

#include "tests/oracle/compare.h"
#include "tests/oracle/dice.h"
#include "tests/oracle/random_kernel.h"

namespace ptxprobe::oracle {
namespace {

using standin::Event;

constexpr const char* kAggregateSpec = R"(probes:
  - name: lanes
    at: [load, store, atomic]
    by: [ptx_line]
    aggregate: {n: count(), bytes: sum(size), shared: sum(space == "shared"), least: min(thread), most: max(thread)}
  - name: warps
    at: [load, store, atomic, branch]
    level: warp
    by: [ptx_line]
    aggregate: {n: count(), lanes: sum(active_lanes), leaders: sum(lane)}
  - {name: branches, at: branch, by: [ptx_line], aggregate: {n: count(), taken: sum(taken)}}
  - {name: entries, at: kernel.entry, aggregate: {n: count()}}
  - {name: exits, at: kernel.exit, aggregate: {n: count(), threads: sum(thread)}}
)";

/// Values by "probe line name".
using Cells = std::map<std::string, uint64_t>;

Cells true_aggregates(const Truth& truth, const Workload& workload) {
  Cells cells;
  for (const std::span<const Event> execution : warp_executions(truth)) {
    const Event& first = execution[0];
    const uint32_t line = first.kind.starts_with("kernel.") ? 0 : first.ptx_line;
    const auto cell = [&](const char* probe, const char* name, uint64_t initial = 0) -> uint64_t& {
      return cells.emplace(fmt::format("{} line {} {}", probe, line, name), initial).first->second;
    };
    if (line != 0 && !on_real_gpu()) {
      ++cell("warps", "n");
      cell("warps", "lanes") += execution.size();
      cell("warps", "leaders") += std::countr_zero(first.active_mask);
    }
    for (const Event& event : execution) {
      const uint64_t thread = event.block * workload.block_threads() + event.warp * 32 + event.lane;
      if (event.kind == "kernel.entry") {
        ++cell("entries", "n");
      } else if (event.kind == "kernel.exit") {
        ++cell("exits", "n");
        cell("exits", "threads") += thread;
      } else if (event.kind == "branch") {
        ++cell("branches", "n");
        cell("branches", "taken") += event.taken ? 1 : 0;
      } else {
        ++cell("lanes", "n");
        cell("lanes", "bytes") += event.size;
        cell("lanes", "shared") += event.space == "shared" ? 1 : 0;
        cell("lanes", "least") = std::min(cell("lanes", "least", thread), thread);
        cell("lanes", "most") = std::max(cell("lanes", "most"), thread);
      }
    }
  }
  return cells;
}

Cells reported_aggregates(const Observation& observation) {
  Cells cells;
  for (const test::Row& row : observation.aggregates) {
    if (row.probe == "warps" && on_real_gpu()) continue;
    for (const auto& [name, value] : row.values.items()) {
      cells[fmt::format("{} line {} {}", row.probe, row.key.value("ptx_line", 0), name)] +=
          bits_of(value);
    }
  }
  return cells;
}

Lines lines_of(const Cells& cells) {
  Lines lines;
  for (const auto& [name, value] : cells) lines.push_back(fmt::format("{} = {}", name, value));
  return lines;
}

struct Case {
  std::string name;
  std::function<Workload()> workload;
};

void PrintTo(const Case& c, std::ostream* out) { *out << c.name; }

std::vector<Case> cases() {
  std::vector<Case> all = {
      {"block_sum", [] { return compiled_workload("block_sum", {2, 1, 2}, {16, 2, 3}); }},
      {"block_sum_1024", [] { return compiled_workload("block_sum", {2, 1, 1}, {1024, 1, 1}); }},
      {"every_space", [] { return compiled_workload("every_space", {3, 1, 1}, {45, 1, 1}); }},
      {"number_formats",
       [] { return compiled_workload("number_formats", {2, 2, 1}, {50, 1, 1}); }}};
  for (uint32_t seed = 0; seed < seed_count(24); ++seed) {
    all.push_back({fmt::format("random_{}", seed), [seed] { return random_workload(seed); }});
  }
  return all;
}

class Kernels : public testing::TestWithParam<Case> {
 protected:
  const Experiment experiment_{GetParam().workload()};
};

// On a real GPU this checks the stand-in; on the stand-in, that the kernel has no race.
TEST_P(Kernels, LeaveTheTrueMemoryUnprobed) {
  EXPECT_TRUE(same_memory(experiment_.truth().memory, experiment_.run_plain()));
}

TEST_P(Kernels, ReportTheTrueEvents) { expect_exact_events(experiment_, every_kind()); }

TEST_P(Kernels, ReportTheTrueAggregates) {
  const Truth truth = experiment_.truth();
  const Observation observation = experiment_.run_probed(kAggregateSpec);
  EXPECT_TRUE(same_memory(truth.memory, observation.memory));
  EXPECT_TRUE(same_lines(lines_of(true_aggregates(truth, experiment_.workload())),
                         lines_of(reported_aggregates(observation))));
  EXPECT_TRUE(observation.summary.complete);
}

INSTANTIATE_TEST_SUITE_P(Oracle, Kernels, testing::ValuesIn(cases()),
                         testing::PrintToStringParamName());

// The log itself, against what the kernel's text says.
TEST(EventLog, HoldsWhatTheKernelDid) {
  const Experiment experiment({.ptx = R"(.version 7.8
    .target sm_75
    .address_size 64
    .visible .const .u32 table[2] = {5, 6}; .visible .global .u32 tally[1];
    .visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {
      .reg .b32 %lane, %x; .reg .b64 %out; .reg .pred %odd;
      ld.param.u64 %out, [out]; mov.u32 %lane, %laneid; setp.eq.u32 %odd, %lane, 1;
      @%odd ld.const.u32 %x, [table+4];
      @!%odd bra done;
      st.v2.u32 [%out+8], {%x, %lane};
    done:
      @!%odd red.global.add.u32 [tally], 9;
    })",
                               .block = {2, 1, 1}});
  const auto mask = [](const char* text) { return on_real_gpu() ? "" : text; };
  EXPECT_TRUE(same_lines(
      {"kernel.entry launch=0 block=0 warp=0 lane=0", "kernel.entry launch=0 block=0 warp=0 lane=1",
       fmt::format(
           "line 8: load launch=0 block=0 warp=0 lane=1{} const table.0+0x4 size=4 value=0x6 ",
           mask(" mask=0x2")),
       fmt::format("line 9: branch launch=0 block=0 warp=0 lane=0{} taken",
                   mask(" mask=0x3 divergent")),
       fmt::format("line 9: branch launch=0 block=0 warp=0 lane=1{} not taken",
                   mask(" mask=0x3 divergent")),
       fmt::format(
           "line 10: store launch=0 block=0 warp=0 lane=1{} global out.0+0x8 size=8 value=0x6 0x1 ",
           mask(" mask=0x2")),
       fmt::format(
           "line 12: atomic launch=0 block=0 warp=0 lane=0{} global tally.0+0x0 size=4 value=0x9 ",
           mask(" mask=0x1")),
       "kernel.exit launch=0 block=0 warp=0 lane=0", "kernel.exit launch=0 block=0 warp=0 lane=1"},
      true_events(experiment.truth(), every_kind())));
}

/// The stand-in accepts some PTX that a GPU wouldn't, so ptxas judges the text.
class RandomKernels : public testing::Test {
 protected:
  static constexpr const char* kPtxas = PTXPROBE_CUDA_BIN_DIR "/ptxas";

  void SetUp() override {
    if (!std::filesystem::exists(kPtxas)) GTEST_SKIP() << "no " << kPtxas;
  }
};

// The stand-in then refuses the machine code, and the agent falls back on the PTX.
TEST_F(RandomKernels, AssembleWhenProbed) {
  for (uint32_t seed = 0; seed < seed_count(3); ++seed) {
    SCOPED_TRACE(seed);
    expect_exact_events(Experiment(random_workload(seed)), every_kind(), {"--assembler", kPtxas});
  }
}

TEST_F(RandomKernels, AreValidPtx) {
  const test::TempDir dir;
  for (uint32_t seed = 0; seed < seed_count(24); ++seed) {
    const test::RunResult result =
        test::run({kPtxas, "-arch=sm_90", dir.write("k.ptx", random_workload(seed).ptx), "-o",
                   dir.file("k.cubin")});
    EXPECT_EQ(result.status, 0) << "seed " << seed << ": " << result.err;
  }
}

}  // namespace
}  // namespace ptxprobe::oracle
