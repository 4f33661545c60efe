// Buckets: every value falls between the bounds of the one that it is put in.
#include "probes/histogram.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "probes/specialise.h"
#include "tests/probes/expect_errors.h"
#include "tests/probes/support.h"

namespace ptxprobe::probes {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

Aggregate histogram(const std::string& call) {
  return load_inline("at: load, aggregate: " + call).aggregates.at(0);
}

// As a run-time value, so that the term is the one that the GPU gets.
uint64_t bucket(const Aggregate& aggregate, const ScalarValue& value) {
  const Term number = *as_term(value);
  const Term term = bucket_of(aggregate, {.op = Op::Variable, .type = number.type});
  EXPECT_TRUE(is_well_typed(term) && term.type == Scalar::U64) << to_string(term);
  return evaluate(term, [&](const Term&) { return number.bits; });
}

long double exact(const ScalarValue& value, long double if_null) {
  if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
  if (const auto* bits = std::get_if<uint64_t>(&value)) return *bits;
  const auto* real = std::get_if<double>(&value);
  return real != nullptr ? *real : if_null;
}

std::string bounds(const Aggregate& aggregate, uint32_t index) {
  const BucketBounds ends = bucket_bounds(aggregate, index);
  const auto text = [](const ScalarValue& end) {
    return as_term(end) ? to_string(*as_term(end)) : "";
  };
  return text(ends.min) + ".." + text(ends.max);
}

std::vector<ScalarValue> hard_values() {
  std::vector<ScalarValue> values = {kInf, -kInf, -0.0, 1e300, -1e300, 0.5, -0.5, -1e-300};
  std::vector<uint64_t> bits;
  std::mt19937_64 random(1);
  for (uint64_t i = 0; i < 64; ++i) {
    for (const uint64_t base : {uint64_t{1} << i, random() >> i, i}) {
      for (const uint64_t near : {base - 1, base, base + 1}) bits.insert(bits.end(), {near, -near});
    }
  }
  for (const uint64_t number : bits) {
    const auto whole = static_cast<int64_t>(number);
    values.insert(values.end(),
                  {number, whole, static_cast<double>(whole), static_cast<double>(whole) - 0.25});
  }
  return values;
}

TEST(Histogram, IntegerBoundsAreExact) {
  for (const char* call : {"hist(value)", "lhist(value, 0, 50, 10)", "lhist(value, -33, 20, 7)",
                           "lhist(value, -0x7fffffffffffffff, 0x7fffffffffffffff, 1 << 57)",
                           "lhist(value, (1 << 62) - 1, (1 << 62) + 2, 1)"}) {
    const Aggregate aggregate = histogram(call);
    for (const ScalarValue& value : hard_values()) {
      const uint64_t index = bucket(aggregate, value);
      ASSERT_LT(index, bucket_count(aggregate) - 1);
      const BucketBounds ends = bucket_bounds(aggregate, index);
      const long double floor = std::min(std::floor(exact(value, 0)), 0x1p64L - 1);
      ASSERT_TRUE(exact(ends.min, -kInf) <= floor && floor <= exact(ends.max, kInf))
          << call << ": " << to_string(*as_term(value)) << " in " << bounds(aggregate, index);
    }
    EXPECT_EQ(bucket(aggregate, kNan), bucket_count(aggregate) - 1);
    EXPECT_TRUE(
        std::isnan(std::get<double>(bucket_bounds(aggregate, bucket_count(aggregate) - 1).min)));
  }
}

std::string all_bounds(const Aggregate& aggregate, uint32_t first, uint32_t last) {
  std::string text;
  for (uint32_t i = first; i <= last; ++i) text += (i == first ? "" : " ") + bounds(aggregate, i);
  return text;
}

TEST(Histogram, Buckets) {
  const Aggregate powers = histogram("hist(value)");
  EXPECT_EQ(all_bounds(powers, 0, 4), "..-1 0u..0u 1u..1u 2u..3u 4u..7u");
  EXPECT_EQ(bounds(powers, bucket_count(powers) - 2),
            "9223372036854775808u..18446744073709551615u");

  const Aggregate steps = histogram("lhist(value, -5, 20, 10)");
  EXPECT_EQ(all_bounds(steps, 0, bucket_count(steps) - 2), "..-6 -5..4 5..14 15..19 20..");
}

TEST(Histogram, FloatBoundsExcludeTheirUpperEnd) {
  const Aggregate quarters = histogram("lhist(value, 0, 0.6, 0.25)");
  EXPECT_EQ(all_bounds(quarters, 0, bucket_count(quarters) - 2),
            "..0d 0d..0.25d 0.25d..0.5d 0.5d..0.6d 0.6d..");
  const std::pair<ScalarValue, uint64_t> cases[] = {{-kInf, 0},        {-1e-9, 0}, {int64_t{0}, 1},
                                                    {0.25, 2},         {0.59, 3},  {0.6, 4},
                                                    {~uint64_t{0}, 4}, {kNan, 5}};
  for (const auto& [value, index] : cases) EXPECT_EQ(bucket(quarters, value), index);
  EXPECT_EQ(bucket_count(histogram("lhist(value, 0, 2.1, 0.3)")), 7U + 3);
}

TEST(Histogram, BoundsMayBeParams) {
  const Spec spec =
      load_file("params: {top: 10}\nprobes: {at: load, aggregate: lhist(size, 0, top, top / 256)}",
                {{{"top", "1KiB"}}});
  EXPECT_EQ(bucket_count(spec.probes[0].aggregates[0]), 256U + 3);
}

TEST(Histogram, Errors) {
  std::vector<Case> cases = {
      {"@lhist(size, 0, 10)", "lhist(x, lo, hi, step)"},
      {"lhist(size, @lane, 10, 1)", "constant numbers"},
      {"lhist(size, 0, @\"a\", 1)", "constant numbers"},
      {"lhist(size, 5, @5, 1)", "above its lo"},
      {"lhist(size, 0, 5, @0)", "above 0"},
      {"lhist(size, 0, 5, @-0.5)", "above 0"},
      {"lhist(size, 0, 257, @1)", "at most 256"},
      {"lhist(size, -1e308, 1e308, @1e-300)", "at most 256"},
      {"lhist(size, 0, @inf, 1)", "too large"},
      {"lhist(size, 0, @0xffffffffffffffff, 1)", "too large"},
      {"hist(@file)", "needs a number"},
      {"@mean(size)", "unknown aggregator"},
  };
  for (Case& one : cases) one.text = "at: load, aggregate: " + one.text;
  expect_errors(cases);
}

TEST(Quantile, NeedsANumberAndAConstantShare) {
  expect_errors({{"at: load, aggregate: {q: 'quantile(addr, @99)'}", "from 0 to 1"},
                 {"at: load, aggregate: {q: 'quantile(addr, @lane)'}", "a constant number"},
                 {"at: load, aggregate: {q: 'quantile(@opcode, 0.5)'}", "this is text"}});
}

}  // namespace
}  // namespace ptxprobe::probes
