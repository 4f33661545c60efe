// The page as Chromium shows it. The tests share one browser, which is slow to start.
#include <gmock/gmock.h>

#include "report/html/warp_timeline.h"
#include "tests/report/html/browser/browser.h"
#include "tests/report/html/made_up_run.h"
#include "tests/support/process.h"

namespace ptxprobe::test {
namespace {

using abi::HostKind;
using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using Texts = std::vector<std::string>;

constexpr int kGutter = 132;  ///< Left of a picture, for its labels.
constexpr int kCtrl = 2;
constexpr int kShift = 8;

class Page : public testing::Test {
 protected:
  static void TearDownTestSuite() { browser_.reset(); }

  void SetUp() override {
    if (!browser_ && !Browser::is_installed()) GTEST_SKIP() << "chromium is not installed";
    if (!browser_) browser_ = std::make_unique<Browser>();
  }

  void TearDown() override {
    if (!browser_) return;
    browser_->evaluate("0");
    EXPECT_THAT(browser_->problems(), IsEmpty());
    EXPECT_THAT(browser_->requests(), ElementsAre(testing::StartsWith("file://")));
  }

  static std::string first(const std::string& selector) {
    return "document.querySelector(" + json(selector).dump() + ")";
  }
  static Texts texts(const std::string& selector) {
    return browser_->evaluate("[...document.querySelectorAll(" + json(selector).dump() +
                              ")].map((node) => node.textContent)");
  }
  static std::string text(const std::string& selector) {
    return browser_->evaluate(first(selector) + ".textContent");
  }
  static void click(const std::string& selector) {
    browser_->evaluate(first(selector) + ".click()");
  }

  /// A place in a section's picture: `across` is from 0 to 1, and `down` in pixels, from the bottom
  /// if negative.
  static json point(const std::string& section, double across, int down) {
    const std::string canvas = first(section + " canvas");
    browser_->evaluate(canvas + ".scrollIntoView({block: 'center'})");
    const json box = browser_->evaluate(canvas + ".getBoundingClientRect().toJSON()");
    return {{"x",
             box["left"].get<double>() + kGutter + (box["width"].get<double>() - kGutter) * across},
            {"y", box[down < 0 ? "bottom" : "top"].get<double>() + down}};
  }
  static void mouse(const char* type, json at, const json& more = json::object()) {
    at["type"] = type;
    at.update(more);
    browser_->call("Input.dispatchMouseEvent", at);
  }
  static void drag(const json& from, const json& to, int modifiers) {
    const json held = {{"button", "left"}, {"clickCount", 1}, {"modifiers", modifiers}};
    mouse("mousePressed", from, held);
    mouse("mouseMoved", to, held);
    mouse("mouseReleased", to, held);
  }
  static void press(const char* key, int modifiers = 0) {
    browser_->call("Input.dispatchKeyEvent",
                   {{"type", "keyDown"}, {"key", key}, {"modifiers", modifiers}});
  }
  static std::string tooltip() {
    return browser_->evaluate("((tip) => tip.hidden ? '' : tip.innerText.replace(/\\s+/g, ' '))(" +
                              first("#tooltip") + ")");
  }
  static std::string tooltip_at(const std::string& section, double across, int down) {
    mouse("mouseMoved", point(section, across, down));
    return tooltip();
  }
  /// Red, green, blue and opacity.
  static std::vector<int> colour_at(const std::string& section, double across, int down) {
    // From a copy, since Chromium warns about a canvas that is read often.
    return browser_->evaluate(
        R"js(((canvas, gutter, across, y) => {
             const pen = new OffscreenCanvas(1, 1).getContext("2d");
             pen.drawImage(canvas, -Math.round(gutter + (canvas.width - gutter) * across), -y);
             return [...pen.getImageData(0, 0, 1, 1).data];
           })()js" +
        first(section + " canvas") + ", ..." + json{kGutter, across, down}.dump() + ")");
  }

  static inline std::unique_ptr<Browser> browser_;
};

