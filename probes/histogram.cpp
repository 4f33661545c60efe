// Both kinds of histogram have a bucket for what is below their range first, and one for NaNs last.
//   hist:   negative | 0 | 1 | 2..3 | 4..7 | ... | 2^63..2^64-1 | NaN
//   lhist:  below lo | one for each step, the last cut off at hi | hi and above | NaN
#include "probes/histogram.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "probes/term_builder.h"

namespace ptxprobe::probes {
namespace {

using namespace build;

constexpr uint32_t kPowerBuckets = 67;
// Caps step_count(), which is also called on bounds that have not been checked yet.
constexpr uint64_t kMostCountedSteps = uint64_t{1} << 30;
// 1.1 / 0.1 comes out just above 11, and should not start a twelfth step.
constexpr double kRoundingSlack = 1 - 1e-12;

Term index(uint64_t value) { return constant(Scalar::U64, value); }
Term as_unsigned(Term term) { return convert(std::move(term), Scalar::U64); }
double real(const Term& term) { return std::bit_cast<double>(term.bits); }
bool has_float_bounds(const Aggregate& histogram) { return histogram.step.type == Scalar::F64; }

uint32_t step_count(const Aggregate& histogram) {
  if (!has_float_bounds(histogram)) {
    const uint64_t range = histogram.high.bits - histogram.low.bits;
    return std::min((range - 1) / histogram.step.bits + 1, kMostCountedSteps);
  }
  const double steps = (real(histogram.high) - real(histogram.low)) / real(histogram.step);
  return static_cast<uint32_t>(
      std::clamp<double>(std::ceil(steps * kRoundingSlack), 1, kMostCountedSteps));
}

Term power_bucket(const Term& value) {
  Term bucket = binary(Op::Add, unary(Op::BitWidth, as_unsigned(value)), index(1));
  if (value.type == Scalar::U64) return bucket;
  return select(compare(Op::Less, value, constant(Scalar::I64, 0)), index(0), std::move(bucket));
}

// `step` counts from 0, and matters only if the value is neither below nor above.
Term linear_bucket(const Aggregate& histogram, Term is_below, Term is_above, Term step) {
  return select(std::move(is_below), index(0),
                select(std::move(is_above), index(step_count(histogram) + 1),
                       binary(Op::Add, std::move(step), index(1))));
}

Term bucket_by_floats(const Aggregate& histogram, const Term& value) {
  Term steps = binary(Op::Divide, binary(Op::Subtract, value, histogram.low), histogram.step);
  return linear_bucket(
      histogram, compare(Op::Less, value, histogram.low),
      compare(Op::LessEqual, histogram.high, value),
      binary(Op::Min, as_unsigned(std::move(steps)), index(step_count(histogram) - 1)));
}

Term floor_of(const Term& value) {
  const Term whole = convert(value, Scalar::I64);
  return binary(Op::Subtract, whole, compare(Op::Less, value, whole));
}

Term bucket_by_integers(const Aggregate& histogram, const Term& value) {
  const bool is_float = value.type == Scalar::F64;
  const Term whole = is_float ? floor_of(value) : value;
  // Below INT64_MIN, floor_of() wraps round.
  const Term lowest = constant(Scalar::I64, uint64_t{1} << 63);
  Term is_below = any_of({is_float ? compare(Op::Less, value, lowest) : boolean(false),
                          compare(Op::Less, whole, histogram.low)});
  // Unsigned, since the range may be wider than an I64.
  Term offset = binary(Op::Subtract, as_unsigned(whole), histogram.low);
  return linear_bucket(histogram, std::move(is_below),
                       compare(Op::LessEqual, histogram.high, whole),
                       binary(Op::Divide, std::move(offset), histogram.step));
}

BucketBounds power_bounds(uint32_t bucket) {
  if (bucket == 0) return {{}, int64_t{-1}};
  if (bucket == 1) return {uint64_t{0}, uint64_t{0}};
  const uint64_t min = uint64_t{1} << (bucket - 2);
  return {min, min + (min - 1)};
}

// The lower edge of `bucket`, which must not be the first.
Term linear_edge(const Aggregate& histogram, uint32_t bucket) {
  if (bucket > step_count(histogram)) return histogram.high;
  return binary(Op::Add, histogram.low,
                binary(Op::Multiply, constant(Scalar::I64, bucket - 1), histogram.step));
}

BucketBounds linear_bounds(const Aggregate& histogram, uint32_t bucket) {
  BucketBounds bounds;
  if (bucket != 0) bounds.min = value_of(linear_edge(histogram, bucket));
  if (bucket > step_count(histogram)) return bounds;
  const Term next = linear_edge(histogram, bucket + 1);
  if (has_float_bounds(histogram) || next.bits == uint64_t{1} << 63) {
    // Only floats lie below the least integer.
    bounds.max = value_of(convert(next, Scalar::F64));
  } else {
    bounds.max = static_cast<int64_t>(next.bits - 1);
  }
  return bounds;
}

}  // namespace

Term quantile_bucket(const Term& value) {
  constexpr uint64_t kBits = 8;
  if (value.type == Scalar::F64) {
    const Term kept = index(UINT64_MAX << (std::numeric_limits<double>::digits - kBits));
    return select(classify(Op::IsNan, value), value,
                  decode(Element::F64, binary(Op::BitAnd, encode(Element::F64, value), kept)));
  }
  const Term width = unary(Op::BitWidth, as_unsigned(unary(Op::Abs, value)));
  const Term dropped = binary(Op::Subtract, binary(Op::Max, width, index(kBits)), index(kBits));
  return binary(Op::ShiftLeft, binary(Op::ShiftRight, value, dropped), dropped);
}

uint32_t bucket_count(const Aggregate& histogram) {
  return histogram.kind == AggregateKind::Hist ? kPowerBuckets : step_count(histogram) + 3;
}

Term bucket_of(const Aggregate& histogram, Term value) {
  if (value.type == Scalar::Bool) value = convert(std::move(value), Scalar::I64);
  Term bucket = histogram.kind == AggregateKind::Hist ? power_bucket(value)
                : has_float_bounds(histogram)         ? bucket_by_floats(histogram, value)
                                                      : bucket_by_integers(histogram, value);
  return select(classify(Op::IsNan, std::move(value)), index(bucket_count(histogram) - 1),
                std::move(bucket));
}

BucketBounds bucket_bounds(const Aggregate& histogram, uint32_t bucket) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (bucket + 1 >= bucket_count(histogram)) return {kNan, kNan};
  return histogram.kind == AggregateKind::Hist ? power_bounds(bucket)
                                               : linear_bounds(histogram, bucket);
}

}  // namespace ptxprobe::probes
