// One aggregate of one row, as it is merged from sites, twins and processes.
#pragma once

#include <cstdint>
#include <map>

#include "runtime/abi/site_table.h"

namespace ptxprobe::collector {

/// A histogram's counts, by bucket. Empty buckets are left out.
using Buckets = std::map<uint32_t, uint64_t>;

/// A total order: null, then numbers by value (a bool is 0 or 1), NaN, and then strings.
bool value_less(const abi::Value& a, const abi::Value& b);

struct ValueLess {
  bool operator()(const abi::Value& a, const abi::Value& b) const { return value_less(a, b); }
};

/// How often each value came.
using ValueCounts = std::map<abi::Value, uint64_t, ValueLess>;

struct Aggregator {
  abi::Reduction reduction = abi::Reduction::Sum;
  double share = 0;  ///< Of a quantile.
};

/// Sites may give it different types: it is a float if any did.
class Accumulator {
 public:
  /// All that was added, in a form that loses nothing when it is merged.
  struct State {
    __int128 integer = 0;
    double real = 0;
    uint64_t divisor = 0;
    bool has_signed = false;
    bool has_unsigned = false;
    bool has_float = false;
    Buckets buckets;
    ValueCounts values;  ///< Only where abi::is_in_key().
  };

  explicit Accumulator(abi::Reduction reduction) : reduction_(reduction) {}
  explicit Accumulator(Aggregator aggregator)
      : reduction_(aggregator.reduction), share_(aggregator.share) {}

  /// Takes `value` as if it had come `times` times, at least once. Only numbers and bools count,
  /// but for Reduction::Distinct.
  void add(const abi::Value& value, uint64_t times);
  /// An average divides the sum of what was added by the sum of these.
  void add_to_divisor(uint64_t count) { state_.divisor += count; }
  void add_to_bucket(uint32_t bucket, uint64_t count);
  /// Takes all that another one, of the same reduction, was given.
  void merge(const State& other);

  /// With nothing added, 0 for a sum and null otherwise; so always null for a histogram. Integer
  /// sums wrap at 64 bits. Minima and maxima ignore NaNs unless there was nothing else.
  abi::Value result() const;
  bool is_blank() const {
    return !state_.has_signed && !state_.has_unsigned && !state_.has_float && state_.divisor == 0 &&
           state_.buckets.empty() && state_.values.empty();
  }
  const Buckets& buckets() const { return state_.buckets; }
  const State& state() const { return state_; }

 private:
  void add_integer(__int128 value, uint64_t times);
  void add_float(double value, uint64_t times);
  abi::Value quantile() const;

  abi::Reduction reduction_;
  double share_ = 0;
  State state_;
};

/// Whether it keeps the least or the greatest value.
constexpr bool is_extreme(abi::Reduction reduction) {
  return reduction == abi::Reduction::Min || reduction == abi::Reduction::Max;
}

}  // namespace ptxprobe::collector
