#include <gmock/gmock.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <sstream>
#include <stdexcept>
#include <thread>

#include "tests/report/format_fixture.h"
#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

using abi::WordType;
using report::ReportFormat;

constexpr const char* kValues = "probes: [{name: p, at: load, capture: [value]}]";
constexpr const char* kTotals = R"(probes:
  - name: t
    at: load
    by: [kernel]
    aggregate: {n: count(), h: hist(size), mean: avg(size)}
    report: {let: {half: n / 2.0}}
)";

void add_totals(Export::LoadedSpec& spec, uint64_t count = 5) {
  ProbeResults& result = spec.results.probes[0];
  // hist() has a bucket for negative values and one for 0, so 4..7 is the fifth.
  result.rows = {{{"k"}, {count, {}, 4.5}, {{}, {{0, 2}, {4, 3}}, {}}}};
  result.findings = {{0, "k is hot", {{"half", 2.5}}}};
}

/// The declared type of the column `value` that has held `values`, and then what it holds.
Lines stored(const std::vector<abi::Value>& values) {
  Export out(ReportFormat::Sqlite);
  auto& spec = out.load(kValues);
  for (const abi::Value& value : values) Export::feed(spec, {.captures = {value}});
  const std::string file = out.finish();
  EXPECT_EQ(query(file, "PRAGMA integrity_check"), Lines{"'ok'"});
  return query(file,
               "SELECT type FROM pragma_table_info('events_p') WHERE name = 'value' "
               "UNION ALL SELECT coalesce(nan_columns, value) FROM events_p");
}

TEST(Sqlite, AColumnHasTheTypeThatHoldsAllItsValuesExactly) {
  EXPECT_EQ(stored({INT64_MIN, uint64_t{INT64_MAX}, true, {}}),
            (Lines{"'INTEGER'", "-9223372036854775808", "9223372036854775807", "1", "NULL"}));
  EXPECT_EQ(stored({uint64_t{1}, -0.5, double{INFINITY}, double{NAN}, {}}),
            (Lines{"'REAL'", "1.0", "-0.5", "Inf", "'value'", "NULL"}));
  EXPECT_EQ(stored({int64_t{-1}, UINT64_MAX, {}}),
            (Lines{"'TEXT'", "'-1'", "'18446744073709551615'", "NULL"}));
  EXPECT_EQ(stored({uint64_t{9007199254740993}, 0.1 + 0.2}),
            (Lines{"'TEXT'", "'9007199254740993'", "'0.30000000000000004'"}));
  EXPECT_EQ(stored({"007", "", std::string("a\0\xff", 3)}),
            (Lines{"'TEXT'", "'007'", "''", "'a\uFFFD\uFFFD'"}));
}

TEST(Sqlite, EachLaneIsARowAndListsAreJson) {
  Export out(ReportFormat::Sqlite);
  auto& spec = out.load("probes: [{name: p, at: load, capture: [value, space, registers, lane]}]");
  collector::Record record{{.lanes = 0b10010}};
  record.columns[0] = {10, 1};
  record.columns[1] = {UINT64_MAX};
  record.columns[2] = {0, 1};
  record.columns[3] = {8};
  Export::feed(spec, {.launch = 6, .origin = {7, 1, "node1"}},
               {{.words = {WordType::Unsigned, WordType::Signed}, .is_list = true},
                {.words = {WordType::Choice}, .choices = {"global", "shared"}},
                {.words = {WordType::Unsigned}, .is_list = true, .names = {"%r1"}},
                {.words = {WordType::Unsigned}}},
               record);
  EXPECT_EQ(query(out.finish(), "SELECT * FROM events_p"),
            (Lines{R"(1|'p'|'node1'|7|1|'k'|6|5|2|3|4|1|1|'[10,-1]'|'global'|'{"%r1":8}'|NULL)",
                   R"(1|'p'|'node1'|7|1|'k'|6|5|2|3|4|1|4|'[11,-1]'|'shared'|'{"%r1":8}'|NULL)"}));
}

TEST(Sqlite, NamesStayTextAndNeverCollide) {
  Export out(ReportFormat::Sqlite);
  const std::string yaml = R"(probes:
  - {name: p, at: load, capture: {x: 1, X: 2, pid: 3, nan_columns: 4}}
  - {name: P, at: load, capture: ['space == "global"']}
  - {name: 'a"; --', at: load})";
  auto& first = out.load(yaml);
  auto& same = out.load(yaml);
  out.load(kValues);
  const std::vector<abi::Value> values = {int64_t{1}, int64_t{2}, int64_t{3}, int64_t{4}};
  Export::feed(first, {.captures = values});
  Export::feed(same, {.captures = values});
  Export::feed(first, {.probe = 1, .captures = {true}});
  Export::feed(first, {.probe = 2, .kernel = "k'); --"});
  const std::string file = out.finish();
  EXPECT_EQ(query(file, "SELECT spec, x, X_2, pid, pid_2, nan_columns FROM events_p"),
            (Lines{"1|1|2|7|3|4", "2|1|2|7|3|4"}));
  EXPECT_EQ(query(file, R"(SELECT probe, [space == "global"] FROM events_P_2)"), Lines{"'P'|1"});
  EXPECT_EQ(query(file, R"(SELECT kernel FROM [events_a"; --])"), Lines{"'k'); --'"});
  EXPECT_EQ(query(file, "SELECT count(value) FROM events_p_3"), Lines{"0"});
}

