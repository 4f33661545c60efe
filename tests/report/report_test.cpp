// The text and JSON reports, fed with hand-built records and results.

#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>

#include "report/formats.h"
#include "results/gatherer.h"
#include "runtime/collector/decoder.h"
#include "support/text.h"
#include "tests/runtime/collector/fake_gpu.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::report {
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
  std::string render(ReportFormat kind, const std::string& probe,
                     const std::vector<test::RecordSpec>& records = {}) {
    const probes::Spec spec = probes::load_specs({{"-e", probe, true}});
    Output output(dir_.file("results"));
    output.begin();
    const auto format = make_format(kind, output, is_verbose_);
    Gatherer gatherer({format.get()});
    const auto events = gatherer.add_spec(spec, 1);
    collector::TwinTables tables;
    tables.add({.kernel = "scale<float>", .emitters = {emitter_}});
    const auto sink = events->open({.pid = 7, .device = 1});
    collector::Decoder decoder(tables, *sink);
    for (const test::RecordSpec& record : records) decoder.decode(test::encode(record));
    sink->flush();
    result_.name = spec.probes[0].name;
    result_.probe = spec.probes.data();
    result_.has_report = spec.probes[0].report != nullptr;
    result_.findings_written = result_.findings.size();
    results_.specs = {{.sources = {"-e"}, .probes = {result_}}};
    gatherer.finish(results_);
    EXPECT_EQ(output.close(), "");
    return test::read_file(dir_.file("results"));
  }

  test::TempDir dir_;
  abi::Emitter emitter_{.site = {.id = 12, .ptx_line = 33}};
  bool is_verbose_ = false;
  ProbeResults result_{.sites = 1};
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
      render(ReportFormat::Json,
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
  EXPECT_THAT(render(ReportFormat::Json, probe, records),
              HasSubstr(R"("fields":{"a":{"%r1":5,"%p2":true},"b":[],"c":{}},)"));
  EXPECT_THAT(render(ReportFormat::Text, probe, records), HasSubstr("%r1=5 %p2=true  []"));
}

TEST_F(ReportTest, JsonLinesLargerThanTheBufferStayWhole) {
  const std::string text(20000, 'x');
  emitter_.captures = {{.constant = text}};
  const auto lines = lines_of(render(ReportFormat::Json, "{at: load, capture: [file]}",
                                     {{.lanes = 1}, {.lanes = ~0U}, {.lanes = 1}}));
  ASSERT_EQ(lines.size(), 35U);
  for (size_t i = 0; i < 34; ++i) ASSERT_EQ(json::parse(lines[i])["fields"]["file"], text);
}

TEST_F(ReportTest, JsonAggregatesThenTheSummary) {
  result_ = {
      .sites = 2, .delivered = 9, .lost = 2, .overflow = 3, .unclosed = 5, .rates_used = {8}};
  result_.rows = {{{int64_t{41}}, {uint64_t{1024}, {}}}};
  results_ = {.launches_probed = 4,
              .launches_skipped = 1,
              .skipped = {{Outcome::NoPtx, "k", "cubin", 1}},
              .warnings = {"careful"},
              .gaps = {"crashed"}};
  const auto lines = lines_of(
      render(ReportFormat::Json,
             "{name: p, at: load, sample: 8, by: [line], aggregate: {n: count(), m: min(addr)}}"));
  ASSERT_EQ(lines.size(), 2U);
  EXPECT_EQ(lines[0], R"({"type":"aggregate","probe":"p","key":{"line":41},)"
                      R"("values":{"n":1024,"m":null},"sample":8,"spec":1})");
  json expected = json::parse(R"({"type":"summary","launches":{"probed":4,"skipped":1},
    "events":{"delivered":9,"lost":2},"complete":false,"gaps":["crashed"],
    "stopped":false,"warnings":["careful"],"kernels":[],
    "skipped":[{"kernel":"k","launches":1,"reason":"no_ptx","detail":"cubin"}],
    "specs":[{"spec":1,"sources":["-e"],"embedded":false,"replaced":false}],
    "probes":[{"probe":"p","spec":1,"sites":2,"events":{"delivered":9,"lost":2},"sample":8,
               "overflow":3,"unclosed":5}]})");
  expected["skipped"][0]["hint"] = abi::describe(Outcome::NoPtx).remedy;
  EXPECT_EQ(json::parse(lines[1]), expected);
}

TEST(JsonValues, FloatsReadBackExactlyAndAsFloats) {
  EXPECT_EQ(json_text(json_of(0.1)), "0.1");
  EXPECT_EQ(json_text(json_of(double{0.1F})), "0.10000000149011612");
  EXPECT_EQ(json_text(json_of(-0.0)), "-0.0");
  EXPECT_EQ(json_text(json_of(-std::nan(""))), "\"nan\"");
  EXPECT_EQ(json_text(json_of(HUGE_VAL)), "\"inf\"");
  std::mt19937_64 random(1);
  for (int i = 0; i < 5000; ++i) {
    const auto value = std::bit_cast<double>(random());
    if (!std::isfinite(value)) continue;
    const json parsed = json::parse(json_text(json_of(value)));
    ASSERT_TRUE(parsed.is_number_float()) << parsed;
    ASSERT_EQ(parsed.get<double>(), value);
  }
}

