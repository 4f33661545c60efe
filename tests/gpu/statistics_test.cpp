// The aggregators that keep values, and the functions sqrt and log2.
#include <cmath>

#include "tests/gpu/builtins_test.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {
namespace {

/// Its one load gives each of 256 threads its index plus 1, as a float.
class Statistics : public GpuTest {
 protected:
  void SetUp() override {
    GpuTest::SetUp();
    if (!IsSkipped() && gpu().major_version < 9) GTEST_SKIP() << "needs compute capability 9.0";
  }

  const Words command_ = {program("planted-faults"), "nan", "zero_by_zero", "--fixed"};
};

TEST_F(Statistics, QuantilesAreExactForSmallIntegersAndCloseForTheRest) {
  const TempDir dir;
  const Probed run = probe(
      inline_spec({R"({name: small, at: load, by: {odd: s32(value) % 2}, aggregate: {n: count(),
                       least: 'quantile(thread - 60, 0)', most: 'quantile(thread - 60, 1)',
                       median: 'quantile(value, 0.5)'}})",
                   R"({name: large, at: load, aggregate: {top: 'quantile(1001 * thread, 1)',
                       tenth: 'quantile(-value / 7, 0.1)', none: 'quantile(pc, 0.5)',
                       some: 'quantile(sqrt(value - 253), 0)'}})",
                   R"({name: ranks, at: load, when: thread < 100,
                       aggregate: {seventh: 'quantile(value, 0.07)'},
                       report: {having: seventh > 6, message: 'it is {seventh}'}})"},
                  {"--trace", dir.file("t")}),
      command_);
  EXPECT_EQ(run.value("small", "n", {{"odd", 0}}), 128);
  EXPECT_EQ(run.value("small", "least", {{"odd", 0}}), -59);
  EXPECT_EQ(run.value("small", "most", {{"odd", 1}}), 194);
  EXPECT_EQ(run.value("small", "median", {{"odd", 1}}), 127);
  EXPECT_NEAR(run.value("large", "top").get<double>(), 1001 * 255, 8 * 255);
  EXPECT_NEAR(run.value("large", "tenth").get<double>(), -231 / 7.0, 0.008 * 231 / 7);
  EXPECT_TRUE(run.value("large", "none").is_null());
  EXPECT_EQ(run.value("large", "some"), 0);
  EXPECT_EQ(messages(run), Words{"it is 7"});

  const Results stored =
      parse_results(run_ptxprobe({"report", "--format", "json", dir.file("t")}).out);
  EXPECT_EQ(stored.value("small", "median", {{"odd", 1}}), 127);
}

TEST_F(Statistics, DistinctCountsTakeNumbersTextsAndLists) {
  const Probed run =
      probe(inline_spec({R"({name: numbers, at: load, by: ctaid.x, aggregate: {n: count(),
                       tens: count_distinct(thread / 10), all: count_distinct(value),
                       odd: count_distinct(value > 9), nans: count_distinct(sqrt(-value))}})",
                         "{name: texts, at: [load, store], aggregate: {n: count_distinct(access)}}",
                         R"({name: lists, at: instruction, when: mnemonic == "div",
                       aggregate: {n: count_distinct(srcs)}})"}),
            command_);
  EXPECT_EQ(run.value("numbers", "n", {{"ctaid.x", 0}}), 128);
  EXPECT_EQ(run.value("numbers", "tens", {{"ctaid.x", 0}}), 13);
  EXPECT_EQ(run.value("numbers", "tens", {{"ctaid.x", 1}}), 14);
  EXPECT_EQ(run.value("numbers", "all", {{"ctaid.x", 1}}), 128);
  EXPECT_EQ(run.value("numbers", "odd", {{"ctaid.x", 0}}), 2);
  EXPECT_EQ(run.value("numbers", "nans", {{"ctaid.x", 0}}), 1);
  EXPECT_EQ(run.value("texts", "n"), 2);
  EXPECT_EQ(run.value("lists", "n"), 256 + 128);  // The inputs of x / (x + x).
}

TEST_F(Statistics, ValuesThatFindNoRoomAreCounted) {
  const Probed run = probe(
      inline_spec({"{name: p, at: load, max_keys: 8, aggregate: {n: count_distinct(value)}}"}),
      command_);
  EXPECT_GE(run.value("p", "n"), 8);
  EXPECT_NE(run.summary.of("p").overflow, 0U);
  EXPECT_EQ(run.value("p", "n").get<uint64_t>() + run.summary.of("p").overflow, 256U);
}

TEST_F(Statistics, RootsAndLogarithms) {
  const Probed run = probe(inline_spec({R"({name: numbers, at: load, capture: {
                       value: value - 60.1, root: sqrt(value - 60.1), log: log2(value - 60.1),
                       near: log2(1 + (value - 60.1) / 1e9),
                       tiny: log2(abs(value - 60.1) * 1e-310), power: log2(1u << thread % 64),
                       zero: log2(thread / 1000), huge: log2(inf + thread)}})"}),
                           command_);
  ASSERT_EQ(run.events.size(), 256U);
  for (const Event& event : run.events) {
    const Json& seen = event.fields;
    const double value = seen.at("value");
    EXPECT_EQ(seen.at("root"), value < 0 ? Json("nan") : Json(std::sqrt(value)));
    if (value < 0) {
      EXPECT_EQ(seen.at("log"), "nan");
    } else {
      EXPECT_DOUBLE_EQ(seen.at("log"), std::log2(value));
    }
    EXPECT_DOUBLE_EQ(seen.at("near"), std::log2(1 + value / 1e9));
    EXPECT_DOUBLE_EQ(seen.at("tiny"), std::log2(std::abs(value) * 1e-310));
    EXPECT_EQ(seen.at("power"), event.thread(128) % 64);
    EXPECT_EQ(seen.at("zero"), "-inf");
    EXPECT_EQ(seen.at("huge"), "inf");
  }
}

}  // namespace
}  // namespace ptxprobe::test
