// The text and JSON reports, fed with hand-built records and results.
#include "report/report.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "report/json_values.h"
#include "report/text_values.h"
#include "runtime/collector/decoder.h"
#include "tests/runtime/collector/fake_gpu.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::cli {
namespace {

using abi::Outcome;
using abi::WordType;
using nlohmann::json;
using test::raw;
using test::strided;
using test::uniform;
using testing::HasSubstr;
using testing::Not;

class ReportTest : public testing::Test {
 protected:
  /// What a report on one inline probe writes.
  std::string render(decltype(&make_json_report) make, const std::string& probe,
                     const std::vector<test::RecordSpec>& records = {}) {
    const probes::Spec spec = probes::load_specs({{"-e", probe, true}});
    Output output(dir_.file("results"));
    output.begin();
    const auto report = make(output);
    const auto spec_report = report->add_spec(spec, 1);
    collector::TwinTables tables;
    tables.add({.kernel = "scale<float>", .emitters = {emitter_}});
    const auto sink = spec_report->open({.pid = 7, .device = 1});
    collector::Decoder decoder(tables, *sink);
    for (const test::RecordSpec& record : records) decoder.decode(test::encode(record));
    sink->flush();
    counts_.name = spec.probes[0].name;
    results_.specs = {{.sources = {"-e"}, .probes = {counts_}}};
    report->finish(spec_report->render({results_.specs[0], {result_}}), results_);
    EXPECT_EQ(output.close(), "");
    return test::read_file(dir_.file("results"));
  }

  test::TempDir dir_;
  abi::Emitter emitter_{.site = {.id = 12, .ptx_line = 33}};
  ProbeSummary counts_{.sites = 1};
  ProbeResult result_;
  Results results_;
};

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) lines.push_back(line);
  return lines;
}

TEST_F(ReportTest, JsonEventsHoldEveryKindOfCapture) {
  emitter_.captures = {{.words = {WordType::Unsigned}},
                       {.constant = std::string("a\"b")},
                       {.words = {WordType::Signed, WordType::Float}, .is_list = true},
                       {.words = {WordType::Choice}, .choices = {"global", "shared"}},
                       {.words = {WordType::Bool}},
                       {}};
  const auto lines = lines_of(
      render(make_json_report,
             "{name: p, at: [load, branch], capture: [addr, file, value, space, taken, line]}",
             {{.lanes = 0x30,
               .launch = 3,
               .warp = 1,
               .block = {5, 6, 7},
               .stored = {strided(UINT64_MAX - 1, 1), uniform(uint64_t{1} << 63),
                          raw({std::bit_cast<uint64_t>(2.0), 0xFFF0000000000000}), raw({1, 2}),
                          raw({1, 0})}}}));
  const std::string head = R"({"type":"event","probe":"p","kernel":"scale<float>","pid":7,)"
                           R"("device":1,"launch":3,"site":12,"block":[5,6,7],"warp":1,)";
  ASSERT_EQ(lines.size(), 3U);
  EXPECT_EQ(lines[0], head + R"("lane":4,"fields":{"addr":18446744073709551614,"file":"a\"b",)"
                             R"("value":[-9223372036854775808,2.0],"space":"shared",)"
                             R"("taken":true,"line":null},"spec":1})");
  EXPECT_EQ(lines[1], head + R"("lane":5,"fields":{"addr":18446744073709551615,"file":"a\"b",)"
                             R"("value":[-9223372036854775808,"-inf"],"space":null,)"
                             R"("taken":false,"line":null},"spec":1})");
}

TEST_F(ReportTest, NamedElementsMakeAnObjectAndAListMayBeEmpty) {
  emitter_.captures = {
      {.words = {WordType::Unsigned, WordType::Bool}, .is_list = true, .names = {"%r1", "%p2"}},
      {.is_list = true},
      {.is_list = true}};
  const std::string probe = "{at: instruction, capture: {a: registers, b: srcs, c: registers}}";
  const std::vector<test::RecordSpec> records = {{.stored = {uniform(5), uniform(1)}}};
  EXPECT_THAT(render(make_json_report, probe, records),
              HasSubstr(R"("fields":{"a":{"%r1":5,"%p2":true},"b":[],"c":{}},)"));
  EXPECT_THAT(render(make_text_report, probe, records), HasSubstr("%r1=5 %p2=true  []"));
}

TEST_F(ReportTest, JsonLinesLargerThanTheBufferStayWhole) {
  const std::string text(20000, 'x');
  emitter_.captures = {{.constant = text}};
  const auto lines = lines_of(render(make_json_report, "{at: load, capture: [file]}",
                                     {{.lanes = 1}, {.lanes = ~0U}, {.lanes = 1}}));
  ASSERT_EQ(lines.size(), 35U);
  for (size_t i = 0; i < 34; ++i) ASSERT_EQ(json::parse(lines[i])["fields"]["file"], text);
}

