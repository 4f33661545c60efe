#include "tests/oracle/small_kernel.h"

#include <fmt/core.h>

namespace ptxprobe::oracle {

using test::Json;

Observation observe(const std::string& body, const std::string& spec, const std::string& functions,
                    uint32_t threads, const std::string& target) {
  const Experiment experiment({.ptx = fmt::format(R"(.version 7.8
.target {}
.address_size 64
.visible .const .u32 table[2] = {{5, 6}}; .visible .global .u32 tally[1];
.shared .align 128 .b8 tile[8192];
{}
.visible .entry k(.param .u64 in, .param .u64 out, .param .u64 sums) {{
  .reg .b32 t, i, j, x, y, z, w; .reg .f32 a, b, c; .reg .b64 q, d; .reg .pred g, h; .reg .b16 e;
  ld.param.u64 q, [out]; mov.u32 t, %tid.x; mad.wide.u32 q, t, 64, q;
{}
}})",
                                                  target, functions, body),
                               .block = {threads, 1, 1}});
  Observation observation = experiment.run_probed(spec);
  EXPECT_TRUE(same_memory(experiment.truth().memory, observation.memory));
  EXPECT_EQ(observation.summary.launches_probed, 1U) << test::brief(observation.process);
  return observation;
}

Json fields_of(const Observation& observation, const char* probe) {
  std::vector<Json> all;
  for (const test::Event& event : observation.events_of(probe)) all.push_back(event.fields);
  std::ranges::sort(all);
  return all;
}

}  // namespace ptxprobe::oracle
