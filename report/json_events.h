// Writes one context's events as JSON lines.
#pragma once

#include <memory>

#include "probes/spec.h"
#include "report/host/allocations.h"
#include "report/output.h"
#include "runtime/collector/record.h"

namespace ptxprobe::cli {

/// It writes only whole lines. `spec` and `output` must outlive it.
std::unique_ptr<collector::RecordSink> make_json_event_sink(const probes::Spec& spec,
                                                            uint32_t spec_number, Output& output,
                                                            collector::Origin origin,
                                                            const Allocations& allocations);

}  // namespace ptxprobe::cli
