// The buckets of hist(), lhist() and quantile().
#pragma once

#include <cstdint>

#include "probes/spec.h"

namespace ptxprobe::probes {

/// The number of buckets. It is the same at every site, whatever the argument's type there.
uint32_t bucket_count(const Aggregate& histogram);

/// The index of `value`'s bucket: a U64 below bucket_count(). Larger values get higher indexes.
Term bucket_of(const Aggregate& histogram, Term value);

/// What quantile() counts in place of `value`: its first 8 significant bits.
Term quantile_bucket(const Term& value);

/// Both ends are included, except for a `max` that is a float. An open end is null, and both ends
/// of the bucket for NaNs, which is the last, are NaN.
struct BucketBounds {
  ScalarValue min;
  ScalarValue max;
};
BucketBounds bucket_bounds(const Aggregate& histogram, uint32_t bucket);

}  // namespace ptxprobe::probes
