// The field `location`, and the keys that it implies.
#include <gtest/gtest.h>

#include "probes/report.h"
#include "tests/probes/expect_errors.h"
#include "tests/probes/expect_results.h"

namespace ptxprobe::probes {
namespace {

FakeSite without_lines() { return FakeSite().with(Field::PtxLine, Fact::integer(207)); }

FakeSite on_line_41_of(const std::string& path) {
  return without_lines()
      .with(Field::File, Fact::text(path))
      .with(Field::Line, Fact::integer(41))
      .with(Field::UserFile, Fact::text(path))
      .with(Field::UserLine, Fact::integer(41));
}

/// "name=value" for each key at the site, with an implied one in parentheses.
std::string keys_at(const FakeSite& site, const std::string& rest) {
  std::string all;
  for (const NamedExpr& key : load_inline("at: load, " + rest).by) {
    const SiteValue value = specialise(key.expr, site);
    const std::string text =
        key.name + "=" + (value.terms.empty() ? value.text : to_string(value.terms[0]));
    all += (all.empty() ? "" : " ") + (key.is_implied ? "(" + text + ")" : text);
  }
  return all;
}

TEST(Location, IsTheBaseNameAndTheLine) {
  expect_results(on_line_41_of("/src/spmv.cu"), {{"location", "spmv.cu:41"},
                                                 {"has(location)", "true"},
                                                 {R"(location == "spmv.cu:41")", "true"},
                                                 {R"(location == "spmv.cu:4")", "false"},
                                                 {R"(location ~ "spmv.cu:*")", "true"}});
  expect_results(on_line_41_of(R"(C:\src\spmv.cu)"), {{"location", "spmv.cu:41"}});
  expect_results(on_line_41_of("spmv.cu"), {{"location", "spmv.cu:41"}});
}

TEST(Location, IsThePtxLineWithoutLineInformation) {
  expect_results(without_lines(), {{"location", "PTX:207"}, {"has(location)", "true"}});
  expect_results(FakeSite(), {{"location", "null"}});
}

TEST(Location, IsStaticText) {
  const Probe probe =
      load_inline(R"(at: region, from: location == "spmv.cu:41", to: mnemonic == "bar")");
  EXPECT_EQ(to_string(specialise_condition(probe.from, on_line_41_of("/src/spmv.cu"))), "true");
  EXPECT_EQ(to_string(specialise_condition(probe.from, without_lines())), "false");
  EXPECT_TRUE(picks_lines(probe));
  EXPECT_TRUE(names_field(probe.from, Field::UserLine));
  expect_errors({{"at: load, when: @location > 4", "this is text"}});
}

TEST(Location, AsAKeyBringsTheFileAndTheLine) {
  const std::string probe = "by: [1, location, 2], aggregate: {n: count()}";
  EXPECT_EQ(keys_at(on_line_41_of("/src/spmv.cu"), probe),
            "1=1 location=spmv.cu:41 (file=/src/spmv.cu) (line=41) 2=2");
  EXPECT_EQ(keys_at(without_lines(), probe), "1=1 location=PTX:207 (file=PTX) (line=207) 2=2");
}

TEST(Location, IsNotMisledByParamsThatHideFields) {
  const Spec spec = load_file(R"(params: {user_line: 7, op: 3, column: 2}
vars: {pc: u32}
probes: [{at: load, by: [location, op, column], aggregate: {n: sum(pc)}}])");
  std::string keys;
  for (const NamedExpr& key : spec.probes.at(0).by) {
    const SiteValue value = specialise(key.expr, on_line_41_of("/a.cu"));
    keys += ' ' + (value.terms.empty() ? value.text : to_string(value.terms[0]));
  }
  EXPECT_EQ(keys, " a.cu:41 /a.cu 41 3 2");
  EXPECT_EQ(spec.probes[0].aggregates.at(0).expr.kind, ExprKind::Variable);
}

TEST(Location, BringsNoKeyWhoseNameIsTaken) {
  const FakeSite site = on_line_41_of("/a.cu");
  EXPECT_EQ(keys_at(site, "by: [location, line], aggregate: {n: count()}"),
            "location=a.cu:41 (file=/a.cu) line=41");
  EXPECT_EQ(keys_at(site, "by: location, aggregate: {file: count()}"),
            "location=a.cu:41 (line=41)");
  EXPECT_EQ(keys_at(site, "by: {a: location, b: location}, aggregate: {n: count()}"),
            "a=a.cu:41 (file=/a.cu) (line=41) b=a.cu:41");
}

TEST(Location, BringsNothingInsideAnExpressionOrAsACapture) {
  EXPECT_EQ(keys_at(without_lines(), "by: {k: has(location)}, aggregate: {n: count()}"), "k=true");
  EXPECT_EQ(load_inline("at: load, capture: location").captures.size(), 1U);
}

TEST(Location, AReportSeesImpliedKeysButDoesNotListThem) {
  const auto message = [](const std::string& report) {
    const Probe probe =
        load_inline("at: load, by: location, aggregate: {n: count()}, report: " + report);
    return make_findings(probe, {{{"a.cu:41", "/src/a.cu", int64_t{41}}, {uint64_t{3}}}})
        .top.at(0)
        .message;
  };
  EXPECT_EQ(message(R"({message: "{location} {file} {file:path} {line + 1} {n}"})"),
            "a.cu:41 a.cu /src/a.cu 42 3");
  EXPECT_EQ(message("{top: 1}"), "location=a.cu:41: n=3");
}

}  // namespace
}  // namespace ptxprobe::probes
