// Writes one context's events as JSON lines. They come by the million, so all that a site's lines
// share is escaped once, and only the numbers are written for each.
#pragma once

#include <cstdint>
#include <memory>

#include "probes/spec.h"
#include "results/host/allocations.h"
#include "runtime/collector/record.h"
#include "support/output.h"

namespace ptxprobe::report {

/// It writes only whole lines. `spec` and `output` must outlive it.
std::unique_ptr<collector::RecordSink> make_json_event_sink(const probes::Spec& spec,
                                                            uint32_t spec_number, Output& output,
                                                            collector::Origin origin,
                                                            const Allocations& allocations);

}  // namespace ptxprobe::report