// The kernel's 1,024 threads each load from a row of their own, on line 5, and store on line 6.
TEST_F(Page, ALiveRunLeadsFromAFindingToItsLine) {
  const TempDir dir;
  const RunResult result =
      run({PTXPROBE, "--assembler", "driver", "-p", "mem-trace", "-p", "warp-timeline", "-p",
           "mem-latency", "-D", "mem_latency_percent=100", "--format", "html", "-o",
           dir.file("page.html"), PROBLEMS, "mem-trace"},
          {.environment = {"LD_LIBRARY_PATH=" STANDIN_DIR}});
  ASSERT_EQ(result.status, 0) << result.err;
  browser_->open(dir.file("page.html"));

  EXPECT_THAT(texts("h2"),
              ElementsAre("Findings", "Source", "Roofline", "Call stacks", "Timeline", "Memory",
                          "Histograms", "Tables", "Phases and time", "Skipped or lost"));
  EXPECT_THAT(text(".finding"), AllOf(HasSubstr("mem-trace.cu:5"), HasSubstr("in 32 sectors"),
                                      HasSubstr("matrix[row * row_stride]")));
  click(".finding a");
  EXPECT_THAT(texts("#source tr:focus td"),
              ElementsAre("1,024", "32", "", testing::_, "5", HasSubstr("  const float value = ")));
  EXPECT_EQ(text("#timeline .total"), "32 warps");
  EXPECT_EQ(text("#memory .total"), "1,024 reads, 1,024 writes");
  EXPECT_THAT(text(".histogram .note"), HasSubstr("32 values"));
  EXPECT_THAT(texts(".figure b"), ElementsAre(testing::_, "1", "0", "2,080", "0"));
  EXPECT_THAT(text("#losses"), HasSubstr("No launch was skipped and no event was lost."));
}

TEST_F(Page, AProfileHasItsVerdictItsStallsByLineAndARoofline) {
  const TempDir dir;
  const std::string trace = PTXPROBE_BINARY_DIR "/tests/recording/profiles/strides.trace";
  const RunResult result =
      run({PTXPROBE, "report", "--format", "html", "-o", dir.file("page.html"), trace});
  ASSERT_EQ(result.status, 0) << result.err;
  browser_->open(dir.file("page.html"));

  EXPECT_THAT(text(".verdict"), HasSubstr("Bound by memory"));
  EXPECT_THAT(text(".finding"), AllOf(HasSubstr("slow_programs.cu:40"), HasSubstr("would save")));
  EXPECT_THAT(text("#source thead"), HasSubstr("long_scoreboard"));
  // It runs at nine tenths of DRAM's peak, so it is close under the slope.
  const double below_roof = browser_->evaluate(R"js((() => {
    const point = document.querySelector("#roofline circle");
    const roof = document.querySelector("#roofline .roof");
    const [from, to] = [roof.getPointAtLength(0), roof.getPointAtLength(100)];
    const slope = (to.y - from.y) / (to.x - from.x);
    return point.cy.baseVal.value - (from.y + slope * (point.cx.baseVal.value - from.x));
  })())js");
  EXPECT_THAT(below_roof, AllOf(testing::Gt(0), testing::Lt(8)));
}

TEST_F(Page, ShowsLastEventsAndWhatProbesDidToAKernel) {
  MadeUpRun run({"{name: p, at: load, capture: []}"}, true);
  abi::Footprints launch{.block_threads = 256, .warp_slots = 64};
  launch.before = {.registers = 32, .blocks_per_sm = 8};
  launch.after = {.registers = 64, .local_bytes = 16, .blocks_per_sm = 4};
  run.results.kernels = {{"k", 1, {}, launch}};
  run.emit(run.add_site({.opcode = "ld", .ptx_line = 9}, "<b>"), 2, {});
  browser_->open(run.finish());
  EXPECT_EQ(text(".last-events h3"),
            "Last events of <b>, launch 0 of process 7: 1 warp did not end");
  EXPECT_EQ(text(".last-events p"), "1 warp at PTX line 9 (ld, probe p)");
  EXPECT_THAT(texts("#losses .card:last-child td"),
              ElementsAre("k", "256", "false", "32", "0", "100.0%", "k", "256", "true", "64", "16",
                          "50.0%"));
}

