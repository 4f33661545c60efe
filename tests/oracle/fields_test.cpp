// The fields and aggregates that are computed from accesses equal what follows from the event log.
#include <fmt/core.h>

#include <bit>
#include <map>
#include <set>

#include "tests/oracle/compare.h"
#include "tests/oracle/dice.h"
#include "tests/oracle/random_kernel.h"

namespace ptxprobe::oracle {
namespace {

using standin::Event;

bool is_access(const Event& event) {
  return event.kind == "load" || event.kind == "store" || event.kind == "atomic";
}

class Fields : public testing::TestWithParam<uint32_t> {
 protected:
  uint64_t thread_of(const Event& event) const {
    return event.block * experiment_.workload().block_threads() + event.warp * 32 + event.lane;
  }

  Observation observe(const std::string& spec) const {
    Observation observation = experiment_.run_probed(spec);
    EXPECT_TRUE(same_memory(truth_.memory, observation.memory));
    EXPECT_TRUE(observation.summary.complete);
    EXPECT_EQ(observation.summary.launches_skipped, 0U);
    return observation;
  }

  /// The captures of each event, in the order of `names`.
  static Lines captured(const Observation& observation, const std::vector<const char*>& names) {
    Lines lines;
    for (const test::Event& event : observation.events) {
      std::string& line = lines.emplace_back();
      for (const char* name : names) line += event.fields.at(name).dump() + ' ';
    }
    return lines;
  }

