// Each check names a planted fault first, and is quiet once that is fixed. See planted/.
#include <gmock/gmock.h>

#include "tests/gpu/builtins_test.h"
#include "tests/gpu/framework_programs.h"
#include "tests/support/marked_lines.h"

namespace ptxprobe::test {
namespace {

using testing::ContainsRegex;

struct PlantedFault {
  std::string check;
  std::string name;
  std::string message;  ///< A regular expression for a part of it.

  friend void PrintTo(const PlantedFault& fault, std::ostream* out) { *out << fault.name; }
};

// clang-format off
const PlantedFault kCudaFaults[] = {
    {"nan", "zero_by_zero", R"(made a NaN from finite inputs \(0, 0\) \(launch 0, block 1, thread 71;)"},
    {"nan", "negative_root", R"(made a NaN from finite inputs \(-1\))"},
    {"nan", "log_of_zero", "an Inf.*led to a NaN at nan.cu"},
    {"nan", "after_a_sigmoid", "made an Inf from finite inputs .*block 0, thread 6;"},
    {"nan", "masked_row", R"(made a NaN from an Inf \(-?inf, -inf\))"},
    {"nan", "through_shared_memory", "made an Inf .*led to a NaN.*block 0, thread 8;"},
    {"nan", "in_a_loop", "made an Inf from finite inputs"},
    {"nan", "half_overflow", "made an Inf from finite inputs"},
    {"nan", "packed_halves", R"(made an Inf from finite inputs \(256, 256.*block 1, thread 127;)"},
    {"nan", "bfloat_overflow", "made an Inf from finite inputs"},
    {"nan", "double_overflow", R"(made an Inf from finite inputs \([0-9.]+e\+20)"},
    {"nan", "fp8_nan", R"(made a NaN from finite inputs \(-1\))"},
    {"nan", "atomic_sum", "made an Inf from finite inputs"},
    {"nan", "two_results_in_place", R"(made an Inf from finite inputs \(12, 0\).*block 0, thread 5;)"},
    {"nan", "loaded_after_a_store", R"(made an Inf from finite inputs \(3, 0\).*block 0, thread 11;)"},
    {"nan", "pivot_overwritten", R"(made an Inf from finite inputs \(101, 0\).*block 0, thread 100;)"},
    {"nan", "index_overwritten", R"(made an Inf from finite inputs \(5, 0\).*block 0, thread 12;)"},
    {"nan", "early_in_a_sum", R"(made an Inf from finite inputs \(7, 0\))"},
    {"nan", "in_one_branch", R"(made a NaN from finite inputs .*block 0, thread 100;)"},
    {"nan", "among_many_values", R"(made an Inf from finite inputs \(9, 0\).*thread 13;)"},
    {"nan", "passed_to_a_function", R"(made an Inf from finite inputs \(4, 0\).*block 0, thread 14;)"},
    {"nan", "beside_a_masked_overflow", R"(made an Inf from finite inputs \(6, 0\).*block 0, thread 16;)"},
    {"nan", "fused_variance", R"(made a NaN from finite inputs \(-[0-9.]+e-0[78]\).*block 0, thread 18;)"},
    {"nan", "among_other_types", R"(made an Inf from finite inputs.*block 0, thread 20;)"},
    {"nan", "copied_from_the_host", "loaded a NaN from argument 0 .*written by a copy from the host.*thread 77;"},
    {"nan", "earlier_launch", "made an Inf .*led to a NaN at nan.cu:[0-9]+ in centre.*launch 0, block 0, thread 4;"},
    {"out-of-bounds", "read_past", "load goes 4 bytes past the end of argument 0 .an allocation of 1,024 bytes.*block 1, thread 127;"},
    {"out-of-bounds", "write_past", "store goes 4 bytes past the end of argument 1"},
    {"out-of-bounds", "read_before", "load goes 4 bytes before the start of argument 0"},
    {"out-of-bounds", "into_a_neighbour", "load goes .* of argument 0"},
    {"out-of-bounds", "wide_load", "16-byte load goes 16 bytes past the end of argument 0"},
    {"out-of-bounds", "loop_bound", "load goes 4 bytes past the end of argument 0"},
    {"out-of-bounds", "histogram_bin", "atomic goes 4 bytes past the end of argument 1"},
    {"out-of-bounds", "chosen_pointer", "load goes 4 bytes past the end of argument 0"},
    {"out-of-bounds", "global_array", "store goes 4 bytes past the end of .*64 bytes"},
    {"out-of-bounds", "shared_array", "load goes 4 bytes past the end of .*512 bytes"},
    {"out-of-bounds", "dynamic_shared_array", "load goes 4 bytes past the end of .*5(12|28) bytes"},
    {"out-of-bounds", "local_array", "load goes 4 bytes past the end of .*256 bytes"},
    {"out-of-bounds", "far_away", "store goes 1,099,511,6.* past the end of argument 1"},
    {"out-of-bounds", "after_free", "load is in freed memory: argument 0"},
    {"out-of-bounds", "null_pointer", "where there is no memory"},
    {"out-of-bounds", "loaded_pointer", "store goes 4 bytes past the end of .*1,024 bytes"},
    {"races", "no_barrier", "writes shared memory that warp . reads at races.cu:7"},
    {"races", "tile_reused", "writes shared memory that warp . reads"},
    {"races", "only_a_warp_barrier", "warp 1 writes shared memory that warp 0 reads"},
    {"races", "two_writers", "writes shared memory that warp . writes"},
    {"races", "counter_not_yet_zero", "warp 0 writes shared memory that warp . updates"},
    {"races", "wrong_named_barrier", "writes shared memory that warp . reads"},
    {"races", "arrives_too_early", "warp 0 writes shared memory that warp . reads"},
    {"races", "copy_not_awaited", "an asynchronous copy of warp . writes"},
    {"hang", "flag_never_set", "In blocks 0-1, warps 1-2 are at barrier 1, .*; warp 0 is in the loop .*; warp 3 has exited"},
    {"hang", "lock_not_released", "In block ., warp 0 is in the loop .*; warps 1-3 have exited"},
    {"hang", "too_few_arrivals", "warps 1-3 are at an mbarrier .hang.cu:27.; warp 0 has exited"},
    {"hang", "bytes_never_come", "warps 0-3 are at an mbarrier .hang.cu:38."},
    {"hang", "never_converges", "warps 0-3 are in the loop"},
};

const PlantedFault kFrameworkFaults[] = {
    {"nan", "triton_empty_row", R"(made a NaN from an Inf \(-inf, -inf\))"},
    {"nan", "triton_product", "made an Inf"},
    {"nan", "torch_entropy", "an Inf.*led to a NaN at frameworks.py"},
    {"nan", "torch_masked_row", "made a NaN from an Inf"},
    {"nan", "torch_half_cast", "made an Inf from finite inputs.*led to a NaN"},
    {"nan", "torch_flash_attention", "flash_fwd.*made an Inf"},
    {"nan", "torch_cublas_overflow", R"(loaded an Inf .*last written by launch .*\(not checked\) at frameworks.py)"},
    {"nan", "torch_never_written", "loaded a NaN .*which no launch or copy has written"},
    {"nan", "torch_through_cublas", "made a NaN from finite inputs"},
    {"nan", "torch_nan_in_a_graph", "made an Inf .*led to a NaN"},
    {"out-of-bounds", "triton_bad_mask", "store goes 4 bytes past the end of argument 0 .a tensor of 4,000 bytes, allocated at frameworks.py"},
    {"out-of-bounds", "triton_bad_stride", "load goes .* past the end of argument 0 .a tensor of 4,096 bytes"},
    {"out-of-bounds", "triton_freed_tensor", "load is in freed memory: argument 0 .a tensor, .*freed at frameworks.py"},
    {"out-of-bounds", "triton_overrun_in_a_graph", "load goes 4 bytes past the end of argument 0 .a tensor of 400 bytes"},
    {"out-of-bounds", "torch_short_storage", "past the end of .*a tensor of 3,600 bytes"},
    {"out-of-bounds", "cupy_overrun", "store goes 4 bytes past the end of argument 0 .a tensor of 400 bytes"},
    {"hang", "triton_spin", "are in the loop"},
};
// clang-format on

class Planted : public GpuTest, public testing::WithParamInterface<PlantedFault> {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && gpu().major_version != 9) GTEST_SKIP() << "needs compute capability 9.0";
  }