TEST(JsonValues, AnyBytesGiveAValidString) {
  const std::string valid = "a\"\\\n\x01\x7f \u00e9\u20ac\U0001F600";
  EXPECT_EQ(json::parse(json_text(valid)), valid);
  EXPECT_EQ(json::parse(json_text("\xed\xa0\x80|\xc0\xaf|\xe2\x82")),
            "\ufffd\ufffd\ufffd|\ufffd\ufffd|\ufffd");
  std::mt19937 random(1);
  for (int i = 0; i < 5000; ++i) {
    std::string text(4, '\0');
    for (char& c : text) c = static_cast<char>(random() | (i % 2 == 0 ? 0x80 : 0));
    ASSERT_TRUE(json::accept(json_text(text)));
  }
}

TEST(TextValues, AreShortAndHarmless) {
  EXPECT_EQ(printable("\x1b[2J\t\r\xc2\x9b\xff\u00e9"), "\\x1b[2J \\x0d\\xc2\\x9b\\xff\u00e9");
  EXPECT_EQ(value_text(double{0.1F}, false), "0.1");
  EXPECT_EQ(value_text(4294967296.0, false), "4294967296.0");
  EXPECT_EQ(value_text(1e300, false), "1e+300");
  EXPECT_EQ(value_text(uint64_t{255}, true), "0xff");
  EXPECT_EQ(value_text(int64_t{-1}, true), "-1");
}

TEST_F(ReportTest, TextRowsAreSortedAlignedAndShowTheirSource) {
  const std::string file = dir_.write("k.cu", "  x = a[i];\r\n\ty = b[i];\n");
  result_.rows = {{{file, int64_t{1}}, {uint64_t{5}, uint64_t{0x1000}}},
                  {{file, int64_t{2}}, {uint64_t{1200}, uint64_t{0x20}}},
                  {{file, int64_t{30}}, {uint64_t{1}, {}}}};
  EXPECT_EQ(render(ReportFormat::Text,
                   "{name: p, at: load, by: [file, line], aggregate: {n: count(), a: min(addr)}}"),
            "ptxprobe: 0 launches probed, 0 unprobed; 0 events delivered, 0 lost\n"
            "\n"
            "== p: 1 site\n"
            "  file  line      n       a  source\n"
            "  k.cu     2  1,200    0x20  y = b[i];\n"
            "  k.cu     1      5  0x1000  x = a[i];\n"
            "  k.cu    30      1       -\n");
}

TEST_F(ReportTest, FindingsComeFirstWithTheirSourceThenCoverageThenTables) {
  const std::string file = dir_.write("k.cu", "x = a[i];\ny = b[i];\n");
  result_.rows = {{{file, int64_t{1}}, {1.0 / 3, {}}, {{}, {{1, 9}}}},
                  {{file, int64_t{2}}, {200.0 / 3, {}}, {{}, {{1, 4}, {2, 1}}}}};
  result_.findings = {{1, "worst"}, {0, "next"}};
  EXPECT_THAT(
      render(
          ReportFormat::Text,
          "{name: p, at: load, by: {f: 'has(line) ? file : \"\"', l: line}, report: {message: m},"
          " aggregate: {a: avg(size), h: 'lhist(value, 0.5, 1.5, 0.5)'}}"),
      testing::StrEq("== p: 2 findings\n"
                     "  1. worst\n"
                     "     | y = b[i];\n"
                     "     h:\n"
                     "       [0.5, 1)  4  ########################################\n"
                     "       [1, 1.5)  1  ##########\n"
                     "  2. next\n"
                     "     | x = a[i];\n"
                     "\n"
                     "ptxprobe: 0 launches probed, 0 unprobed; 0 events delivered, 0 lost\n"
                     "\n"
                     "== p: 1 site\n"
                     "  f     l      a  source\n"
                     "  k.cu  2  66.67  y = b[i];\n"
                     "  k.cu  1  0.333  x = a[i];\n"));
}

TEST_F(ReportTest, TextKeepsFoldersThatTellFilesApartAndCapsRows) {
  for (int64_t i = 0; i < 45; ++i) {
    result_.rows.push_back({{"dir" + std::to_string(i) + "/k.cu"}, {i}});
  }
  const std::string text =
      render(ReportFormat::Text, "{at: load, by: [file], aggregate: {n: count()}}");
  EXPECT_THAT(text, HasSubstr("dir15/k.cu  15\n  ... and 15 more rows"));
  EXPECT_THAT(text, Not(HasSubstr("dir14/")));
}