TEST_F(Page, ASectionWithNoDataNamesTheOptionThatWouldFillIt) {
  MadeUpRun run({"{at: load}"});
  browser_->open(run.finish());
  EXPECT_THAT(texts(".empty"),
              ElementsAre(HasSubstr("-p coalescing"), HasSubstr("-p hotspots"),
                          HasSubstr("ptxprobe profile"), HasSubstr("by call stack"),
                          HasSubstr("-p warp-timeline"), HasSubstr("-p mem-trace"),
                          HasSubstr("-p mem-latency"), HasSubstr("-p inst-mix"),
                          HasSubstr("--host-trace")));
}

TEST_F(Page, TheFlameGraphSharesGpuTimeAmongStacksAndZooms) {
  MadeUpRun run({"{at: load}"});
  uint32_t number = 0;
  const auto launch = [&](uint32_t line, const char* op, uint64_t nanoseconds) {
    const abi::CallStack stack{.frames = {{"/site-packages/nn.py", 1, "call"},
                                          {"/m.py", line, "forward", true},
                                          {"/m.py", 90, "<module>", true}},
                               .op = op,
                               .number = ++number};
    run.host_event({.begin = kEpoch,
                    .end = kEpoch + 1,
                    .gpu_begin = kEpoch,
                    .gpu_end = kEpoch + nanoseconds,
                    .name = "k<b>",
                    .stack = std::make_shared<const abi::CallStack>(stack)});
  };
  launch(7, "aten::add", 1000);
  launch(8, "aten::mm", 3000);
  browser_->open(run.finish());

  const auto shares = [] {
    return browser_
        ->evaluate(R"js([...document.querySelectorAll("#stacks .box")].map((box, _, all) =>
        Math.round(20 * box.offsetWidth / all[0].offsetWidth) * 5))js")
        .get<std::vector<int>>();
  };
  EXPECT_THAT(texts("#stacks .box"),
              ElementsAre("All GPU time", "<module> m.py:90", "forward m.py:8", "aten::mm", "k<b>",
                          "forward m.py:7", "aten::add", "k<b>"));
  EXPECT_THAT(shares(), ElementsAre(100, 100, 75, 75, 75, 25, 25, 25));
  click("#stacks .branch + .branch > .box");
  EXPECT_THAT(texts("#stacks .box"), ElementsAre("All GPU time", "<module> m.py:90",
                                                 "forward m.py:7", "aten::add", "k<b>"));
  EXPECT_THAT(shares(), testing::Each(100));
  click("#stacks input");
  EXPECT_THAT(texts("#stacks .box"), testing::Contains("call nn.py:1").Times(2));
}