  static ProbedRun check(const Words& command, Words options = {}) {
    options.insert(options.end(), {"-p", GetParam().check});
    if (GetParam().check == "hang") options.insert(options.end(), {"-D", "hang_seconds=1"});
    if (on_standin()) options.insert(options.end(), {"--assembler", "driver"});
    // The stand-in moves warps between slots far more often than a GPU does.
    return run_probed(ptxprobe_path(), options, command,
                      {.environment = {"PTXPROBE_STANDIN_MIGRATE=0"}, .timeout_seconds = 150});
  }

  static void expect_found(const ProbedRun& found, const std::string& file) {
    ASSERT_FALSE(found.findings.empty()) << brief(found.process);
    const Row& first = found.findings.front();
    EXPECT_EQ(first.key.at("line"), line_marked(file, GetParam().name)) << first.message;
    EXPECT_THAT(first.message, ContainsRegex(GetParam().message));
    EXPECT_EQ(found.findings.size(), 1U) << testing::PrintToString(messages(found));
  }

  static void expect_quiet(Words command, const Words& options = {}) {
    command.emplace_back("--fixed");
    const ProbedRun fixed = check(command, options);
    EXPECT_EQ(messages(fixed), Words());
    EXPECT_EQ(fixed.process.status, 0) << brief(fixed.process);
    EXPECT_EQ(fixed.process.out, run(command).out);
    EXPECT_NE(fixed.summary.launches_probed, 0U) << brief(fixed.process);
    EXPECT_EQ(fixed.summary.gaps, Words());
  }
};

