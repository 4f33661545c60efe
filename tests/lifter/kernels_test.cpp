// Whole kernels, assembled and lifted, leave the same memory as their PTX does.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/lifter/runner.h"
#include "tests/oracle/random_kernel.h"

namespace ptxprobe::lifter {
namespace {

using oracle::Workload;

/// `in`, `out` and `sums`, one after another.
std::vector<uint32_t> run_workload(const Device& device, const Workload& workload,
                                   const std::string& image) {
  constexpr size_t kInputWords = 4096;
  const uint32_t blocks = workload.grid[0] * workload.grid[1] * workload.grid[2];
  const size_t output_words = size_t{16} * blocks * workload.block_threads();
  std::vector<uint32_t> memory(kInputWords + output_words + 16);
  std::generate_n(memory.begin(), kInputWords, std::mt19937(workload.seed));
  CUdeviceptr out = device.buffer() + 4 * kInputWords;
  CUdeviceptr sums = out + 4 * output_words;
  return device.run(Device::load(image), workload.kernel, workload.grid, workload.block, 0, memory,
                    {&out, &sums});
}

void expect_same(const std::vector<uint32_t>& wanted, const std::vector<uint32_t>& got) {
  const size_t at = std::ranges::mismatch(wanted, got).in1 - wanted.begin();
  if (at != wanted.size())
    ADD_FAILURE() << fmt::format("word {} is {:#x}, not {:#x}", at, got[at], wanted[at]);
}

class Kernels : public testing::TestWithParam<uint32_t> {
 protected:
  void SetUp() override {
    if (Device().real_sm().value_or(GetParam()) != GetParam()) GTEST_SKIP() << "for another GPU";
  }

  /// Returns how many were lifted.
  static size_t compare(const std::vector<Workload>& workloads) {
    const Device device;
    std::vector<std::string> cubins;
    cubins.reserve(workloads.size());
    // The interpreter never fuses a multiply with an add.
    for (const Workload& workload : workloads)
      cubins.push_back(
          assemble(workload.ptx, {GetParam()}, {"--fmad=false", "--entry=" + workload.kernel}));
    const std::vector<LiftedModule> modules = lift_modules(cubins);
    size_t lifted = 0;
    std::vector<std::string> reassembled;
    std::vector<std::pair<const Workload*, std::vector<uint32_t>>> results;
    for (size_t i = 0; i < workloads.size(); ++i) {
      const Workload& workload = workloads[i];
      SCOPED_TRACE(fmt::format("{} with seed {}", workload.kernel, workload.seed));
      dump(fmt::format("{}-{}-{}.original.ptx", workload.kernel, workload.seed, GetParam()),
           workload.ptx);
      dump(fmt::format("{}-{}-{}.ptx", workload.kernel, workload.seed, GetParam()), modules[i].ptx);
      if (modules[i].refusals.contains(workload.kernel)) {
        EXPECT_EQ(modules[i].refusals.at(workload.kernel), "it is recursive");
        continue;
      }
      ++lifted;
      const std::string again = assemble_lifted(modules[i].ptx, {GetParam()});
      const auto wanted =
          run_workload(device, workload, device.real_sm() ? cubins[i] : workload.ptx);
      const auto got = run_workload(device, workload, device.real_sm() ? again : modules[i].ptx);
      expect_same(wanted, got);
      if (device.real_sm()) continue;
      reassembled.push_back(again);
      results.emplace_back(&workload, wanted);
    }
    if (device.real_sm()) return lifted;
    // What ptxas makes of the lifted PTX can be judged by lifting that too.
    const std::vector<LiftedModule> second = lift_modules(reassembled);
    for (size_t i = 0; i < second.size(); ++i) {
      const auto& [workload, wanted] = results[i];
      SCOPED_TRACE(fmt::format("{} with seed {}, lifted twice", workload->kernel, workload->seed));
      if (second[i].refusals.empty())
        expect_same(wanted, run_workload(device, *workload, second[i].ptx));
    }
    return lifted;
  }
};

TEST_P(Kernels, RandomOnes) {
  const char* seeds = std::getenv("PTXPROBE_ORACLE_SEEDS");
  std::vector<Workload> workloads;
  for (uint32_t seed = 1; seed <= (seeds != nullptr ? std::stoul(seeds) : 24); ++seed)
    workloads.push_back(oracle::random_workload(seed));
  EXPECT_GT(compare(workloads), workloads.size() / 2);
}

TEST_P(Kernels, FromNvcc) {
  std::vector<Workload> workloads;
  const Workload any = oracle::compiled_workload("", {2, 1, 1}, {64, 1, 1});
  for (const ptxparse::Item& item : ptxparse::parse(any.ptx).items) {
    const auto* function = std::get_if<ptxparse::Function>(&item);
    if (function != nullptr && function->is_kernel)
      workloads.emplace_back(any).kernel = function->name;
  }
  EXPECT_GT(compare(workloads), workloads.size() / 2);
}

// As Triton passes a tensor map. ptxas pads before it, where the parameters start at 0x210.
TEST_P(Kernels, TheAddressOfAnAlignedParameter) {
  const std::string cubin = assemble(R"(.version 8.4
.target sm_80
.address_size 64
.visible .entry k(.param .align 64 .b8 first[8], .param .u64 second) {
  .reg .b64 %at, %out;
  mov.u64 %at, second; cvta.param.u64 %at, %at; ld.volatile.u64 %at, [%at];
  ld.param.u64 %out, [first]; st.global.u64 [%out], %at;
})",
                                     {GetParam()});
  const std::string ptx = lift_modules({cubin})[0].ptx;
  const Device device;
  uint64_t second = 0x700000005;
  EXPECT_EQ(device.run(Device::load(device.real_sm() ? assemble(ptx, {GetParam()}) : ptx), "k",
                       {1, 1, 1}, {1, 1, 1}, 0, {0, 0}, {&second}),
            (std::vector<uint32_t>{5, 7}));
}

INSTANTIATE_TEST_SUITE_P(Lifted, Kernels, testing::ValuesIn(kLiftedArchitectures),
                         testing::PrintToStringParamName());

}  // namespace

}  // namespace ptxprobe::lifter
