// Reads one entry of a probe's `aggregate`.
#pragma once

#include "probes/expr_reader.h"
#include "probes/spec.h"

namespace ptxprobe::probes {

/// Throws SpecError.
Aggregate read_aggregate(ExprReader& reader, const NamedNode& item);

/// For `level: warp`. Bytes add up however they are counted, so a sum of `size` takes in every lane
/// for which `when` holds, not just the lowest.
void sum_bytes_over_lanes(Aggregate& aggregate, const Expr& when);

}  // namespace ptxprobe::probes
