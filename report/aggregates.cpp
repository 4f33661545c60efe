#include "report/aggregates.h"

namespace ptxprobe::cli {
namespace {

abi::Reduction reduction_of(probes::AggregateKind kind) {
  switch (kind) {
    case probes::AggregateKind::Min: return abi::Reduction::Min;
    case probes::AggregateKind::Max: return abi::Reduction::Max;
    case probes::AggregateKind::Avg: return abi::Reduction::Average;
    case probes::AggregateKind::Hist:
    case probes::AggregateKind::LinearHist: return abi::Reduction::Histogram;
    case probes::AggregateKind::Count:
    case probes::AggregateKind::Sum: break;
  }
  return abi::Reduction::Sum;
}

}  // namespace

std::vector<collector::ProbeShape> probe_shapes(const probes::Spec& spec) {
  std::vector<collector::ProbeShape> shapes;
  for (const probes::Probe& probe : spec.probes) {
    collector::ProbeShape& shape = shapes.emplace_back();
    shape.has_key = !probe.by.empty();
    shape.limit = probe.limit;
    for (const probes::Aggregate& aggregate : probe.aggregates) {
      shape.aggregates.push_back(reduction_of(aggregate.kind));
    }
  }
  return shapes;
}

bool is_histogram(const probes::Aggregate& aggregate) {
  return reduction_of(aggregate.kind) == abi::Reduction::Histogram;
}

probes::Findings findings_in(const probes::Probe& probe, const std::vector<collector::Row>& rows) {
  if (!probe.report) return {};
  std::vector<probes::ReportRow> plain;
  plain.reserve(rows.size());
  for (const collector::Row& row : rows) plain.push_back({row.key, row.values});
  return probes::make_findings(probe, plain);
}

}  // namespace ptxprobe::cli