TEST_F(Page, TheTimelinePutsWarpsOnTheHostsAxisAndZooms) {
  MadeUpRun run({kWarpProbe});
  const uint64_t gpu_epoch = 5'000'000;
  run.gatherer.add_clock(run.origin, {.offset = kEpoch - gpu_epoch, .error = 1500});
  run.host_event({.kind = HostKind::Phase,
                  .begin = kEpoch,
                  .end = kEpoch + 100'000,
                  .name = "step",
                  .phase = "step"});
  run.host_event({.stream = 1,
                  .begin = kEpoch + 1000,
                  .end = kEpoch + 9000,
                  .gpu_begin = kEpoch + 10'000,
                  .gpu_end = kEpoch + 90'000,
                  .name = "k",
                  .phase = "step",
                  .grid = {2, 1, 1},
                  .block = {32, 1, 1}});
  const auto* exit = run.add_site({});
  run.emit(exit, 1, {{gpu_epoch + 10'000}, {gpu_epoch + 90'000}, {0}});
  run.emit(exit, 1, {{gpu_epoch + 20'001}, {gpu_epoch + 40'000}, {1}});
  browser_->open(run.finish());

  EXPECT_EQ(text("#timeline .range"), "100 µs in view");
  EXPECT_THAT(text("#timeline footer"),
              AllOf(HasSubstr("within 1.5 µs"), Not(HasSubstr("Binned"))));
  EXPECT_THAT(tooltip_at("#timeline", 0.5, 38), HasSubstr("phase step begins 0 lasts 100 µs"));
  EXPECT_THAT(tooltip_at("#timeline", 0.05, 64),
              HasSubstr("grid 2×1×1, block 32×1×1 begins 1 µs lasts 8 µs"));
  EXPECT_THAT(tooltip_at("#timeline", 0.5, 90), HasSubstr("begins 10 µs lasts 80 µs"));
  EXPECT_THAT(tooltip_at("#timeline", 0.3, -24),
              HasSubstr("SM 1 begins 20.001 µs lasts 19.999 µs"));
  EXPECT_THAT(tooltip_at("#timeline", 0.7, -24), HasSubstr("warps running 0"));
  EXPECT_EQ(colour_at("#timeline", 0.95, 90)[3], 0);
  EXPECT_THAT(text(".spent .keys"), HasSubstr("Kernels 80 µs"));

  drag(point("#timeline", 0.25, 38), point("#timeline", 0.75, 38), kShift);
  EXPECT_EQ(text("#timeline .range"), "50 µs in view");
  EXPECT_EQ(colour_at("#timeline", 0.95, 90)[3], 255);  // The kernel fills the view.
  EXPECT_THAT(tooltip_at("#timeline", 0.5, -24), HasSubstr("warps running 0"));
  drag(point("#timeline", 0.1, 38), point("#timeline", 0.5, 38), 0);
  EXPECT_THAT(tooltip_at("#timeline", 0.5, -24), HasSubstr("lasts 19.999 µs"));
  press("0");
  press("+");
  EXPECT_EQ(text("#timeline .range"), "62.5 µs in view");
  mouse("mouseWheel", point("#timeline", 0.5, 38),
        {{"deltaX", 0}, {"deltaY", -100}, {"modifiers", kCtrl}});
  EXPECT_LT(std::stod(text("#timeline .range")), 62);
  press("ArrowUp", kShift);
  EXPECT_THAT(tooltip(), HasSubstr("All SMs"));
}

TEST_F(Page, BinnedWarpsAreSaidToBeAndAddUp) {
  // Four at a time on one SM, back to back.
  MadeUpRun run({kWarpProbe});
  const auto* exit = run.add_site({});
  for (uint64_t i = 0; i < 2 * report::WarpTimeline::kMostWarps; ++i) {
    run.emit(exit, 1, {{kEpoch + i / 4 * 1000}, {kEpoch + i / 4 * 1000 + 1000}, {0}});
  }
  browser_->open(run.finish());
  EXPECT_THAT(text("#timeline .binned"),
              HasSubstr("of 200,000 warps, the 100,000 that begin before 25 ms"));
  for (const double across : {0.25, 0.5, 0.75}) {
    EXPECT_THAT(tooltip_at("#timeline", across, 80), testing::EndsWith("warps running 4"));
  }
}

TEST_F(Page, TheHeatMapFoldsGapsAndGivesAllocationAndOffset) {
  MadeUpRun run({kTimedAccessProbe});
  const uint64_t high = UINT64_MAX - 4095;
  run.host_event({.kind = HostKind::Allocate, .bytes = 2048, .address = high});
  run.emit(run.add_site({.opcode = "ld"}), 8, {{0x1000, 4}, {kEpoch}});
  run.emit(run.add_site({.opcode = "st"}), 3, {{high + 1024, 4}, {kEpoch + 1}});
  browser_->open(run.finish());

  EXPECT_THAT(tooltip_at("#memory", 0.25, 50),
              HasSubstr("8 reads, 0 writes addresses 0x1000 to 0x101f"));
  EXPECT_THAT(tooltip_at("#memory", 0.75, 130),
              HasSubstr("0 reads, 3 writes addresses 0xfffffffffffff400 to 0xfffffffffffff41f "
                        "allocation 1 offset 1,024 of 2,048 bytes time 1 ns"));
  const std::vector<int> read = colour_at("#memory", 0.25, 50);
  const std::vector<int> written = colour_at("#memory", 0.75, 130);
  EXPECT_GT(read[2], read[0]);
  EXPECT_GT(written[0], written[2]);
  click("#theme");
  EXPECT_NE(colour_at("#memory", 0.25, 50), read);
  click("#memory input");
  EXPECT_EQ(colour_at("#memory", 0.25, 50)[3], 0);
}

