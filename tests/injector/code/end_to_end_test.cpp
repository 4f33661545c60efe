// `code` through ptxprobe, on the stand-in.
#include <gmock/gmock.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/oracle/workload.h"

namespace ptxprobe::oracle {
namespace {

/// Thread t stores t in out[t], and then loads it back.
constexpr const char* kKernel = R"(.version 6.3
.target sm_70
.address_size 64
.global .u32 table[4];
.global .u32 tally[4];
.visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {
  .reg .b32 %t; .reg .b64 %a;
  ld.param.u64 %a, [out];
  mov.u32 %t, %tid.x;
  mad.wide.u32 %a, %t, 4, %a;
  st.global.u32 [%a], %t;
  ld.global.u32 %t, [%a];
  ret;
})";
constexpr uint32_t kThreads = 64;

Observation probed(const std::string& spec) {
  return Experiment({.ptx = kKernel, .block = {kThreads, 1, 1}}).run_probed(spec);
}

TEST(EndToEnd, ATriggerAndACaptureCallTheCode) {
  const Observation run = probed(R"(probes:
  - name: custom
    at: store
    code: |
      __device__ bool odd_parity(unsigned long long a) { return __popcll(a) & 1; }
      double wave(int t) { return sin(t * 1e10); }
    when: odd_parity(addr)
    capture: {addr: addr, wave: wave(tid.x)}
)");
  const auto buffer = std::ranges::find(run.memory, "out.0", &Memory::name);
  ASSERT_NE(buffer, run.memory.end());
  const uint64_t out = buffer->address;
  std::vector<uint64_t> expected;
  for (uint64_t address = out; address < out + 4 * kThreads; address += 4) {
    if (std::popcount(address) % 2 == 1) expected.push_back(address);
  }
  std::vector<uint64_t> found;
  for (const test::Event& event : run.events) {
    found.push_back(event.u64("addr"));
    EXPECT_NEAR(event.fields.at("wave").get<double>(), std::sin(event.thread(kThreads) * 1e10),
                1e-15);
  }
  EXPECT_THAT(found, testing::UnorderedElementsAreArray(expected));
}

TEST(EndToEnd, AShortCircuitGuardsAPointer) {
  // Even threads have a null pointer, which the stand-in would fault on.
  const Observation run = probed(R"(probes:
  - name: peek
    at: load
    code: "unsigned peek(const unsigned* p) { return *p; }"
    when: tid.x % 2 == 1 && peek(addr * (tid.x % 2)) > 40
    aggregate: {n: count(), total: sum(peek(addr * (tid.x % 2)))}
)");
  EXPECT_EQ(run.total("peek", "n"), 12);  // 41, 43, ..., 63.
  EXPECT_EQ(run.total("peek", "total"), 12 * (41 + 63) / 2);
}

TEST(EndToEnd, CheckPointsIntoTheSpec) {
  const test::TempDir dir;
  const std::string spec = dir.write("spec.yaml", R"(probes:
  - name: custom
    at: store
    code: |
      bool odd(unsigned long long a) {
        return b & 1;
      }
    when: odd(addr)
    capture: [addr]
)");
  const test::RunResult result = test::run({PTXPROBE, "check", "--spec", spec});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, testing::StartsWith(spec + ":6:16: error: "));
  EXPECT_THAT(result.err, testing::HasSubstr("\"b\" is undefined"));
}

}  // namespace
}  // namespace ptxprobe::oracle
