// Counter cells into rows.
#include "runtime/collector/totals.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace ptxprobe::collector {
namespace {

using abi::Reduction;
using abi::Value;
using abi::WordType;
using Cells = std::vector<uint64_t>;
using Values = std::vector<Value>;

constexpr uint64_t kSign = uint64_t{1} << 63;

uint64_t signed_key(int64_t value) { return static_cast<uint64_t>(value) ^ kSign; }
uint64_t float_key(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  return value < 0 ? ~bits : bits | kSign;
}

/// The result of one aggregate to which each pair is one group's cell.
Value merged(Reduction reduction, const std::vector<std::pair<WordType, uint64_t>>& cells) {
  Totals totals({{.aggregates = {{reduction}}}});
  for (const auto& [type, cell] : cells) {
    totals.add({.groups = {{.contributions = {{0, reduction, type, 1}}}}}, Cells{5, cell});
  }
  return totals.rows(0).at(0).values.at(0);
}

TEST(Totals, AProbeWithoutAKeyAlwaysHasItsRow) {
  const Totals totals({{.aggregates = {{Reduction::Sum}, {Reduction::Min}, {Reduction::Max}}},
                       {.aggregates = {{Reduction::Sum}}, .has_key = true},
                       {}});
  ASSERT_EQ(totals.rows(0).size(), 1U);
  EXPECT_EQ(totals.rows(0)[0].values, (Values{uint64_t{0}, {}, {}}));
  EXPECT_TRUE(totals.rows(1).empty());
  EXPECT_TRUE(totals.rows(2).empty());
}

TEST(Totals, ConstantsAreWeighedByFiringsAndMergedByKey) {
  Totals totals({{.aggregates = {{Reduction::Sum}, {Reduction::Min}}, .has_key = true}});
  const auto group = [](Value key, uint32_t cell, int64_t size) {
    return abi::Group{.key = {{std::move(key)}},
                      .firings_cell = cell,
                      .contributions = {{0, Reduction::Sum, WordType::Signed, -1, size},
                                        {1, Reduction::Min, WordType::Signed, -1, size}}};
  };
  const abi::SiteTable table{.groups = {group(int64_t{7}, 0, 16), group(uint64_t{7}, 1, 4),
                                        group(int64_t{7}, 2, 1), group(int64_t{9}, 2, 1),
                                        group({}, 1, 8)}};
  totals.add(table, Cells{10, 3, 0});
  totals.add(table, Cells{1, 0, 0});
  const std::vector<Row> rows = totals.rows(0);
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_EQ(rows[0].key, Values(1));
  EXPECT_EQ(rows[0].values, (Values{int64_t{24}, int64_t{8}}));
  EXPECT_EQ(rows[1].key, (Values{int64_t{7}}));
  EXPECT_EQ(rows[1].values, (Values{int64_t{11 * 16 + 3 * 4}, int64_t{4}}));
}

TEST(Totals, SumsAreExactAndMixTypes) {
  constexpr uint64_t kLarge = UINT64_MAX - 10;
  EXPECT_EQ(merged(Reduction::Sum, {{WordType::Unsigned, kLarge}, {WordType::Unsigned, 3}}),
            Value(kLarge + 3));
  EXPECT_EQ(merged(Reduction::Sum, {{WordType::Signed, -5}, {WordType::Unsigned, 3}}),
            Value(int64_t{-2}));
  EXPECT_EQ(merged(Reduction::Sum, {{WordType::Signed, -5}, {WordType::Unsigned, kLarge}}),
            Value(kLarge - 5));
  EXPECT_EQ(merged(Reduction::Sum,
                   {{WordType::Float, std::bit_cast<uint64_t>(0.5)}, {WordType::Signed, -2}}),
            Value(-1.5));
}

TEST(Totals, ExtremesAreReadFromOrderKeys) {
  EXPECT_EQ(merged(Reduction::Max, {{WordType::Unsigned, 0}}), Value(uint64_t{0}));
  EXPECT_EQ(merged(Reduction::Min, {{WordType::Unsigned, 0}}), Value(UINT64_MAX));
  EXPECT_EQ(merged(Reduction::Min, {{WordType::Unsigned, ~uint64_t{4}},
                                    {WordType::Signed, ~signed_key(-3)},
                                    {WordType::Signed, ~signed_key(9)}}),
            Value(int64_t{-3}));
  EXPECT_EQ(
      merged(Reduction::Max, {{WordType::Signed, signed_key(-1)}, {WordType::Unsigned, kSign}}),
      Value(kSign));
  EXPECT_EQ(merged(Reduction::Min,
                   {{WordType::Float, ~float_key(-2.5)}, {WordType::Float, ~float_key(1)}}),
            Value(-2.5));
  EXPECT_EQ(merged(Reduction::Max, {{WordType::Float, float_key(2.5)}, {WordType::Unsigned, 3}}),
            Value(3.0));
}

TEST(Totals, NansCountOnlyWhenThereWasNothingElse) {
  EXPECT_TRUE(std::isnan(std::get<double>(merged(Reduction::Min, {{WordType::Float, 0}}))));
  EXPECT_EQ(merged(Reduction::Max, {{WordType::Float, 0}, {WordType::Float, float_key(-1)}}),
            Value(-1.0));
}

TEST(Totals, NanKeysShareOneRow) {
  Totals totals({{.aggregates = {{Reduction::Sum}}, .has_key = true}});
  totals.add({.groups = {{.key = {{std::nan("")}}}, {.key = {{1.0}}}, {.key = {{std::nan("")}}}}},
             Cells{1});
  EXPECT_EQ(totals.rows(0).size(), 2U);
}

TEST(Totals, AnAverageWeighsEveryValueAndIsNullWithoutAny) {
  Totals totals({{.aggregates = {{Reduction::Average}, {Reduction::Average}}}});
  // Three firings of four values that sum to -6; then, on the same cell, three of the constant 12.
  totals.add({.groups = {{.contributions = {{0, Reduction::Average, WordType::Signed, 1, {}, 4}}},
                         {.contributions = {{0, Reduction::Average, WordType::Float, -1, 12.0}}}}},
             Cells{3, static_cast<uint64_t>(-6)});
  EXPECT_EQ(totals.rows(0).at(0).values, (Values{30.0 / 15, {}}));
}

TEST(Totals, HistogramsAddUpByBucket) {
  Totals totals({{.aggregates = {{Reduction::Histogram}}}});
  const abi::SiteTable table{
      .groups = {{.contributions = {{0, Reduction::Histogram, WordType::Unsigned, 1, {}, 3}}}}};
  totals.add(table, Cells{7, 5, 0, 2, 99});
  totals.add(table, Cells{1, 0, 0, 1, 99});
  EXPECT_EQ(totals.rows(0).at(0).histograms.at(0), (Buckets{{0, 5}, {2, 3}}));
  EXPECT_EQ(totals.rows(0).at(0).values, Values(1));
  EXPECT_THROW(totals.add(table, Cells{1, 0, 0}), std::out_of_range);
}

/// A shard of one cell, then slots of a tag, two more words and a count. Group 0 has no slots.
class Slots : public testing::Test {
 protected:
  static constexpr uint64_t kFirstIsZero = uint64_t{1} << 32;

