// From the rows of a table to findings.
#include "probes/report.h"

#include <gtest/gtest.h>

#include "tests/probes/expect_errors.h"
#include "tests/probes/support.h"

namespace ptxprobe::probes {
namespace {

using Strings = std::vector<std::string>;

constexpr const char* kProbe = R"yaml(params: {worst: 1.5}
vars: {t: u64}
probes:
- at: load
  by: [file, tid.x, space]
  aggregate: {used: sum(sectors), h: hist(size), needed: count(), mean: avg(size)}
  report:
    )yaml";

ReportRow row(ScalarValue file, int64_t thread, ScalarValue used, uint64_t needed) {
  return {{std::move(file), thread, "global"}, {std::move(used), {}, needed, 2.5}};
}

Findings findings(const std::string& report) {
  return make_findings(load_file(kProbe + report).probes.at(0),
                       {row("/src/a.cu", 0, int64_t{4}, 4), row("/src/b.cu", 1, int64_t{32}, 4),
                        row({}, 2, {}, 10), row("c.cu", 3, int64_t{4}, 2)});
}

Strings messages(const std::string& report) {
  Strings result;
  for (const ReportedRow& finding : findings(report).top) result.push_back(finding.message);
  return result;
}

std::string order(const std::string& keys) {
  std::string rows;
  for (const ReportedRow& finding : findings("{" + keys + "}").top)
    rows += std::to_string(finding.row);
  return rows;
}

TEST(Report, FiltersRanksAndWords) {
  const Findings result = findings(R"({let: {waste: f64(used) / needed, twice: 2 * waste},
      having: waste > worst, order_by: used - needed, top: 1,
      message: "{file}:{tid.x} moves {waste:.1f}x"})");
  ASSERT_EQ(result.top.size(), 1U);
  EXPECT_EQ(result.top[0].row, 1U);
  EXPECT_EQ(result.top[0].message, "b.cu:1 moves 8.0x");
  EXPECT_EQ(result.top[0].lets, (decltype(ReportedRow::lets){{"waste", 8.0}, {"twice", 16.0}}));
  EXPECT_EQ(result.omitted, 1U);
  EXPECT_TRUE(make_findings(load_inline("at: load, aggregate: count()"), {{}}).top.empty());
}

TEST(Report, TiesKeepTheirOrderAndNullsComeLast) {
  EXPECT_EQ(order(""), "0123");
  EXPECT_EQ(order("order_by: used"), "1032");
  EXPECT_EQ(order("order_by: -used"), "0312");
  EXPECT_EQ(order("order_by: [used, tid.x]"), "1302");
  EXPECT_EQ(order("order_by: needed - 5"), "2013");
  EXPECT_EQ(order("order_by: tid.x == 1 ? inf - inf : tid.x"), "3201");
  EXPECT_EQ(order("order_by: 0xfffffffffffffff0 + tid.x"), "3210");
}

TEST(Report, ANullMakesATestFalse) {
  EXPECT_EQ(order("having: used != 4"), "1");
  EXPECT_EQ(order("having: {not: used == 4}"), "12");
  EXPECT_EQ(order("having: used"), "013");
  EXPECT_EQ(order("having: has(file) && file ~ \"/src/*\""), "01");
}

TEST(Report, FunctionsOverTheTableSeeEveryRow) {
  const Findings result =
      findings(R"({let: {share: 100 * used / total(used)}, having: share == greatest(share),
      message: "{share}% of {rows()} rows; {least(needed)}; {total(used > least(used))}"})");
  ASSERT_EQ(result.top.size(), 1U);
  EXPECT_EQ(result.top[0].message, "80% of 4 rows; 2; 1");
  EXPECT_EQ(result.top[0].lets.size(), 1U);
}

