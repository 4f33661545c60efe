#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include "report/prometheus/run_metrics.h"
#include "tests/support/scrape.h"

namespace ptxprobe::test {
namespace {

using report::Dialect;
using testing::HasSubstr;
using Lines = std::vector<std::string>;

std::string metrics_of(const std::string& probe, std::vector<collector::Row> rows,
                       Dialect dialect = Dialect::Prometheus) {
  const probes::Spec spec = probes::load_specs({{"-e", probe, true}});
  ProbeResults results = ProbeResults::of(spec.probes[0]);
  results.rows = std::move(rows);
  results.lost = 9;
  return metrics_text(
      {.specs = {{.probes = {results}}},
       .launches_skipped = 6,
       .skipped = {{abi::Outcome::NoPtx, "a", "", 2}, {abi::Outcome::NoPtx, "b", "", 3}}},
      dialect);
}

/// The rest of each line that starts with `start`.
Lines after(const std::string& text, const std::string& start) {
  Lines found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(start)) found.push_back(line.substr(start.size()));
  }
  return found;
}

std::string with_odd_names(Dialect dialect = Dialect::Prometheus) {
  const abi::Value one = int64_t{1};
  return metrics_of(
      R"({name: 'a"b', at: load, by: {le: kernel, myKey: line, my_key: size, __x: lane > 0},
          aggregate: {n_count: count(), top: max(value), none: min(value), h: hist(size)}})",
      {{{"k\\\n\"\xff", {}, one, true},
        {UINT64_MAX, -double{INFINITY}, {}, {}},
        {{}, {}, {}, {{2, 1}}}}},
      dialect);
}

TEST(Metrics, UsersTextIsEscapedAndKeysGetLabelsOfTheirOwn) {
  const std::string text = with_odd_names();
  const std::string key = "le_2=\"k\\\\\\n\\\"\uFFFD\",my_key=\"\",my_key_2=\"1\",x=\"true\"}";
  EXPECT_EQ(after(text, R"(ptxprobe_firings_total{spec="1",probe="a\"b",aggregate="n_count",)"),
            Lines{key + " 18446744073709551615"});
  EXPECT_EQ(after(text, R"(ptxprobe_aggregate{spec="1",probe="a\"b",)"),
            Lines{"aggregate=\"top\"," + key + " -Inf"});
}

TEST(Metrics, PromtoolHasNoObjection) {
  if (!has_promtool()) GTEST_SKIP() << "promtool is not installed";
  EXPECT_EQ(promtool_objections(with_odd_names()), "");
  EXPECT_NE(promtool_objections("ptxprobe_no_help 1\n"), "");
}

TEST(Metrics, OpenMetricsNamesCountersWithoutTheirSuffixAndEndsWithEof) {
  const std::string text = with_odd_names(Dialect::OpenMetrics);
  EXPECT_THAT(text, HasSubstr("# TYPE ptxprobe_firings counter\nptxprobe_firings_total{"));
  EXPECT_EQ(after(text, "ptxprobe_distribution_count"), Lines{});
  EXPECT_THAT(text, testing::EndsWith("\n# EOF\n"));
}

TEST(Metrics, AllRowsHaveTheSameCumulativeBuckets) {
  // The buckets are: below 0, 0..9, 10..19, 20..29, 30..39, 40 and above, and NaN.
  const std::string text =
      metrics_of("{name: p, at: load, by: [sm], aggregate: {h: 'lhist(value, 0, 40, 10)'}}",
                 {{{int64_t{0}}, {{}}, {{{2, 5}, {6, 1}}}}, {{int64_t{1}}, {{}}, {{{3, 7}}}}});
  EXPECT_EQ(after(text, R"(ptxprobe_distribution_bucket{spec="1",probe="p",aggregate="h",sm=)"),
            (Lines{R"("0",le="9.0"} 0)", R"("0",le="19.0"} 5)", R"("0",le="29.0"} 5)",
                   R"("0",le="+Inf"} 6)", R"("1",le="9.0"} 0)", R"("1",le="19.0"} 0)",
                   R"("1",le="29.0"} 7)", R"("1",le="+Inf"} 7)"}));
  EXPECT_EQ(after(text, R"(ptxprobe_distribution_count{spec="1",probe="p",aggregate="h",sm=)"),
            (Lines{R"("0"} 6)", R"("1"} 7)"}));
}

TEST(Metrics, RowsBeyondTheBoundOrWithTheSameLabelsAreCounted) {
  const collector::Row row{{{}}, {uint64_t{1}, uint64_t{1}}};
  std::vector<collector::Row> rows(6000, row);
  rows[1].key = {""};
  for (size_t i = 2; i < rows.size(); ++i) rows[i].key = {i};
  const std::string text =
      metrics_of("{name: p, at: load, by: [addr], aggregate: {a: count(), b: count()}}", rows);
  EXPECT_EQ(after(text, "ptxprobe_firings_total").size(), 10'000U);
  EXPECT_EQ(after(text, R"(ptxprobe_firings_total{spec="1",probe="p",aggregate="a",addr="")"),
            Lines{"} 1"});
  EXPECT_EQ(after(text, "ptxprobe_omitted_rows"), Lines{R"({spec="1",probe="p"} 1000)"});
}

TEST(Metrics, CountSkipsByReasonAndLosses) {
  const std::string text = metrics_of("{at: load}", {});
  EXPECT_THAT(after(text, "ptxprobe_launches_skipped_total{reason="),
              testing::IsSupersetOf({R"("no_ptx"} 5)", R"("busy"} 0)", R"("unknown"} 1)"}));
  EXPECT_EQ(after(text, "ptxprobe_events_lost "), Lines{"9"});
}

TEST(Prometheus, ServesAProfilesMeasurements) {
  using enum abi::MeasurementKind;
  Evidence evidence;
  for (const abi::Measurement& each : {abi::Measurement{Sensor, "", "power_w", 100},
                                       {Sensor, "", "power_w", 300},
                                       {Stall, "k\"", "barrier", 5},
                                       {Stall, "k\"", "barrier", 6},
                                       {Counter, "k\"", "lts__t_sector_hit_rate.pct", 50},
                                       {Paging, "0x1000", "gpu_faults", 3},
                                       {Paging, "0x2000", "gpu_faults", 4}})
    evidence.add({.pid = 7, .device = 1}, each);
  const std::string text = metrics_text({.measured = evidence.totals()}, Dialect::Prometheus);
  const auto series = [&](const std::string& name) {
    return after(text, "ptxprobe_" + name + R"({pid="7",device="1",)");
  };
  EXPECT_EQ(series("sensor"), Lines{R"(name="power_w"} 300.0)"});
  EXPECT_EQ(series("stall_samples_total"), Lines{R"(kernel="k\"",reason="barrier"} 11.0)"});
  EXPECT_EQ(series("hardware_reading"), Lines{R"(kernel="k\"",name="l2_hit_rate"} 0.5)"});
  EXPECT_EQ(series("unified_memory_total"), Lines{R"(line="",name="gpu_faults"} 7.0)"});
  if (has_promtool()) {
    EXPECT_EQ(promtool_objections(text), "");
  }
}

}  // namespace
}  // namespace ptxprobe::test