  const Experiment experiment_{random_workload(200 + GetParam())};
  const Truth truth_ = experiment_.truth();
};

TEST_P(Fields, CountEachThreadsEarlierVisits) {
  Lines expected;
  std::map<std::pair<uint64_t, uint32_t>, uint64_t> visits;
  for (const Event& event : truth_.events) {
    if (event.kind.starts_with("kernel.")) continue;
    const uint64_t earlier = visits[{thread_of(event), event.ptx_line}]++;
    expected.push_back(fmt::format("{} {} {} ", thread_of(event), event.ptx_line, earlier));
  }
  const Observation observation =
      observe("probes: [{at: [memory, branch], capture: [thread, ptx_line, hits]}]");
  EXPECT_TRUE(same_lines(expected, captured(observation, {"thread", "ptx_line", "hits"})));
}

// The hash depends on the order of a thread's accesses, across calls too.
TEST_P(Fields, KeepVariablesInProgramOrder) {
  std::map<uint64_t, uint32_t> hashes;
  Lines expected;
  for (const Event& event : truth_.events) {
    uint32_t& hash = hashes[thread_of(event)];
    if (event.kind == "load") hash = hash * 31 + event.ptx_line + (event.value.at(0) & 1);
    if (event.kind == "store") hash = hash * 7 + 1;
    if (event.kind == "kernel.exit") {
      expected.push_back(fmt::format("{} {} ", thread_of(event), hash));
    }
  }
  const Observation observation = observe(R"yaml(
vars: {hash: u32}
probes:
  - {at: load, set: {hash: 'hash * 31 + ptx_line + (as_u64(value) & 1)'}, aggregate: {h: hist(lane)}}
  - {at: store, level: warp, sample: 3, set: {hash: hash * 7 + 1}}
  - {at: kernel.exit, capture: [thread, hash]})yaml");
  EXPECT_TRUE(same_lines(expected, captured(observation, {"thread", "hash"})));
}

TEST_P(Fields, GroupByRunTimeKeys) {
  struct Totals {
    uint64_t count = 0;
    uint64_t threads = 0;
    uint64_t most = 0;
    std::map<uint64_t, uint64_t> lanes;
  };
  std::map<std::string, Totals> rows;
  for (const Event& event : truth_.events) {
    if (!is_access(event)) continue;
    Totals& row = rows[fmt::format("\"{}\" {} {}", event.space, event.size, thread_of(event) % 5)];
    ++row.count;
    row.threads += thread_of(event);
    row.most = std::max(row.most, thread_of(event));
    ++row.lanes[std::bit_floor(event.lane)];
  }
  Lines expected;
  for (const auto& [key, row] : rows) {
    const test::Json mean = static_cast<double>(row.threads) / static_cast<double>(row.count);
    expected.push_back(fmt::format("{}: {} {} {}", key, row.count, mean.dump(), row.most));
    for (const auto& [least, count] : row.lanes)
      expected.back() += fmt::format(" {}x{}", least, count);
  }

  const Observation observation = observe(R"(probes:
  - at: memory
    by: {space: space, size: size, rest: thread % 5}
    aggregate: {n: count(), mean: avg(thread), most: max(thread), lanes: hist(lane)})");
  Lines reported;
  for (const test::Row& row : observation.aggregates) {
    const test::Json mean = row.values["mean"].get<double>();
    reported.push_back(fmt::format("{} {} {}: {} {} {}", row.key["space"].dump(),
                                   row.key["size"].dump(), row.key["rest"].dump(),
                                   row.values["n"].dump(), mean.dump(), row.values["most"].dump()));
    for (const test::Bucket& bucket : test::buckets_of(row.values["lanes"])) {
      reported.back() += fmt::format(" {}x{}", bucket.min.dump(), bucket.count);
    }
  }
  EXPECT_TRUE(same_lines(expected, reported));
}

TEST_P(Fields, DescribeWholeWarps) {
  if (on_real_gpu()) GTEST_SKIP() << "a GPU may reconverge elsewhere than the stand-in";
  Lines expected;
  for (const std::span<const Event> execution : warp_executions(truth_)) {
    if (!is_access(execution[0])) continue;
    std::set<uint64_t> sectors;
    std::set<uint64_t> bytes;
    std::map<uint64_t, uint32_t> sharers;
    uint32_t most = 1;
    uint64_t sum = 0;
    uint64_t least = UINT64_MAX;
    for (const Event& event : execution) {
      sum += thread_of(event) * thread_of(event);
      least = std::min(least, thread_of(event) ^ 21);
      if (event.space != "local") most = std::max(most, ++sharers[event.address]);
      for (uint32_t i = 0; i < event.size && event.space == "global"; ++i) {
        sectors.insert((event.address + i) / 32);
        bytes.insert(event.address + i);
      }
    }
    expected.push_back(fmt::format("{} {} {} {} {} {} ", execution[0].ptx_line, sectors.size(),
                                   (bytes.size() + 31) / 32, most, sum, least));
  }
  const Observation observation = observe(R"yaml(probes:
  - at: memory
    level: warp
    capture:
      line: ptx_line
      used: 'has(sectors) ? sectors : 0'
      needed: 'has(sectors) ? sectors_needed : 0'
      most: same_addr_lanes
      sum: warp_sum(thread * thread)
      least: warp_min(thread ^ 21))yaml");
  EXPECT_TRUE(same_lines(
      expected, captured(observation, {"line", "used", "needed", "most", "sum", "least"})));
}

TEST_P(Fields, EndEachWarpOnceAfterItsLastLane) {
  std::set<std::string> warps;
  for (const Event& event : truth_.events)
    warps.insert(fmt::format("{} ", thread_of(event) - event.lane));
  const Observation observation =
      observe("probes: [{at: warp.exit, capture: {first: thread - lane}}]");
  EXPECT_TRUE(same_lines({warps.begin(), warps.end()}, captured(observation, {"first"})));
}

// Different ways to count must agree, and none may change what the kernel computes.
TEST_P(Fields, LeaveTheTrueMemoryUnderEveryAttachPoint) {
  const Observation observation = observe(R"yaml(probes:
  - {name: shared, at: instruction, by: [ptx_line], aggregate: {n: count()}}
  - {name: own, at: instruction, when: lane < 32, by: [ptx_line], aggregate: {n: count()}}
  - {name: operands, at: instruction, when: dst == srcs, aggregate: {most: max(srcs), t: max(latency)}}
  - {name: trips, at: loop, aggregate: {n: count()}}
  - {name: loops, at: loop.exit, aggregate: {n: sum(iteration)}}
  - {name: calls, at: call, aggregate: {n: count()}}
  - {name: entries, at: function.entry, aggregate: {n: count()}}
  - {name: times, at: [function.exit, barrier, warp.exit], aggregate: {t: hist(elapsed)}}
  - {name: live, at: block, when: thread == 3, capture: [registers]}
  - {name: span, at: region, from: mnemonic == "ld", to: mnemonic == "st", aggregate: {t: avg(elapsed)}}
)yaml");
  std::map<uint32_t, uint64_t> accesses;
  for (const Event& event : truth_.events) {
    if (is_access(event)) ++accesses[event.ptx_line];
  }
  for (const auto& [line, count] : accesses) {
    EXPECT_GE(observation.total("own", "n", {{"ptx_line", line}}), count) << line;
  }
  const auto rows = [&](const char* probe) {
    Lines lines;
    for (const test::Row& row : observation.rows(probe))
      lines.push_back(row.key.dump() + row.values.dump());
    return lines;
  };
  EXPECT_TRUE(same_lines(rows("own"), rows("shared")));
  EXPECT_EQ(observation.total("calls", "n"), observation.total("entries", "n"));
  // A thread that ends in a callee leaves its caller's loops by no exit.
  EXPECT_GE(observation.total("trips", "n"), observation.total("loops", "n"));
}

INSTANTIATE_TEST_SUITE_P(Oracle, Fields, testing::Range(0U, seed_count(6)));

}  // namespace
}  // namespace ptxprobe::oracle