TEST(Sqlite, SnapshotsAreKeptApartFromTotals) {
  Export out(ReportFormat::Sqlite);
  auto& spec = out.load(kTotals);
  spec.results.probes[0].rates_used = {8};
  add_totals(spec, 2);
  spec.results.is_partial = true;
  out.gatherer().write_snapshot({.specs = {spec.results}, .seconds = 1.5});
  add_totals(spec);  // Still partial, as the last results of a damaged trace are.
  const std::string file = out.finish();
  EXPECT_EQ(query(file, "SELECT sample, kernel, n, mean FROM aggregates_t"), Lines{"8|'k'|5|4.5"});
  EXPECT_EQ(query(file, "SELECT histogram, bucket_min, bucket_max, bucket_count FROM histograms_t"),
            (Lines{"'h'|NULL|-1|2", "'h'|4|7|3"}));
  EXPECT_EQ(query(file, "SELECT rank, kernel, n, half FROM findings_t"), Lines{"1|'k'|5|2.5"});
  EXPECT_EQ(query(file, "SELECT * FROM findings"), Lines{"1|'t'|1|'k is hot'"});
  EXPECT_EQ(
      query(file, "SELECT seconds, n FROM partial_aggregates_t JOIN snapshots USING (snapshot)"),
      Lines{"1.5|2"});
}

TEST(Sqlite, SaysWhatWasSkippedLostAndSampled) {
  Export out(ReportFormat::Sqlite);
  ProbeResults& probe = out.load(kValues).results.probes[0];
  probe = {.name = "p",
           .limit = 7,
           .delivered = 3,
           .lost = 4,
           .overflow = 5,
           .limit_reached = true,
           .rates_used = {1, 16},
           .probe = probe.probe};
  const std::string file = out.finish({.launches_probed = 1,
                                       .launches_skipped = 2,
                                       .skipped = {{abi::Outcome::NoPtx, "gemm", "", 2}},
                                       .warnings = {"odd"},
                                       .gaps = {"a crash"}});
  EXPECT_EQ(query(file, "SELECT * FROM summary"), Lines{"1|2|3|4|0|0|NULL"});
  EXPECT_EQ(query(file, "SELECT lost, overflow, limit_reached, sample, sample_rates FROM probes"),
            Lines{"4|5|1|NULL|'[1,16]'"});
  EXPECT_EQ(query(file, "SELECT kernel, launches, reason FROM skipped"),
            Lines{"'gemm'|2|'no_ptx'"});
  EXPECT_EQ(query(file, "SELECT * FROM gaps, warnings"), Lines{"'a crash'|'odd'"});
}

TEST(Sqlite, HasEachKernelWithAndWithoutProbes) {
  Export out(ReportFormat::Sqlite);
  abi::Footprints launch{.block_threads = 256, .warp_slots = 64};
  launch.before = {.registers = 32, .blocks_per_sm = 8};
  launch.after = {.registers = 64, .local_bytes = 16, .blocks_per_sm = 4};
  const std::string file = out.finish({.kernels = {{"k", 1, {}, launch}}});
  EXPECT_EQ(query(file,
                  "SELECT kernel, block_threads, probed, registers, spill_bytes, local_bytes, "
                  "occupancy = blocks_per_sm / 8.0 FROM kernels ORDER BY probed"),
            (Lines{"'k'|256|0|32|0|0|1", "'k'|256|1|64|NULL|16|1"}));
}

TEST(Sqlite, HasHostEventsAndTheLastAlignment) {
  Export out(ReportFormat::Sqlite);
  Gatherer& host = out.gatherer();
  host.add_host_event({.pid = 7}, {.kind = abi::HostKind::Copy,
                                   .begin = 1'800'000'000'000'000'001,
                                   .phase = "load",
                                   .bytes = 64,
                                   .source = 16,
                                   .source_memory = abi::MemoryKind::Pinned});
  host.add_clock({.pid = 7}, {1, 5, 9});
  host.add_clock({.pid = 7}, {1, -6, 2});
  const std::string file = out.finish();
  EXPECT_EQ(query(file,
                  "SELECT kind, phase, begin_ns, gpu_end_ns, grid_x, bytes, source, source_memory "
                  "FROM host_events"),
            Lines{"'copy'|'load'|1800000000000000001|NULL|NULL|64|16|'pinned'"});
  EXPECT_EQ(query(file, "SELECT * FROM clocks"), Lines{"NULL|7|1|-6|2"});
}

