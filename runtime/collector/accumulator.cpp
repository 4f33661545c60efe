#include "runtime/collector/accumulator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

namespace ptxprobe::collector {
namespace {

using abi::Reduction;

static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold any integer exactly");

std::optional<long double> number_in(const abi::Value& value) {
  return std::visit(
      []<class T>(const T& held) -> std::optional<long double> {
        if constexpr (std::is_arithmetic_v<T>) return held;
        return {};
      },
      value);
}

double extreme(Reduction reduction, double a, double b) {
  return reduction == Reduction::Min ? std::fmin(a, b) : std::fmax(a, b);
}

}  // namespace

bool value_less(const abi::Value& a, const abi::Value& b) {
  const auto x = number_in(a);
  const auto y = number_in(b);
  if (!x || !y) return a < b;  // The variant has null first and strings last.
  return std::isnan(*y) ? !std::isnan(*x) : *x < *y;
}

void Accumulator::add(const abi::Value& value, uint64_t times) {
  const auto* real = std::get_if<double>(&value);
  if (is_in_key(reduction_)) {
    const bool is_skipped =
        std::holds_alternative<std::monostate>(value) ||
        (reduction_ == Reduction::Quantile && real != nullptr && std::isnan(*real));
    if (!is_skipped) state_.values[value] += times;
  } else if (real != nullptr) {
    add_float(*real, times);
    state_.has_float = true;
  } else if (const auto number = number_in(value)) {
    add_integer(static_cast<__int128>(*number), times);
    (std::holds_alternative<int64_t>(value) ? state_.has_signed : state_.has_unsigned) = true;
  }
}

void Accumulator::add_integer(__int128 value, uint64_t times) {
  using Wrapping = unsigned __int128;
  if (!is_extreme(reduction_)) {
    state_.integer = static_cast<Wrapping>(state_.integer) + static_cast<Wrapping>(value) * times;
  } else if (!state_.has_signed && !state_.has_unsigned) {
    state_.integer = value;
  } else {
    state_.integer = reduction_ == Reduction::Min ? std::min(state_.integer, value)
                                                  : std::max(state_.integer, value);
  }
}

void Accumulator::add_float(double value, uint64_t times) {
  if (!is_extreme(reduction_)) {
    state_.real += value * static_cast<double>(times);
  } else {
    state_.real = state_.has_float ? extreme(reduction_, state_.real, value) : value;
  }
}

void Accumulator::add_to_bucket(uint32_t bucket, uint64_t count) {
  if (count != 0) state_.buckets[bucket] += count;
}

void Accumulator::merge(const State& other) {
  if (other.has_signed || other.has_unsigned) add_integer(other.integer, 1);
  if (other.has_float) add_float(other.real, 1);
  state_.has_signed |= other.has_signed;
  state_.has_unsigned |= other.has_unsigned;
  state_.has_float |= other.has_float;
  state_.divisor += other.divisor;
  for (const auto& [bucket, count] : other.buckets) add_to_bucket(bucket, count);
  for (const auto& [value, count] : other.values) state_.values[value] += count;
}

abi::Value Accumulator::quantile() const {
  // 0.07 * 100 comes out just above 7.
  constexpr long double kRoundingSlack = 1 - 0x1p-52L;
  long double all = 0;
  for (const auto& [value, count] : state_.values) all += count;
  long double seen = 0;
  for (const auto& [value, count] : state_.values) {
    seen += count;
    if (seen >= all * share_ * kRoundingSlack) return value;
  }
  return {};
}

abi::Value Accumulator::result() const {
  if (reduction_ == Reduction::Quantile) return quantile();
  if (reduction_ == Reduction::Distinct) return uint64_t{state_.values.size()};
  if (reduction_ == Reduction::Average) {
    if (state_.divisor == 0) return {};
    return (state_.real + static_cast<double>(state_.integer)) /
           static_cast<double>(state_.divisor);
  }
  const bool has_integer = state_.has_signed || state_.has_unsigned;
  if (state_.has_float) {
    if (!has_integer) return state_.real;
    const auto integer = static_cast<double>(state_.integer);
    return reduction_ == Reduction::Sum ? state_.real + integer
                                        : extreme(reduction_, state_.real, integer);
  }
  if (!has_integer && reduction_ != Reduction::Sum) return {};
  if (state_.has_signed && (!state_.has_unsigned || state_.integer < 0))
    return static_cast<int64_t>(state_.integer);
  return static_cast<uint64_t>(state_.integer);
}

}  // namespace ptxprobe::collector