TEST_F(ReportTest, JsonAggregatesThenTheSummary) {
  result_.rows = {{{int64_t{41}}, {uint64_t{1024}, {}}}};
  counts_ = {.sites = 2, .overflow = 3, .unclosed = 5, .rates_used = {8}};
  results_ = {.launches_probed = 4,
              .launches_skipped = 1,
              .delivered = 9,
              .lost = 2,
              .skipped = {{Outcome::NoPtx, "k", "cubin", 1}},
              .warnings = {"careful"},
              .gaps = {"crashed"}};
  const auto lines = lines_of(
      render(make_json_report,
             "{name: p, at: load, sample: 8, by: [line], aggregate: {n: count(), m: min(addr)}}"));
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_EQ(lines[0], R"({"type":"aggregate","probe":"p","key":{"line":41},)"
                      R"("values":{"n":1024,"m":null},"sample":8,"spec":1})");
  json expected = json::parse(R"({"type":"summary","launches":{"probed":4,"skipped":1},
    "events":{"delivered":9,"lost":2},"complete":false,"gaps":["crashed"],
    "stopped":false,"warnings":["careful"],"kernels":[],
    "skipped":[{"kernel":"k","launches":1,"reason":"no_ptx","detail":"cubin"}],
    "specs":[{"spec":1,"sources":["-e"],"embedded":false,"replaced":false}],
    "probes":[{"probe":"p","spec":1,"sites":2,"events":{"delivered":0,"lost":null},"sample":8,
               "overflow":3,"unclosed":5}]})");
  expected["skipped"][0]["hint"] = abi::describe(Outcome::NoPtx).remedy;
  EXPECT_EQ(json::parse(lines[1]), expected);
}

TEST(JsonValues, FloatsReadBackExactlyAndAsFloats) {
  EXPECT_EQ(json_value(0.1), "0.1");
  EXPECT_EQ(json_value(double{0.1F}), "0.10000000149011612");
  EXPECT_EQ(json_value(-0.0), "-0.0");
  EXPECT_EQ(json_value(-std::nan("")), "\"nan\"");
  EXPECT_EQ(json_value(HUGE_VAL), "\"inf\"");
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto value = std::bit_cast<double>(random());
    if (!std::isfinite(value)) continue;
    const json parsed = json::parse(json_value(value));
    ASSERT_TRUE(parsed.is_number_float()) << parsed;
    ASSERT_EQ(parsed.get<double>(), value);
  }
}

TEST(JsonValues, AnyBytesGiveAValidString) {
  const std::string valid = "a\"\\\n\x01\x7f \u00e9\u20ac\U0001F600";
  EXPECT_EQ(json::parse(json_string(valid)), valid);
  EXPECT_EQ(json::parse(json_string("\xed\xa0\x80|\xc0\xaf|\xe2\x82")),
            "\ufffd\ufffd\ufffd|\ufffd\ufffd|\ufffd\ufffd");
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string text(4, '\0');
    for (char& c : text) c = static_cast<char>(random() | (i % 2 == 0 ? 0x80 : 0));
    ASSERT_TRUE(json::accept(json_string(text)));
  }
}

TEST(TextValues, AreShortAndHarmless) {
  EXPECT_EQ(harmless("\x1b[2J\t\r\xc2\x9b\xff\u00e9"), "\\x1b[2J \\x0d\\xc2\\x9b\\xff\u00e9");
  EXPECT_EQ(text_value(double{0.1F}, false), "0.1");
  EXPECT_EQ(text_value(4294967296.0, false), "4294967296.0");
  EXPECT_EQ(text_value(1e300, false), "1e+300");
  EXPECT_EQ(text_value(uint64_t{255}, true), "0xff");
  EXPECT_EQ(text_value(int64_t{-1}, true), "-1");
}

TEST_F(ReportTest, TextRowsAreSortedAlignedAndShowTheirSource) {
  const std::string file = dir_.write("k.cu", "  x = a[i];\r\n\ty = b[i];\n");
  result_.rows = {{{file, int64_t{1}}, {uint64_t{5}, uint64_t{0x1000}}},
                  {{file, int64_t{2}}, {uint64_t{1200}, uint64_t{0x20}}},
                  {{file, int64_t{30}}, {uint64_t{1}, {}}}};
  EXPECT_EQ(render(make_text_report,
                   "{name: p, at: load, by: [file, line], aggregate: {n: count(), a: min(addr)}}"),
            "== p: 1 site\n"
            "  file  line     n       a  source\n"
            "  k.cu     2  1200    0x20  y = b[i];\n"
            "  k.cu     1     5  0x1000  x = a[i];\n"
            "  k.cu    30     1       -\n"
            "\n"
            "ptxprobe: 0 launches probed, 0 unprobed; 0 events delivered, 0 lost\n");
}

