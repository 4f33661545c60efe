// What the tests of the tuned code's shortcuts share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <regex>
#include <string>

#include "tests/oracle/compare.h"

namespace ptxprobe::oracle {

/// Each sets %i to an index below 256.
inline constexpr std::array kPatterns = {
    "mov.u32 %i, %lane;",
    "mov.u32 %i, 3;",
    "sub.u32 %i, 40, %lane;",
    "shr.u32 %i, %lane, 1;",
    "and.b32 %i, %lane, 29;",
    "mul.lo.u32 %i, %lane, 2;",
    "mul.lo.u32 %i, %lane, 8;",
    "mul.lo.u32 %i, %lane, 8; xor.b32 %i, %i, 88;",
    "mul.lo.u32 %i, %lane, 37; and.b32 %i, %i, 255;",
    "mul.lo.u32 %i, %lane, %lane; and.b32 %i, %i, 255;",
    "shr.u32 %i, %lane, 3; xor.b32 %i, %i, %lane;",
};

/// `body` has %lane, %t (the thread), %in and %tile, and scratch registers.
inline Workload kernel_of(const std::string& body, uint32_t threads) {
  return {.ptx = R"(.version 7.8
    .target sm_80
    .address_size 64
    .visible .const .u32 table[2]; .visible .global .u32 tally[1];
    .visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {
      .shared .align 16 .b8 tile[8192];
      .reg .b32 %lane, %t, %tile, %i, %s, %u, %x<4>; .reg .b64 %in, %a, %b; .reg .pred %p;
      ld.param.u64 %in, [in]; mov.u32 %lane, %laneid; mov.u32 %t, %tid.x; mov.u32 %tile, tile;
      )" + body + "\nret;\n}",
          .grid = {2, 1, 1},
          .block = {threads, 1, 1}};
}

/// States the size of its blocks, as Triton does. Its probes may then count on whole warps.
inline Workload with_reqntid(Workload workload) {
  const size_t body = workload.ptx.find('{', workload.ptx.find(".entry"));
  workload.ptx.insert(body, ".reqntid " + std::to_string(workload.block_threads()) + ' ');
  return workload;
}

/// How often the twin calls functions whose names start with `callee`.
inline ptrdiff_t calls_in_twin(const Workload& workload, const std::string& spec,
                               const std::string& callee) {
  Experiment experiment(workload);
  experiment.dump_twin();
  experiment.run_probed(spec);
  const std::string twin = experiment.dumped_twin();
  const std::regex call("call.uni [^;]*__ptxprobe_" + callee);
  return std::distance(std::sregex_iterator(twin.begin(), twin.end(), call), {});
}

inline void expect_as_naive(const Workload& workload, const std::string& probes,
                            size_t least_rows) {
  const Experiment experiment(workload);
  const Lines tuned = rows_of(experiment.run_probed("probes:\n" + probes, {"--strict"}));
  EXPECT_GE(tuned.size(), least_rows);
  EXPECT_TRUE(same_lines(rows_of(experiment.run_probed("probes:\n" + probes, {"--naive"})), tuned));
}

}  // namespace ptxprobe::oracle