TEST(Report, Formats) {
  const std::pair<std::string, std::string> cases[] = {
      {"{file} {file:name} {file:path}", "a.cu a.cu /src/a.cu"},
      {"[{space:>8}] {{{used}}}", "[  global] {4}"},
      {"{used:.2f} {mean:d} {mean} {mean:.0%} {mean / 100:.1%}", "4.00 2 2.5 250% 2.5%"},
      {"{used * 8:#x} {used:03} {used > 1} {used > 1:d}", "0x20 004 true 1"},
      {"{used:,} {used * 16384:,} {-used * 250:,d}", "4 65,536 -1,000"},
      {"{mean * 1e6:,} {mean * 1e3:,} {mean * 1e3:,.1f}", "2,500,000 2,500 2,500.0"},
      {"{used * 1000:7,}|{used:,>3}|{used * 1000:,>7,}", "  4,000|,,4|,,4,000"},
      {"{mean / 3} {mean * 1e6}", "0.833333 2500000"},
      {"{used > 1 ? \"a:b\" : \"c\":<4}|", "a:b |"},
  };
  for (const auto& [message, text] : cases)
    EXPECT_EQ(messages("message: '" + message + "'").at(0), text);
  EXPECT_EQ(messages("message: >\n      {file}, {used:.1f}\n      x\n").at(2), "?, ? x");
  EXPECT_EQ(messages("message: it's {used}, not {needed} # why").at(1), "it's 32, not 4");
}

TEST(Report, TheDefaultMessageListsTheRow) {
  EXPECT_EQ(messages("let: {half: used / 2}").at(0),
            "file=a.cu, tid.x=0, space=global: used=4, needed=4, mean=2.5, half=2");
}

TEST(Report, AColumnNamedByItsTextCanBeShown) {
  const Probe probe = load_inline(
      "at: load, by: [lane % 2, addr], aggregate: count(), report: {message: '{lane % 2} {addr} "
      "{count():3}'}");
  EXPECT_EQ(make_findings(probe, {{{int64_t{1}, uint64_t{255}}, {uint64_t{7}}}}).top.at(0).message,
            "1 0xff   7");
}

TEST(Report, Errors) {
  std::vector<Case> cases = {
      {"@used", "must be a map"},
      {"@order: used", "'order_by'"},
      {"top: 1\n    @top: 2", "duplicate"},
      {"top: @0", "from 1"},
      {"top: @rows()", "whole number"},
      {"having: @usde > 1", "'used'"},
      {"having: @line > 1", "put this in 'by'"},
      {"having: @warp_sum(used)", "can't see"},
      {"having: @t", "unknown name"},
      {"having: @count() > 1", "use that name"},
      {"having: @h > 1", "histogram"},
      {"having: space == @\"gobal\"", "'global'"},
      {"having: mean @& 1", "needs integers"},
      {"having: total(@file)", "needs a number"},
      {"having: @! has(file)", "quotes"},
      {"let: @used / 2", "must be a map"},
      {"let: {a: @b, b: 1}", "unknown name 'b'"},
      {"let: {@used: 1}", "another name"},
      {"let: {@worst: 1}", "another name"},
      {"let: {@a b: 1}", "letters"},
      {"order_by: @file", "needs a number"},
      {"order_by: used @desc", "no direction"},
      {"message: \"a {@usde}\"", "'used'"},
      {"message: \"a {used + @nedeed:.1f}\"", "'needed'"},
      {"message: \"a {used:@.1q}\"", "not a format for a number"},
      {"message: \"a {used:@,x}\"", "not a format for a number"},
      {"message: \"a {file:@,}\"", "not a format for text"},
      {"message: \"a {used:@99999}\"", "not a format"},
      {"message: \"a {used:@name}\"", "not a format for a number"},
      {"message: \"a {file:@.1f}\"", "not a format for text"},
      {"message: \"a @{used\"", "never closed"},
      {"message: \"a @} b\"", "}}"},
      {"message: \"a @{}\"", "{name}"},
      {"message: @\"\"", "empty"},
      {"message: @{file}", "in quotes"},
      {"message: @{file}:{tid.x} is slow", "in quotes"},
      {"message: @{file} is slow", "in quotes"},
      {"message: @slow: {file}", "in quotes"},
      {"{message: @in {file} it is slow}", "in quotes"},
      {"message: thread @#{tid.x} is slow", "comment"},
  };
  for (Case& one : cases) one.text = kProbe + one.text;
  expect_errors(cases, false);
  expect_errors(
      {{"at: load, @report: {top: 1}", "has none"},
       {"at: load, by: {n: sm}, aggregate: {n: count()}, report: {having: @n}", "two meanings"}});
}

}  // namespace
}  // namespace ptxprobe::probes
