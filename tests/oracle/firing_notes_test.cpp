// Captures whose triggers run at their sites, and whose records are written later.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>
#include <tuple>

#include "tests/oracle/small_kernel.h"

namespace ptxprobe::oracle {
namespace {

// Thread t has its NaN in element t % 8, of either sign. Threads from 16 on have infinities
// instead, and the load skips thread 3.
TEST(FiringNotes, FindANanInAnyHalfOfAVector) {
  for (const auto& [type, infinity] : {std::pair{"bf16", 0x7f80}, {"f16", 0x7c00}}) {
    const std::string body = fmt::format(R"(.reg .b32 v<4>; .reg .b16 odd; .reg .b64 place;
      st.global.v4.b32 [q], {{0x{1:x}{1:x}, 0, 0x80003f80, 0}};
      and.b32 i, t, 7; mad.wide.u32 place, i, 2, q; and.b32 i, t, 8; shl.b32 i, i, 12;
      setp.lt.u32 g, t, 16; selp.b32 j, {1} + 1, {1}, g; or.b32 i, i, j; cvt.u16.u32 odd, i;
      st.global.b16 [place], odd; setp.ne.u32 g, t, 3;
      mov.b32 v0, 0; mov.b32 v1, 0; mov.b32 v2, 0; mov.b32 v3, 0;
      @g ld.global.v4.b32 {{v0, v1, v2, v3}}, [q];
      @g st.global.v4.b32 [q+16], {{t, t, t, t}}; @g st.global.v4.b32 [q+48], {{t, t, t, t}};
      fma.rn.{0}x2 v0, v0, v1, v2; fma.rn.{0}x2 v0, v0, v3, v3; st.global.b32 [q+32], v0;)",
                                         type, infinity);
    const Observation run = observe(
        body,
        R"(probes: [{at: memory, when: 'space == "global" && (access == "read" ? isnan(value) : addr == 0)', capture: [value]}])",
        "", 32, "sm_80");
    std::set<uint32_t> lanes;
    for (const test::Event& event : run.events) {
      EXPECT_TRUE(lanes.insert(event.lane).second);
      for (uint32_t i = 0; i < 8; ++i)
        EXPECT_EQ(event.fields["value"].at(i) == "nan", i == event.lane % 8) << event.fields;
    }
    EXPECT_THAT(lanes, testing::ElementsAre(0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15))
        << type;
  }
}

// More sites than a mask has bits and a batch has room, in a loop. They reuse their registers.
TEST(FiringNotes, KeepEachFiringsOwnInputs) {
  constexpr uint64_t kSites = 70;
  std::string body = "mov.u32 i, 0; again:";
  for (uint64_t site = 0; site < kSites; ++site) {
    body += fmt::format("mad.lo.u32 x, i, 1000, {}; add.u32 x, x, t; st.global.u32 [q+{}], x;\n",
                        site, site % 16 * 4);
  }
  body += "add.u32 i, i, 1; setp.lt.u32 g, i, 2; @g bra again;";
  const Observation run = observe(body, R"(probes:
  - {name: wide, at: store, when: value % 29 == 0, capture: {line: ptx_line, v: value, at: addr % 64}}
  - {name: first, at: store, level: warp, when: value % 1000 > 98, capture: {line: ptx_line, v: value}})");

  using Firing = std::tuple<std::string, uint64_t, uint64_t, uint64_t>;  // Line, lane and value.
  std::multiset<Firing> expected;
  for (uint64_t site = 0; site < kSites; ++site) {
    for (uint64_t lane = 0; lane < 32; ++lane) {
      for (const uint64_t value : {site + lane, 1000 + site + lane}) {
        if (value % 29 == 0) expected.emplace("wide", 10 + site, lane, value);
        if (value % 1000 == 99) expected.emplace("first", 10 + site, lane, value);
      }
    }
  }
  std::multiset<Firing> found;
  for (const test::Event& event : run.events) {
    found.emplace(event.probe, event.u64("line"), event.lane, event.u64("v"));
    if (event.probe != "wide") continue;
    EXPECT_EQ(event.u64("at"), (event.u64("line") - 10) % 16 * 4);
  }
  EXPECT_EQ(found, expected);
}

// The lanes that do not fire have noted nothing.
TEST(FiringNotes, AreNotForCapturesThatLookAtOtherLanes) {
  std::string body = "st.global.u32 [q], t; add.u32 x, t, 32;";
  for (int i = 0; i < 24; ++i) body += "st.global.u32 [q+4], x;";
  const Observation run = observe(body, R"(probes:
  - {at: store, when: value == 5, capture: {sum: warp_sum(value), lanes: active_lanes, n: sectors}})");
  EXPECT_EQ(fields_of(run), json(R"([{"sum": 496, "lanes": 32, "n": 32}])"));
}

}  // namespace
}  // namespace ptxprobe::oracle