TEST_F(Page, ValuesKeepAll64BitsAndSortByThem) {
  MadeUpRun run({"{at: load, by: [thread], aggregate: {n: count(), least: min(value)}}"});
  run.spec_results.probes[0].rows = {{{0L}, {UINT64_MAX - 1, INT64_MIN + 1}, {{}, {}}},
                                     {{1L}, {UINT64_MAX, INT64_MIN}, {{}, {}}}};
  browser_->open(run.finish());
  EXPECT_THAT(texts("#tables td"),
              ElementsAre("1", "18,446,744,073,709,551,615", "-9,223,372,036,854,775,808", "0",
                          "18,446,744,073,709,551,614", "-9,223,372,036,854,775,807"));
  click("#tables th:nth-child(3) button");
  EXPECT_THAT(texts("#tables td:first-child"), ElementsAre("0", "1"));
}

TEST_F(Page, LossesAndMissingFilesAreSaid) {
  MadeUpRun run({"{name: p, at: load, capture: []}"});
  run.emit(run.add_site({.file = run.dir.file("gone.cu"), .line = 12}), 5, {});
  run.emit(run.add_site({.ptx_line = 40}), 2, {});
  run.spec_results.probes[0].lost = 1234;
  run.results.gaps = {"a process was killed"};
  run.results.skipped = {{abi::Outcome::NoPtx, "gemm", "", 9, true}};
  browser_->open(run.finish());
  EXPECT_EQ(text(".concerns"),
            "Take care: results may be missing; 1,234 events lost; 1 kernel could not be probed.");
  EXPECT_THAT(text("#losses"),
              AllOf(HasSubstr("a process was killed"), HasSubstr("no_ptx"), HasSubstr("gemm9")));
  EXPECT_THAT(texts(".missing"),
              ElementsAre(HasSubstr("was not found"), HasSubstr("without line information")));
  click("#source details:last-child summary");
  EXPECT_THAT(texts("#source td"), ElementsAre("5", "12", "", "2", "40", ""));
}

TEST_F(Page, HostileNamesStayText) {
  const std::string markup = R"(<!--<script><img src=x onerror=alert(1)>"'&amp;`a`{{data}})";
  const std::string name = "</script>" + markup + "\xff\x01";
  const std::string seen = "</script>" + markup + "\\xff\\x01";
  MadeUpRun run({kWarpProbe,
                 "{at: load, by: [kernel, file, line], aggregate: {n: count(), h: hist(size)}, "
                 "report: {message: '{kernel}'}}"});
  const std::string file = run.dir.write(markup + "\xff.cu", name + '\n');
  run.spec_results.probes[1].rows = {{{name, file, 1L}, {1UL, {}}, {{}, {{3, 1}}}}};
  run.spec_results.sources = {markup};
  run.emit(run.add_site({.file = file, .line = 1}, name), 1, {{kEpoch}, {kEpoch + 100}, {0}});
  run.host_event(
      {.kind = HostKind::Phase, .begin = kEpoch, .end = kEpoch + 100, .name = name, .phase = name});
  run.results.warnings = {name};
  run.results.skipped = {{abi::Outcome::NoPtx, name, name, 1}};
  browser_->open(run.finish());

  for (const char* selector : {".finding p", ".finding pre", "#source .text", "#timeline .keys",
                               ".histogram .note", "#tables td", ".messages li", ".skipped td"}) {
    EXPECT_THAT(text(selector), HasSubstr(seen)) << selector;
  }
  EXPECT_THAT(text("#time"), HasSubstr(seen));
  EXPECT_EQ(text("#source summary b"), markup + "\\xff.cu");
  EXPECT_THAT(tooltip_at("#timeline", 0.5, 38), HasSubstr(seen));
  EXPECT_EQ(texts("script, img").size(), 2U);
}

}  // namespace
}  // namespace ptxprobe::test
