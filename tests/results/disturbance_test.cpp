// What is said of a twin's registers, spills and occupancy.

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "report/formats.h"
#include "tests/report/format_fixture.h"

namespace ptxprobe {
namespace {

using testing::HasSubstr;

/// Blocks of 8 warps in 64 slots: 8 fit with 32 registers, and 6 with 40.
Disturbance crowded(uint32_t holds_blocks_back) {
  return {"k", 1, {0, 24}, {256, 64, {32, 0, 8}, {40, 48, 6}, holds_blocks_back}};
}

nlohmann::json summarised(std::vector<Disturbance> kernels) {
  test::Export out(report::ReportFormat::Json);
  return nlohmann::json::parse(
      test::read_file(out.finish({.kernels = std::move(kernels)})))["kernels"];
}

TEST(Disturbance, JsonGivesBothSides) {
  Disturbance odd = crowded(0);
  odd.kernel = "a\"b";
  EXPECT_EQ(summarised({odd}), nlohmann::json::parse(R"([{
    "kernel": "a\"b", "spec": 1, "block_threads": 256,
    "before": {"registers": 32, "spill_bytes": 0, "local_bytes": 0, "blocks_per_sm": 8, "occupancy": 1},
    "after": {"registers": 40, "spill_bytes": 24, "local_bytes": 48, "blocks_per_sm": 6, "occupancy": 0.75}
  }])"));
  EXPECT_EQ(summarised({}).dump(), "[]");
}

TEST(Disturbance, WithoutPtxasOnlyTheAbsenceOfSpillsIsKnown) {
  Disturbance assembled_by_driver = crowded(0);
  assembled_by_driver.spills = {};
  const auto entry = summarised({assembled_by_driver}).at(0);
  EXPECT_EQ(entry["before"]["spill_bytes"], 0);
  EXPECT_EQ(entry["after"]["spill_bytes"], nullptr);
  EXPECT_THAT(assembled_by_driver.text(), HasSubstr("spills 0 -> ? bytes"));
}

TEST(Disturbance, APartWarpTakesAWholeSlot) {
  const Disturbance small{"k", 1, {}, {33, 64, {32, 0, 16}, {32, 0, 8}}};
  EXPECT_THAT(small.text(), HasSubstr("occupancy 50% -> 25% with blocks of 33 threads"));
}

TEST(Disturbance, WarnsOnlyIfALaunchIsHeldBack) {
  EXPECT_EQ(crowded(0).warning(), std::nullopt);
  EXPECT_THAT(crowded(1).warning().value_or(""),
              HasSubstr("k: with probes it has 40 registers, not 32, and its occupancy falls from "
                        "100% to 75%"));
}

TEST(Disturbance, EqualEntriesOfManyProcessesAreKeptOnce) {
  Disturbance other = crowded(0);
  other.kernel = "a";
  Results all;
  for (const Disturbance& each : {crowded(0), other, crowded(1), crowded(0)}) {
    all.add(each);
  }
  EXPECT_EQ(all.kernels, (std::vector{other, crowded(1)}));
}

}  // namespace
}  // namespace ptxprobe
