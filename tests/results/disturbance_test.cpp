// What is said of a twin's registers, spills and occupancy.
#include "report/disturbance.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

namespace ptxprobe::cli {
namespace {

using testing::HasSubstr;

/// Blocks of 8 warps in 64 slots: 8 fit with 32 registers, and 6 with 40.
Disturbance crowded(uint32_t holds_blocks_back) {
  return {"k", 1, {0, 24}, {256, 64, {32, 0, 8}, {40, 48, 6}, holds_blocks_back}};
}

TEST(Disturbance, JsonGivesBothSides) {
  Disturbance odd = crowded(0);
  odd.kernel = "a\"b";
  EXPECT_EQ(nlohmann::json::parse(disturbances_json({odd})), nlohmann::json::parse(R"([{
    "kernel": "a\"b", "spec": 1, "block_threads": 256,
    "before": {"registers": 32, "spill_bytes": 0, "local_bytes": 0, "blocks_per_sm": 8, "occupancy": 1},
    "after": {"registers": 40, "spill_bytes": 24, "local_bytes": 48, "blocks_per_sm": 6, "occupancy": 0.75}
  }])"));
  EXPECT_EQ(disturbances_json({}), "[]");
}

TEST(Disturbance, WithoutPtxasOnlyTheAbsenceOfSpillsIsKnown) {
  Disturbance assembled_by_driver = crowded(0);
  assembled_by_driver.spills = {};
  const auto entry = nlohmann::json::parse(disturbances_json({assembled_by_driver})).at(0);
  EXPECT_EQ(entry["before"]["spill_bytes"], 0);
  EXPECT_EQ(entry["after"]["spill_bytes"], nullptr);
  EXPECT_THAT(describe(assembled_by_driver), HasSubstr("spills 0 -> ? bytes"));
}

TEST(Disturbance, APartWarpTakesAWholeSlot) {
  const Disturbance small{"k", 1, {}, {33, 64, {32, 0, 16}, {32, 0, 8}}};
  EXPECT_THAT(describe(small), HasSubstr("occupancy 50% -> 25% with blocks of 33 threads"));
}

TEST(Disturbance, WarnsOnlyIfALaunchIsHeldBack) {
  EXPECT_EQ(occupancy_warning(crowded(0)), std::nullopt);
  EXPECT_THAT(occupancy_warning(crowded(1)).value_or(""),
              HasSubstr("k: with probes it has 40 registers, not 32, and its occupancy falls from "
                        "100% to 75%"));
}

TEST(Disturbance, EqualEntriesOfManyProcessesAreKeptOnce) {
  Disturbance other = crowded(0);
  other.kernel = "a";
  std::vector<Disturbance> all;
  for (const Disturbance& each : {crowded(0), other, crowded(1), crowded(0)}) {
    add_disturbance(all, each);
  }
  EXPECT_EQ(all, (std::vector{other, crowded(1)}));
}

}  // namespace
}  // namespace ptxprobe::cli