TEST_F(ReportTest, TextShowsTheEarliestEventsWhateverOrderTheyCameIn) {
  emitter_.site.file = dir_.write("k.cu", "\nout[i] = 0;\n");
  emitter_.site.line = 2;
  emitter_.captures = {{.words = {WordType::Unsigned}}};
  result_.delivered = 98;
  const auto lines =
      lines_of(render(ReportFormat::Text, "{name: p, at: store, capture: [addr]}",
                      {{.lanes = ~0U, .launch = 1, .stored = {uniform(1)}},
                       {.lanes = ~0U, .block = {3, 0, 0}, .stored = {strided(0x100, 4)}},
                       {.lanes = 0xC0, .warp = 2, .stored = {strided(0xA0, 4)}},
                       {.lanes = ~0U, .launch = 2, .stored = {uniform(1)}}}));
  ASSERT_GE(lines.size(), 16U);
  EXPECT_EQ(lines[2], "== p: 1 site, 98 events");
  EXPECT_EQ(lines[3], "  kernel        at      launch  block  warp  lane   addr");
  EXPECT_EQ(lines[4], "  scale<float>  k.cu:2       0  0,0,0     2     6   0xa0");
  EXPECT_EQ(lines[13], "  scale<float>  k.cu:2       0  3,0,0     0     7  0x11c");
  EXPECT_EQ(lines[14], "  k.cu:2: out[i] = 0;");
  EXPECT_THAT(lines[15], HasSubstr("88 more events"));
}

TEST_F(ReportTest, TextGroupsUnprobedKernelsAndStatesLosses) {
  result_.lost = 6;
  result_.rates_used = {4, 16};
  results_.skipped = {{Outcome::NoPtx, "a\x1b", "", 1},
                      {Outcome::NoPtx, "b", "sm_90 only", 2},
                      {Outcome::Graph, "c", "", 3}};
  results_.gaps = {"it crashed"};
  const std::string text = render(ReportFormat::Text, "{at: load, sample: 4}");
  EXPECT_THAT(text, HasSubstr("0 events, 6 lost, sampled 1 in 4, then 1 in 16 (not scaled)"));
  EXPECT_THAT(text, HasSubstr("(no_ptx)\n  b: 2 launches (sm_90 only)\n  a\\x1b: 1 launch\n"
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
  const std::string text = render(ReportFormat::Text, "{at: load}");
  EXPECT_THAT(text, HasSubstr("(no_ptx)\n  300 kernels, 45,150 launches; the most launched "
                              "(--format json has all):\n  k300xxx"));
  EXPECT_THAT(text, HasSubstr("xxx...: 296 launches\n  Remedy: "));
  EXPECT_LT(text.size(), 2000U);
  EXPECT_EQ(json::parse(render(ReportFormat::Json, "{at: load}"))["skipped"].size(), 600U);
}

TEST_F(ReportTest, AWorkingTableNeedsVerboseTextAndIsAlwaysInJson) {
  const std::string probe =
      "{name: p, at: load, detail: true, aggregate: {n: count()}, report: {}}";
  result_.rows = {{{}, {uint64_t{1234}}}};
  result_.rates_used = {8};
  EXPECT_EQ(lines_of(render(ReportFormat::Text, probe)),
            (std::vector<std::string>{
                "== p: found nothing in the launches that were probed, sampled 1 in 8 (not scaled)",
                "", "ptxprobe: 0 launches probed, 0 unprobed; 0 events delivered, 0 lost"}));
  EXPECT_THAT(render(ReportFormat::Json, probe), HasSubstr(R"({"n":1234})"));
  is_verbose_ = true;
  EXPECT_THAT(render(ReportFormat::Text, probe), HasSubstr("      n\n  1,234\n"));
}

TEST_F(ReportTest, WarningsThatDifferOnlyInSubjectAndNumbersShareALine) {
  results_.warnings = {"a: it has 40 registers", "other", "b: it has 128 registers",
                       "c: it has 9 registers", "d: it spills"};
  EXPECT_THAT(render(ReportFormat::Text, "{at: load}"),
              testing::EndsWith("\nptxprobe: warning: a: it has 40 registers (and 2 more like it; "
                                "-v shows all)\n"
                                "ptxprobe: warning: other\n"
                                "ptxprobe: warning: d: it spills\n"));
  is_verbose_ = true;
  EXPECT_THAT(render(ReportFormat::Text, "{at: load}"),
              HasSubstr("warning: b: it has 128 registers\n"));
}

TEST_F(ReportTest, TimestampsCountFromTheEarliestAndKernelNamesAreShortened) {
  const std::string kernel =
      "at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
      "std::array<char*, 3ul> >";
  const uint64_t epoch = 1'700'000'000'000'000'000;
  result_.rows = {{{kernel}, {epoch + 5, epoch + 1505}}};
  result_.findings = {{0, "k.cu:3 in " + kernel + ": slow"}};
  const std::string probe =
      "{at: load, by: [kernel], aggregate: {a: min(time), b: max(time)}, report: {}}";
  const std::string text = render(ReportFormat::Text, probe);
  const std::string shown = "vectorized_elementwise_kernel<4, CUDAFunctor_add<...>, ...>";
  EXPECT_THAT(text, HasSubstr("1. k.cu:3 in " + shown + ": slow\n"));
  EXPECT_THAT(text, HasSubstr(shown + "  +0 ns  +1,500 ns\n"));
  EXPECT_THAT(render(ReportFormat::Json, probe), HasSubstr(kernel));
}

}  // namespace
}  // namespace ptxprobe::report
