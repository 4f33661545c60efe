// The summary and -v say what a twin takes of a multiprocessor, beside what its original does.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include "tests/oracle/compare.h"

namespace ptxprobe::oracle {
namespace {

using testing::HasSubstr;

constexpr const char* kPtxas = PTXPROBE_CUDA_BIN_DIR "/ptxas";

/// Volatile accesses keep their order, so all the values are live at once.
Workload holding(int count, uint32_t blocks) {
  std::string loads;
  std::string stores;
  for (int i = 0; i < count; ++i) {
    loads += fmt::format("ld.volatile.global.u32 %v{}, [%in+{}];\n", i, 4 * i);
    stores += fmt::format("st.volatile.global.u32 [%out+{}], %v{};\n", 4 * i, i);
  }
  return {.ptx = fmt::format(R"(.version 7.8
    .target sm_75
    .address_size 64
    .visible .const .u32 table[2]; .visible .global .u32 tally[1];
    .visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {{
      .reg .b32 %v<99>; .reg .b64 %in, %out;
      ld.param.u64 %in, [in]; ld.param.u64 %out, [out];
      {}{}
    }})",
                             loads, stores),
          .grid = {blocks, 1, 1},
          .block = {128, 1, 1}};
}

test::Json kernels_of(const Experiment& experiment) {
  const std::string results = test::read_file(experiment.dir().file("results"));
  return test::Json::parse(results.substr(results.rfind(R"({"type":"summary")"))).at("kernels");
}

TEST(Footprints, ALightProbeKeepsOccupancyAndSpillsNothing) {
  Experiment experiment(holding(2, 2));
  experiment.environment = {"PTXPROBE_CACHE_DIR=" + experiment.dir().file("twins"),
                            "PTXPROBE_CACHE_SIZE=16M"};
  const char* spec = "probes: [{at: load, aggregate: {n: count()}}]";
  for (const char* origin : {"bytes of spills (", "from the cache"}) {
    const Observation run = experiment.run_probed(spec, {"-v", "--assembler", kPtxas});
    EXPECT_THAT(run.process.err, HasSubstr(origin));
    EXPECT_THAT(run.process.err, HasSubstr("spills 0 -> 0 bytes"));
    EXPECT_THAT(run.process.err, HasSubstr("occupancy 100% -> 100% with blocks of 128 threads"));
    EXPECT_TRUE(run.summary.warnings.empty());

    const test::Json kernels = kernels_of(experiment);
    ASSERT_EQ(kernels.size(), 1U);
    EXPECT_EQ(kernels[0].at("kernel"), "k");
    EXPECT_EQ(kernels[0].at("block_threads"), 128);
    EXPECT_EQ(kernels[0].at("after").at("occupancy"), 1);
    EXPECT_GE(kernels[0].at("before").at("registers"), 2 + 2);
  }
}

// A record is put together in local memory.
TEST(Footprints, TheSpillsOfCodeThatTheDriverAssemblesAreNotMadeUp) {
  const Experiment experiment(holding(2, 1));
  experiment.run_probed("probes: [{at: load, capture: [addr]}]", {"--assembler", "driver"});
  const test::Json entry = kernels_of(experiment).at(0);
  EXPECT_EQ(entry.at("before").at("spill_bytes"), 0);
  EXPECT_GT(entry.at("after").at("local_bytes"), 0);
  EXPECT_EQ(entry.at("after").at("spill_bytes"), nullptr);
}

// Forty variables of 64 bits live from load to load: too many to spill for the sake of occupancy.
TEST(Footprints, AFallInOccupancyIsWarnedOf) {
  if (!on_real_gpu()) GTEST_SKIP() << "the stand-in allocates no registers";
  std::string variables;
  std::string sets;
  std::string sum = "0";
  for (int i = 0; i < 40; ++i) {
    variables += fmt::format("v{}: u64, ", i);
    sets += fmt::format("v{}: v{} * clock + value + {}, ", i, i, i);
    sum += fmt::format(" ^ v{}", i);
  }
  const Experiment experiment(holding(8, 4096));
  const Observation run =
      experiment.run_probed(fmt::format("vars: {{{}}}\nprobes:\n  - {{at: load, set: {{{}}}}}\n"
                                        "  - {{at: kernel.exit, aggregate: {{n: max({})}}}}\n",
                                        variables, sets, sum));
  const test::Json entry = kernels_of(experiment).at(0);
  ASSERT_LT(entry.at("after").at("occupancy"), entry.at("before").at("occupancy"));
  EXPECT_THAT(run.summary.warnings, testing::Contains(HasSubstr("its occupancy falls from 100%")));
}

}  // namespace
}  // namespace ptxprobe::oracle