  uint64_t add(const std::vector<Cells>& slots) {
    const std::vector<abi::Contribution> count = {{.constant = uint64_t{1}}};
    const abi::Capture list{.words = {WordType::Signed, WordType::Float}, .is_list = true};
    const abi::Capture space{.words = {WordType::Choice}, .choices = {"global", "shared"}};
    const abi::SiteTable table{
        .groups = {{0, {{int64_t{7}}, {"shared"}}, 0, count},
                   {0, {{.words = {WordType::Unsigned}}, space}, 0, count},
                   {0, {{int64_t{9}}, list}, 0, count}},
        .cells = {
            .integer_sums = 1, .slots = static_cast<uint32_t>(slots.size()), .slot_cells = 4}};
    Cells cells = {100};
    for (const Cells& slot : slots) cells.insert(cells.end(), slot.begin(), slot.end());
    return totals_.add(table, cells);
  }

  Totals totals_{{{.aggregates = {{Reduction::Sum}}, .has_key = true}}};
};

TEST_F(Slots, BecomeRowsAndMergeWithStaticOnes) {
  EXPECT_EQ(add({{2, 7, 1, 5},
                 {0, 0, 0, 0},
                 {2 | kFirstIsZero, 0, 1, 6},
                 {3, static_cast<uint64_t>(-1), std::bit_cast<uint64_t>(2.5), 8}}),
            0U);
  std::vector<std::pair<Values, Value>> rows;
  for (const Row& row : totals_.rows(0)) rows.emplace_back(row.key, row.values.at(0));
  EXPECT_EQ(rows, (decltype(rows){{{uint64_t{0}, "shared"}, uint64_t{6}},
                                  {{int64_t{7}, "shared"}, uint64_t{105}},
                                  {{int64_t{9}, "[-1, 2.5]"}, uint64_t{8}}}));
}

TEST_F(Slots, ThatAreDamagedAreCountedAndLeftOut) {
  EXPECT_EQ(add({{2, 7, 0, 0}}), 0U);  // Still being claimed.
  EXPECT_EQ(add({{4, 1, 1, 1},         // No such group.
                 {kFirstIsZero, 0, 1, 1},
                 {1, 1, 1, 1},  // A group without slots.
                 {2, 7, 0, 1},  // Half a key.
                 {2 | kFirstIsZero << 9, 7, 1, 1}}),
            5U);
  EXPECT_EQ(totals_.rows(0).size(), 1U);
}

TEST(Totals, EventsAddUpAndMissingCellsAreRefused) {
  Totals totals{std::vector<ProbeShape>(2)};
  const abi::SiteTable table{.event_counters = {{.probe = 1, .cell = 1}},
                             .overflow_counters = {{.probe = 0, .cell = 0}},
                             .unclosed_counters = {{.probe = 0, .cell = 1}}};
  totals.add(table, Cells{9, 4});
  totals.add(table, Cells{9, 2});
  EXPECT_EQ(totals.counts(0).events, 0U);
  EXPECT_EQ(totals.counts(1).events, 6U);
  EXPECT_EQ(totals.counts(0).overflow, 18U);
  EXPECT_EQ(totals.counts(0).unclosed, 6U);
  EXPECT_THROW(totals.add(table, Cells{9}), std::out_of_range);
}

}  // namespace
}  // namespace ptxprobe::collector
