// Several devices, processes and traces.
#include <cmath>
#include <set>

#include "tests/recording/trace_fixture.h"

namespace ptxprobe::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

using Merge = TraceFixture;

constexpr const char* kTotals =
    "{name: s, at: store, aggregate: {n: count(), most: max(value), h: hist(value)}}";

std::multiset<uint64_t> values_of(const Json& spread) {
  std::multiset<uint64_t> values;
  for (const Json& share : spread.at("shares")) values.insert(share.at("value").get<uint64_t>());
  return values;
}

TEST_F(Merge, TwoDevicesAreSideBySideInALiveRun) {
  const RunResult json =
      run_text({"--format", "json", "-o", dir_.file("j"), "-e", kTotals}, {DEVICES, "96", "32"});
  ASSERT_EQ(json.status, 0) << brief(json);
  const std::vector<Json> spreads = lines_of(read_file(dir_.file("j")), "spread");
  ASSERT_EQ(spreads.size(), 2U);
  EXPECT_EQ(spreads[0].at("aggregate"), "n");
  EXPECT_EQ(spreads[0].at("shares").at(0).at("value"), 96);
  EXPECT_EQ(spreads[0].at("shares").at(1).at("value"), 32);
  EXPECT_EQ(spreads[0].at("shares").at(1).at("device"), 1);
  EXPECT_EQ(spreads[0].at("mean"), 64.0);
  EXPECT_EQ(spreads[0].at("stddev"), 32.0);
  EXPECT_EQ(spreads[0].at("cv"), 0.5);
  EXPECT_EQ(values_of(spreads[1]), (std::multiset<uint64_t>{31, 95}));

  const std::string text = run_text({"-e", kTotals}, {DEVICES, "96", "32"}).err;
  EXPECT_THAT(text, ContainsRegex("aggregate +GPU 0 +GPU 1 +mean +stddev +cv\n"
                                  "  n +96 +32 +64.00 +32.00 +50.0%\n"));
  EXPECT_THAT(run_text({"-e", kTotals}, {DEVICES, "96"}).err, testing::Not(HasSubstr("stddev")));
}

TEST_F(Merge, ADeviceWithoutARowCountsNothingAndHasNoExtreme) {
  record("a", {"-e", "{at: store, by: [warp], aggregate: {n: count(), least: min(value)}}"},
         {DEVICES, "64", "32"});
  const std::vector<Json> spreads = lines_of(live_, "spread");
  ASSERT_EQ(spreads.size(), 4U);
  EXPECT_EQ(spreads[0].at("cv"), 0.0);
  EXPECT_EQ(spreads[1].at("cv"), nullptr) << "the mean is 0";
  EXPECT_EQ(values_of(spreads[2]), (std::multiset<uint64_t>{0, 32}));
  EXPECT_EQ(spreads[2].at("cv"), 1.0);
  EXPECT_EQ(spreads[3].at("shares").at(1).at("value"), nullptr);
  EXPECT_EQ(spreads[3].at("mean"), 32.0);
}

TEST_F(Merge, EqualSpecsAddUpExactlyAndFindingsAreMadeAnew) {
  const std::string copy = dir_.write("elsewhere.yaml", read_file(kFillSpec));
  const std::string text = json_report({record("a", {"--spec", kFillSpec}, {DEVICES, "64"}),
                                        record("b", {"--spec", copy}, {DEVICES, "8"}),
                                        record("c", {"--spec", copy}, {DEVICES, "0", "24"})});
  const Results results = parse_results(text);
  EXPECT_TRUE(results.summary.complete);
  EXPECT_EQ(results.summary.launches_probed, 3U);
  EXPECT_EQ(results.summary.delivered, 40U + 8 + 24);
  EXPECT_EQ(results.events.size(), 40U + 8 + 24);
  // The odd numbers below 2k add up to k * k.
  const Json odd = {{"odd", 1}};
  EXPECT_EQ(results.value("t", "n", odd), 32 + 4 + 12);
  EXPECT_EQ(results.value("t", "mean", odd), (32 * 32 + 4 * 4 + 12 * 12) / 48.0);
  EXPECT_EQ(results.value("t", "most", odd), 63);
  EXPECT_EQ(
      results.histogram("t", "steps", odd),
      (std::vector<Bucket>{{0, 15, 8 + 4 + 8}, {16, 31, 8 + 4}, {32, 47, 8}, {48, nullptr, 8}}));
  ASSERT_EQ(results.findings.size(), 1U);
  EXPECT_EQ(results.findings[0].message, "48 stores with odd=1 average 24.67");

  const Json spread = lines_of(text, "spread").at(0);
  EXPECT_EQ(values_of(spread), (std::multiset<uint64_t>{4, 12, 32}));
  EXPECT_DOUBLE_EQ(spread.at("stddev"), std::sqrt((12 * 12 + 4 * 4 + 16 * 16) / 3.0));
}

TEST_F(Merge, OtherSpecsStayApart) {
  const std::string text = json_report({record("a", {"-e", kTotals}, {DEVICES, "5"}),
                                        record("b", {"-e", kCountStores}, {DEVICES, "7"})});
  const std::vector<Json> rows = lines_of(text, "aggregate");
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].at("spec"), 1);
  EXPECT_EQ(rows[0].at("values").at("n"), 5);
  EXPECT_EQ(rows[1].at("spec"), 2);
  EXPECT_EQ(rows[1].at("values").at("n"), 7);
}

TEST_F(Merge, ARunCountsOnceHoweverItIsGiven) {
  const std::string a = record("a", {"--spec", kFillSpec}, {DEVICES, "64"});
  const std::string b = record("b", {"--spec", kFillSpec}, {DEVICES, "8"});
  EXPECT_EQ(json_report({a, a, dir_.write("copy", read_file(a))}), json_report({a}));
  EXPECT_EQ(json_report({dir_.write("joined", read_file(a) + read_file(b) + read_file(a))}),
            json_report({a, b}));
}

TEST_F(Merge, EachRunHadALimitToItself) {
  const Args spec = {"-e", "{at: store, limit: 10}"};
  const std::string a = record("a", spec, {DEVICES, "6"});
  const auto is_reached = [&](const std::string& other) {
    return lines_of(json_report({a, other}), "summary").at(0)["probes"][0].at("limit_reached");
  };
  EXPECT_EQ(is_reached(record("b", spec, {DEVICES, "6"})), false);
  EXPECT_EQ(is_reached(record("c", spec, {DEVICES, "11"})), true);
}

TEST_F(Merge, AnEmptyTraceAmongOthersIsAGap) {
  const std::string a = record("a", {"-e", kCountStores}, {DEVICES, "6"});
  const RunResult result = report({a, dir_.write("rank1", ""), "--format", "json"});
  EXPECT_EQ(parse_results(result.out).value("n", "n"), 6);
  EXPECT_FALSE(parse_results(result.out).summary.complete);
  EXPECT_THAT(result.err, HasSubstr("rank1 is empty"));
}

}  // namespace
}  // namespace ptxprobe::test