TEST_F(ReportTest, AFindingShowsItsSourceAndTheFirstOneItsHistogram) {
  const std::string file = dir_.write("k.cu", "x = a[i];\ny = b[i];\n");
  result_.rows = {{{file, int64_t{1}}, {1.0 / 3, {}}, {{}, {{1, 9}}}},
                  {{file, int64_t{2}}, {200.0 / 3, {}}, {{}, {{1, 4}, {2, 1}}}}};
  result_.findings.top = {{1, "worst"}, {0, "next"}};
  EXPECT_THAT(render(make_text_report,
                     "{at: load, by: {f: 'has(line) ? file : \"\"', l: line}, report: {message: m},"
                     " aggregate: {a: avg(size), h: 'lhist(value, 0.5, 1.5, 0.5)'}}"),
              HasSubstr("  k.cu  2  66.67  y = b[i];\n"
                        "  k.cu  1  0.333  x = a[i];\n"
                        "\n"
                        "  1. worst\n"
                        "     | y = b[i];\n"
                        "     h:\n"
                        "       [0.5, 1)  4  ########################################\n"
                        "       [1, 1.5)  1  ##########\n"
                        "  2. next\n"
                        "     | x = a[i];\n"));
}

TEST_F(ReportTest, TextKeepsFoldersThatTellFilesApartAndCapsRows) {
  for (int64_t i = 0; i < 45; ++i) {
    result_.rows.push_back({{"dir" + std::to_string(i) + "/k.cu"}, {i}});
  }
  const std::string text =
      render(make_text_report, "{at: load, by: [file], aggregate: {n: count()}}");
  EXPECT_THAT(text, HasSubstr("dir15/k.cu  15\n  ... and 15 more rows"));
  EXPECT_THAT(text, Not(HasSubstr("dir14/")));
}

TEST_F(ReportTest, TextShowsTheEarliestEventsWhateverOrderTheyCameIn) {
  emitter_.site.file = dir_.write("k.cu", "\nout[i] = 0;\n");
  emitter_.site.line = 2;
  emitter_.captures = {{.words = {WordType::Unsigned}}};
  counts_.delivered = 98;
  const auto lines =
      lines_of(render(make_text_report, "{name: p, at: store, capture: [addr]}",
                      {{.lanes = ~0U, .launch = 1, .stored = {uniform(1)}},
                       {.lanes = ~0U, .block = {3, 0, 0}, .stored = {strided(0x100, 4)}},
                       {.lanes = 0xC0, .warp = 2, .stored = {strided(0xA0, 4)}},
                       {.lanes = ~0U, .launch = 2, .stored = {uniform(1)}}}));
  ASSERT_GE(lines.size(), 14U);
  EXPECT_EQ(lines[0], "== p: 1 site, 98 events");
  EXPECT_EQ(lines[1], "  kernel        at      launch  block  warp  lane   addr");
  EXPECT_EQ(lines[2], "  scale<float>  k.cu:2       0  0,0,0     2     6   0xa0");
  EXPECT_EQ(lines[11], "  scale<float>  k.cu:2       0  3,0,0     0     7  0x11c");
  EXPECT_EQ(lines[12], "  k.cu:2: out[i] = 0;");
  EXPECT_THAT(lines[13], HasSubstr("88 more events"));
}

TEST_F(ReportTest, TextGroupsUnprobedKernelsAndStatesLosses) {
  counts_.lost = 6;
  counts_.rates_used = {4, 16};
  results_.skipped = {{Outcome::NoPtx, "a\x1b", "", 1},
                      {Outcome::NoPtx, "b", "sm_90 only", 2},
                      {Outcome::Graph, "c", "", 3}};
  results_.gaps = {"it crashed"};
  const std::string text = render(make_text_report, "{at: load, sample: 4}");
  EXPECT_THAT(text, HasSubstr("0 events, 6 lost, sampled 1 in 4, then 1 in 16 (not scaled)"));
  EXPECT_THAT(text, HasSubstr("(no_ptx)\n  a\\x1b: 1 launch\n  b: 2 launches (sm_90 only)\n"
                              "  Remedy: " +
                              std::string(abi::describe(Outcome::NoPtx).remedy)));
  EXPECT_THAT(text, HasSubstr("(graph)\n  c: 3 launches\n"));
  EXPECT_THAT(text, HasSubstr("results may be missing: it crashed"));
}

TEST_F(ReportTest, HundredsOfUnprobedKernelsAreOneShortGroupInTextAndAllInJson) {
  for (const Outcome outcome : {Outcome::NotSelected, Outcome::NoPtx}) {
    for (uint64_t i = 1; i <= 300; ++i) {
      results_.skipped.push_back({outcome, "k" + std::to_string(i) + std::string(900, 'x'), "", i});
    }
  }
  const std::string text = render(make_text_report, "{at: load}");
  EXPECT_THAT(text, HasSubstr("(no_ptx)\n  300 kernels, 45150 launches; the most launched "
                              "(--format json has all):\n  k300xxx"));
  EXPECT_THAT(text, HasSubstr("xxx...: 296 launches\n  Remedy: "));
  EXPECT_LT(text.size(), 2000U);
  EXPECT_EQ(json::parse(render(make_json_report, "{at: load}"))["skipped"].size(), 600U);
}

}  // namespace
}  // namespace ptxprobe::cli