/// Python's reader judges the file. Each row of the kind `record` gives its `columns`, as a list.
Lines read_csv(const std::string& file, const std::string& record, const std::string& columns) {
  const RunResult read = run({"python3", "-c", R"(import csv, sys
file, record, columns = sys.argv[1:]
header, *rows = csv.reader(open(file, newline="", encoding="utf-8"), strict=True)
assert len({name.lower() for name in header}) == len(header), header
for row in rows:
    assert len(row) == len(header), row
    if row[0] == record:
        print(ascii([row[header.index(name)] for name in columns.split()])))",
                              file, record, columns});
  EXPECT_EQ(read.status, 0) << read.err;
  Lines rows;
  std::istringstream lines(read.out);
  for (std::string line; std::getline(lines, line);) rows.push_back(line);
  return rows;
}

class Csv : public testing::Test {
 protected:
  void SetUp() override {
    if (!works({"python3", "--version"})) GTEST_SKIP() << "python3 is not installed";
  }

  Export out_{ReportFormat::Csv};
};

TEST_F(Csv, TextIsNeverAFormulaAndNumbersStayNumbers) {
  auto& spec = out_.load("probes: [{name: '=p', at: load, capture: ['-value']}]");
  for (const abi::Value& value : std::vector<abi::Value>{"=1+1",
                                                         " @a",
                                                         "-2",
                                                         "+b",
                                                         "\tc",
                                                         "'d",
                                                         "e,\"f\"\r\ng\xff",
                                                         int64_t{-2},
                                                         -0.5,
                                                         UINT64_MAX,
                                                         double{NAN},
                                                         -double{INFINITY},
                                                         false,
                                                         {}}) {
    Export::feed(spec, {.captures = {value}});
  }
  const std::string file = out_.finish();
  EXPECT_EQ(read_csv(file, "events", "'-value"),
            (Lines{R"(["'=1+1"])", R"(["' @a"])", R"(["'-2"])", R"(["'+b"])", R"(["'\tc"])",
                   R"(["''d"])", R"(['e,"f"\r\ng\ufffd'])", "['-2']", "['-0.5']",
                   "['18446744073709551615']", "['nan']", "['-inf']", "['false']", "['']"}));
  EXPECT_EQ(read_csv(file, "probes", "probe"), Lines{R"(["'=p"])"});
}

TEST_F(Csv, ASpecThatComesLateWidensTheRowsBeforeIt) {
  Export::feed(out_.load(kValues), {.captures = {int64_t{1}}});
  Export::feed(out_.load("probes: [{name: q, at: load, capture: {Value: 1, record: 2}}]"),
               {.captures = {int64_t{2}, int64_t{3}}});
  auto& totals = out_.load(kTotals);
  add_totals(totals);
  totals.results.probes[0].lost = 9;
  const std::string file = out_.finish();
  EXPECT_EQ(read_csv(file, "events", "spec probe value Value_2 record_2 n"),
            (Lines{"['1', 'p', '1', '', '', '']", "['2', 'q', '', '2', '3', '']"}));
  EXPECT_EQ(read_csv(file, "aggregates", "kernel n mean"), Lines{"['k', '5', '4.5']"});
  EXPECT_EQ(read_csv(file, "summary", "lost complete"), Lines{"['9', 'true']"});
}

/// Four threads give the values from 0 to 63,999: a few megabytes.
std::string fed_by_threads(Export& out) {
  auto& spec = out.load(kValues);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (uint64_t thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&spec, thread] {
        for (uint64_t i = 0; i < 500; ++i) {
          collector::Record record{{.lanes = UINT32_MAX}};
          record.columns[0] = {32 * (4 * i + thread), 1};
          Export::feed(spec, {}, {{.words = {WordType::Unsigned}}}, record);
        }
      });
    }
  }
  return out.finish();
}

TEST_F(Csv, TakesEventsFromSeveralThreads) {
  Lines expected;
  expected.reserve(64'000);
  for (int value = 0; value < 64'000; ++value)
    expected.push_back("['" + std::to_string(value) + "']");
  Lines rows = read_csv(fed_by_threads(out_), "events", "value");
  std::ranges::sort(expected);
  std::ranges::sort(rows);
  EXPECT_TRUE(rows == expected) << rows.size() << " rows";
}

TEST(Sqlite, TakesEventsFromSeveralThreads) {
  Export out(ReportFormat::Sqlite);
  EXPECT_EQ(query(fed_by_threads(out),
                  "SELECT count(*), count(DISTINCT value), max(value) FROM events_p "
                  "WHERE value % 32 = lane"),
            Lines{"64000|64000|63999"});
}

/// Ends the process with the error of an export whose files cannot grow beyond 100 kB.
void export_with_little_room(ReportFormat format) {
  {
    Export out(format);
    std::signal(SIGXFSZ, SIG_IGN);
    const rlimit limit{100'000, 100'000};
    setrlimit(RLIMIT_FSIZE, &limit);
    try {
      fed_by_threads(out);
    } catch (const std::runtime_error& error) {
      std::fputs(error.what(), stderr);
    }
  }
  std::_Exit(0);
}

TEST(ScratchDeathTest, AFailureIsReportedAtTheEnd) {
  for (const ReportFormat format : {ReportFormat::Csv, ReportFormat::Sqlite}) {
    EXPECT_EXIT(export_with_little_room(format), testing::ExitedWithCode(0),
                "cannot gather the results in .*TMPDIR");
  }
}

}  // namespace
}  // namespace ptxprobe::test
