// The bins of the timeline and the heat map, against sums worked out event by event.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>
#include <span>
#include <thread>

#include "report/html/heat_map.h"
#include "report/html/spans.h"
#include "tests/report/html/made_up_run.h"

namespace ptxprobe::report {
namespace {

using collector::LaneWords;
using nlohmann::json;
using test::kEpoch;
using test::MadeUpRun;
using Point = std::pair<uint64_t, uint64_t>;

uint64_t u64(const json& digits) { return std::stoull(digits.get<std::string>()); }

/// The least shift, from `shift` on, that leaves `values` in at most `most` bins.
unsigned narrowest(const std::vector<uint64_t>& values, size_t most, unsigned shift) {
  for (;; ++shift) {
    std::set<uint64_t> bins;
    for (const uint64_t value : values) {
      if (bins.insert(value >> shift); bins.size() > most) break;
    }
    if (bins.size() <= most) return shift;
  }
}

/// Reads and writes, by the start of the column and of the row.
std::map<Point, Point> cells_of(const json& map) {
  std::map<Point, Point> cells;
  for (const json& column : map["columns"]) {
    const json& flat = column["cells"];
    for (size_t i = 0; i < flat.size(); i += 3) {
      cells[{u64(column["start"]), u64(map["rows"][flat[i].get<size_t>()])}] = {flat[i + 1],
                                                                                flat[i + 2]};
    }
  }
  return cells;
}

TEST(HeatMapBins, EachCellHoldsExactlyTheAccessesInIt) {
  MadeUpRun run({test::kTimedAccessProbe});
  const std::array sites = {run.add_site({.opcode = "ld.global.f32"}),
                            run.add_site({.opcode = "atom.global.add.u32"})};
  std::mt19937_64 random(1);
  const uint64_t buffers[] = {0x1000, 0x7F00'0000'0000, UINT64_MAX - 300'000};
  // The last two leave the bin and come back to it, or wrap around.
  const uint64_t steps[] = {0, 4, 4096, -uint64_t{8}, uint64_t{1} << 63, uint64_t{1} << 62};
  std::vector<uint64_t> times, addresses;
  std::vector<bool> writes;
  for (int i = 0; i < 1500; ++i) {
    std::array<uint64_t, 32> raw;
    for (uint64_t& word : raw) word = buffers[random() % 3] + random() % 300'000;
    const LaneWords address =
        i % 7 == 6 ? LaneWords{.raw = raw.data()} : LaneWords{raw[0], steps[i % 7]};
    const LaneWords time{kEpoch + random() % 1'000'000, i % 5 == 0 ? 100U : 0U};
    const uint32_t lanes = 1 + random() % 32;
    run.emit(sites[i % 2], lanes, {address, time});
    for (uint32_t rank = 0; rank < lanes; ++rank) {
      times.push_back(time.at(rank));
      addresses.push_back(address.at(rank));
      writes.push_back(i % 2 == 1);
    }
  }
  run.finish();
  const json map = run.data()["heatMaps"].at(0);

  const unsigned x = narrowest(times, HeatMap::kMostColumns, 0);
  const unsigned y = narrowest(addresses, HeatMap::kMostRows, HeatMap::kSectorShift);
  EXPECT_EQ(map["columnShift"], x);
  EXPECT_EQ(map["rowShift"], y);
  std::map<Point, Point> expected;
  for (size_t i = 0; i < times.size(); ++i) {
    Point& cell = expected[{times[i] >> x << x, addresses[i] >> y << y}];
    ++(writes[i] ? cell.second : cell.first);
  }
  EXPECT_TRUE(cells_of(map) == expected);
  EXPECT_EQ(u64(map["writes"]), static_cast<uint64_t>(std::ranges::count(writes, true)));
  EXPECT_EQ(u64(map["reads"]), static_cast<uint64_t>(std::ranges::count(writes, false)));
}

TEST(HeatMapBins, WithoutTimesLaunchesAreInOrderAndRecordsAsTheyArrived) {
  MadeUpRun run({"{at: memory, capture: [addr]}"});
  const auto* load = run.add_site({.opcode = "ld.global.u32"});
  const auto* store = run.add_site({.opcode = "st.global.u32"});
  run.emit(store, 8, {{0x7F00'0000'0000, 4}}, 5);
  run.emit(load, 16, {{0x100, 4}}, 2);
  run.emit(load, 1, {{0x100}}, 5);
  run.finish();
  const uint64_t launch = uint64_t{1} << 32;
  EXPECT_EQ(cells_of(run.data()["heatMaps"].at(0)),
            (std::map<Point, Point>{{{2 * launch, 0x100}, {8, 0}},
                                    {{2 * launch, 0x120}, {8, 0}},
                                    {{5 * launch, 0x7F00'0000'0000}, {0, 8}},
                                    {{5 * launch + 1, 0x100}, {1, 0}}}));
}

TEST(HeatMapBins, AnAddressThatIsUsedAgainHasAnAllocationForEachLaunch) {
  MadeUpRun run({test::kTimedAccessProbe});
  const auto* load = run.add_site({.opcode = "ld"});
  using enum abi::HostKind;
  run.host_event({.kind = Allocate, .launch = 0, .bytes = 512, .address = 0x4000});
  run.host_event({.kind = Allocate, .launch = 0, .bytes = 512, .address = 0x8000});  // Never used.
  run.emit(load, 1, {{0x4010}, {kEpoch}}, 0);
  run.host_event({.kind = Free, .launch = 1, .address = 0x4000});
  run.host_event({.kind = Allocate, .phase = "p", .launch = 1, .bytes = 64, .address = 0x4000});
  run.emit(load, 1, {{0x4010}, {kEpoch + 9}}, 3);
  run.finish();
  EXPECT_EQ(run.data()["heatMaps"].at(0)["allocations"], json::parse(R"([
      {"number":1,"address":"16384","bytes":"512","firstLaunch":0,"endLaunch":1,"phase":""},
      {"number":3,"address":"16384","bytes":"64","firstLaunch":1,"endLaunch":4,"phase":"p"}])"));
}

TEST(HeatMapBins, SinksOnSeveralThreadsLoseNothingEvenWithoutRoomForTheirPictures) {
  MadeUpRun run({test::kTimedAccessProbe});
  const auto* load = run.add_site({.opcode = "ld", .file = "a.cu", .line = 3});
  constexpr uint32_t kProcesses = 17;
  constexpr uint64_t kRecords = 2000;
  {
    std::vector<std::jthread> threads(2 * kProcesses);
    for (uint32_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, i] {
        const auto sink = run.events->open({.pid = i / 2});
        for (uint64_t n = 0; n < kRecords; ++n) {
          sink->take(MadeUpRun::record(load, 32, {{n * 128, 4}, {kEpoch + n}}));
        }
        sink->flush();
      });
    }
  }
  run.finish();
  const json data = run.data();
  ASSERT_EQ(data["heatMaps"].size(), 16U);
  for (const json& map : data["heatMaps"]) {
    EXPECT_EQ(u64(map["reads"]), 2 * kRecords * 32);
    EXPECT_LE(map["columns"].size(), HeatMap::kMostColumns / 16);
  }
  EXPECT_EQ(data["hasMorePictures"], true);
  EXPECT_EQ(u64(data["sources"]["files"][0]["counts"][0][2]), 2 * kProcesses * kRecords * 32);
}

TEST(SpanBins, TheEarliestAreKeptAndEachBinHoldsTheTimeOfTheRest) {
  constexpr size_t kKept = 50;
  std::mt19937_64 random(2);
  std::vector<Span> all(1800);
  Spans spans(kKept);
  for (size_t i = 0; i < all.size(); ++i) {
    const uint64_t begin = kEpoch + i % 3 * 1'000'000'000 + random() % 4'000'000;
    const uint64_t length = i % 100 == 0 ? 1'500'000'000 : i % 100 == 1 ? 0 : random() % 50'000;
    spans.add(
        all[i] = {
            .begin = begin, .end = begin + length, .launch = i, .row = i % 2 == 0 ? 7U : 131U});
  }
  const json made = json::parse(spans.json(1).dump());
  const uint64_t origin = u64(made["origin"]);
  std::ranges::sort(all, {}, &Span::begin);

  EXPECT_EQ(made["count"], all.size());
  EXPECT_EQ(origin + made["cutoff"].get<uint64_t>(), all[kKept].begin);
  ASSERT_EQ(made["kept"].size(), kKept * 10);
  for (size_t i = 0; i < kKept; ++i) {
    EXPECT_EQ(made["kept"][10 * i], all[i].begin - origin);
    EXPECT_EQ(made["kept"][10 * i + 1], all[i].end - all[i].begin);
    EXPECT_EQ(made["kept"][10 * i + 4], all[i].launch);
  }

  const uint64_t width = made["width"];
  EXPECT_GT(width, 1U);
  EXPECT_LE(made["bins"].size(), Spans::kMostBins);
  ASSERT_EQ(made["rows"].size(), 2U);
  for (const json& row : made["rows"]) {
    const uint32_t number = row["row"];
    for (size_t bin = 0; bin < made["bins"].size(); ++bin) {
      const uint64_t from = origin + made["bins"][bin].get<uint64_t>();
      uint64_t busy = 0;
      uint64_t running = 0;
      for (const Span& span : std::span(all).subspan(kKept)) {
        if (span.row != number || span.begin >= from + width || span.end < from) continue;
        busy += std::min(span.end, from + width) - std::max(span.begin, from);
        running += span.end >= from + width ? 1 : 0;
      }
      ASSERT_EQ(row["busy"][bin], busy) << bin;
      ASSERT_EQ(row["running"][bin], running) << bin;
    }
  }
}

TEST(SpanBins, WarpsMakeTheirLaunchAndImpossibleOnesAreCounted) {
  MadeUpRun run({test::kWarpProbe});
  const auto* exit = run.add_site({});
  run.emit(exit, 1, {{kEpoch + 10}, {kEpoch + 500}, {3}}, 4);
  run.emit(exit, 3, {{kEpoch, 1}, {kEpoch + 100, 50}, {0}}, 4);  // Its lanes differ.
  run.emit(exit, 1, {{0}, {kEpoch}, {0}});
  run.emit(exit, 1, {{kEpoch + 1}, {kEpoch}, {0}});
  run.emit(exit, 1, {{kEpoch}, {kEpoch}, {UINT64_MAX}});
  run.finish();
  const json timeline = run.data()["timelines"].at(0);
  EXPECT_EQ(u64(timeline["warps"]["origin"]), kEpoch);
  EXPECT_EQ(timeline["names"][2], "k");
  EXPECT_EQ(timeline["warps"]["kept"],
            json({0, 200, 0, 2, 4, 0, 0, 0, 0, 0, 10, 490, 3, 2, 4, 0, 0, 0, 0, 0}));
  EXPECT_EQ(timeline["warps"]["cutoff"], nullptr);
  EXPECT_EQ(timeline["launches"]["kept"], json({0, 500, 0, 2, 4, 2, 0, 0, 0, 0}));
  EXPECT_EQ(timeline["notDrawn"], 3);
}

}  // namespace
}  // namespace ptxprobe::report
