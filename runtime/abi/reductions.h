// How the values of each of the spec's aggregators are combined.
#pragma once

#include "probes/catalogue.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::abi {

constexpr Reduction reduction_of(probes::AggregateKind kind) {
  using probes::AggregateKind;
  switch (kind) {
    case AggregateKind::Min: return Reduction::Min;
    case AggregateKind::Max: return Reduction::Max;
    case AggregateKind::Avg: return Reduction::Average;
    case AggregateKind::Hist:
    case AggregateKind::LinearHist: return Reduction::Histogram;
    case AggregateKind::Quantile: return Reduction::Quantile;
    case AggregateKind::CountDistinct: return Reduction::Distinct;
    case AggregateKind::Count:
    case AggregateKind::Sum: break;
  }
  return Reduction::Sum;
}

}  // namespace ptxprobe::abi