class PlantedInCuda : public Planted {
 protected:
  const Words command_ = {program("planted-faults"), GetParam().check, GetParam().name};
  const std::string file_ = script("planted/" + GetParam().check + ".cu");
};

TEST_P(PlantedInCuda, IsNamed) {
  if (GetParam().name == "fused_variance" && on_standin()) GTEST_SKIP() << "needs ptxas's fusion";
  const ProbedRun found = check(command_);
  expect_found(found, file_);
  if (GetParam().check == "nan") {
    EXPECT_EQ(found.process.out, run(command_).out);
  }
  if (GetParam().check == "hang") {
    EXPECT_THAT(found.process.err, ContainsRegex("hang: hang.cu:.* no progress for 1\\.. s"));
  }
  expect_quiet(command_);
}

TEST_P(PlantedInCuda, IsNamedInLiftedCodeInAGraph) {
  Words command = command_;
  command.emplace_back("--graph");
  expect_found(check(command, {"--code", "machine"}), file_);
  expect_quiet(command, {"--code", "machine"});
}

using PlantedInFrameworks = Planted;

TEST_P(PlantedInFrameworks, IsNamed) {
  if (on_standin() || !has_modules({"torch", "triton", "cupy"}))
    GTEST_SKIP() << "needs PyTorch, Triton and CuPy";
  const TempDir dir;
  const std::string file = dir.write("frameworks.py", read_file(script("planted/frameworks.py")));
  expect_found(check({"python3", file, GetParam().name}), file);
  expect_quiet({"python3", file, GetParam().name});
}

INSTANTIATE_TEST_SUITE_P(, PlantedInCuda, testing::ValuesIn(kCudaFaults),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, PlantedInFrameworks, testing::ValuesIn(kFrameworkFaults),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ptxprobe::test
