// The scenarios under `--code machine`. Each checks its own results.
#include "tests/gpu/gpu_test.h"
#include "tests/gpu/nsight_compute.h"

namespace ptxprobe::test {
namespace {

Words lifted(Words options) {
  options.insert(options.end(), {"--code", "machine"});
  return options;
}

class LiftedScenario : public GpuTest, public testing::WithParamInterface<const char*> {};

TEST_P(LiftedScenario, GivesTheSameResultsUnderProbes) {
  if (!supports(GetParam())) GTEST_SKIP() << "needs another GPU";
  const Words command = scenario_command(GetParam());
  const RunResult plain = run(command);
  ASSERT_EQ(plain.status, 0);
  const Probed probed = probe_only(
      lifted(inline_spec(
          {"{name: accesses, at: memory, when: lane == 3 && hits < 4, capture: [addr]}",
           "{name: all, at: instruction, by: [machine_opcode], aggregate: {n: count()}}"})),
      command);
  EXPECT_EQ(probed.process.out, plain.out);
  EXPECT_GT(probed.total("all", "n", {{"machine_opcode", "EXIT"}}), 0U);
  for (const Skipped& each : probed.summary.skipped)
    ADD_FAILURE() << each.kernel << ": " << each.reason;
}

INSTANTIATE_TEST_SUITE_P(
    Lifted, LiftedScenario,
    testing::Values("variables", "generic_constant", "device_printf", "large_sines", "fused_pairs",
                    "carry_chain", "overwritten_address", "guarded_accesses", "exit_in_callee",
                    "return_before_barrier", "return_before_shuffle", "generic_spaces",
                    "typed_values", "atomics", "parameters", "many_registers", "cooperative",
                    "large_shared", "clusters", "graph_captured", "warp_specialised", "wgmma_nan",
                    "staggered_exits", "tile_product", "zero_fill", "bulk_copies", "late_arrival",
                    "distributed_shared_memory", "merged_accesses", "dependent_launch",
                    "thrust_and_cub"),
    [](const auto& each) { return each.param; });

using LiftedAccuracy = GpuTest;

TEST_F(LiftedAccuracy, EachInstructionRunsInAsManyLanesAsNsightComputeSays) {
  for (const auto& [name, kernel] : {std::pair("guarded_accesses", "load_or_store"),
                                     {"return_before_barrier", "reverse_first_40"},
                                     {"atomics", "use_atomics"},
                                     {"tile_product", "multiply_tiles"}}) {
    SCOPED_TRACE(name);
    NsightCompute ncu;
    const auto rows = ncu.by_instruction(kernel, scenario_command(name));
    if (!rows) GTEST_SKIP() << ncu.obstacle();
    const Probed run = probe_only(
        lifted(inline_spec({"{name: all, at: instruction, by: [pc], aggregate: {n: count()}}"})),
        scenario_command(name));
    ASSERT_GT(rows->size(), 8U);
    for (size_t i = 0; i < rows->size(); ++i) {
      EXPECT_EQ(run.total("all", "n", {{"pc", 16 * i}}),
                rows->at(i).number("Predicated-On Thread Instructions Executed"))
          << rows->at(i).text("Source");
    }
  }
}

TEST_F(LiftedAccuracy, BankConflictsOfRegisterTiledProductsAreTheHardwares) {
  const std::string conflicts = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum";
  const std::string loads = "smsp__inst_executed_op_shared_ld.sum";
  const Words command = scenario_command("merged_accesses");
  NsightCompute ncu;
  const auto launches = ncu.by_launch("tiled_product", {conflicts, loads}, command);
  if (!launches) GTEST_SKIP() << ncu.obstacle();
  ASSERT_EQ(launches->size(), 3U);
  const Probed run = probe(
      inline_spec({R"({name: loads, at: load, when: space == "shared", level: warp, by: [launch],
                                          aggregate: {n: count(), conflicts: sum(bank_conflicts)}})"},
                  {"-p", "bank-conflicts"}),
      command);
  for (unsigned launch = 0; launch < 3; ++launch) {
    EXPECT_EQ(run.total("loads", "n", {{"launch", launch}}), launches->at(launch).number(loads));
    EXPECT_EQ(run.total("loads", "conflicts", {{"launch", launch}}),
              launches->at(launch).number(conflicts));
  }
}

}  // namespace
}  // namespace ptxprobe::test
