#include "report/html/run_totals.h"

#include <cmath>

#include "report/text_summary.h"

namespace ptxprobe::cli::html {
namespace {

template <class Item, class F>
Array each(const std::vector<Item>& items, F json_of) {
  Array array;
  for (const Item& item : items) array.add(json_of(item));
  return array;
}

Object probe_counts(const ProbeSummary& probe) {
  return Object()
      .set("name", probe.name)
      .set("sites", exact(probe.sites))
      .set("delivered", exact(probe.delivered))
      .set("lost", exact(probe.lost))
      .set("overflow", exact(probe.overflow))
      .set("unclosed", exact(probe.unclosed))
      .set("limitReached", flag(probe.limit_reached()))
      .set("rates", Array(probe.rates_used));
}

Object spec_counts(const SpecSummary& spec) {
  return Object()
      .set("number", spec.number)
      .set("sources", Array(spec.sources))
      .set("foundNothing", found_nothing(spec.reach))
      .set("probes", each(spec.probes, probe_counts));
}

Object skipped_kernel(const SkippedKernel& skipped) {
  const abi::OutcomeInfo& info = abi::describe(skipped.outcome);
  return Object()
      .set("kernel", skipped.kernel)
      .set("launches", exact(skipped.launches))
      .set("detail", skipped.detail)
      .set("reason", info.name)
      .set("explanation", info.explanation)
      .set("remedy", info.remedy)
      .set("wasWanted", flag(skipped.was_wanted));
}

Object disturbance(const Disturbance& kernel) {
  const abi::Footprints& launch = kernel.footprints;
  const auto side = [&](const abi::Footprint& code) {
    return Object()
        .set("registers", exact(code.registers))
        .set("localBytes", exact(code.local_bytes))
        .set("occupancy", exact(std::lround(100 * occupancy(launch, code))));
  };
  return Object()
      .set("kernel", kernel.kernel)
      .set("spec", kernel.spec)
      .set("threads", exact(launch.block_threads))
      .set("before", side(launch.before))
      .set("after", side(launch.after));
}

Object calls(const CallTotals& totals) {
  return Object()
      .set("count", exact(totals.count))
      .set("timed", totals.timed)
      .set("hostTime", exact(totals.host_time))
      .set("gpuTime", exact(totals.gpu_time))
      .set("gpuMin", exact(totals.gpu_min))
      .set("gpuMax", exact(totals.gpu_max));
}

Object kernel(const KernelTotals& totals) {
  return calls(totals.calls).set("kernel", totals.kernel).set("probed", exact(totals.probed));
}

Object transfer(const TransferTotals& totals) {
  return calls(totals.calls)
      .set("from", totals.is_fill ? Json() : to_json(name_of(totals.from)))
      .set("to", name_of(totals.to))
      .set("bytes", exact(totals.bytes))
      .set("rate", Json{std::to_string(totals.rate())});
}

Object memory(const MemoryTotals& totals) {
  return calls(totals.allocations)
      .set("memory", name_of(totals.memory))
      .set("bytes", exact(totals.bytes))
      .set("peakBytes", exact(totals.peak_bytes))
      .set("neverFreed", exact(totals.never_freed))
      .set("neverFreedBytes", exact(totals.never_freed_bytes));
}

Object time_spent(const TimeSpent& spent) {
  return Object()
      .set("origin", spent.origin)
      .set("span", spent.span)
      .set("kernels", spent.kernels)
      .set("transfers", spent.transfers)
      .set("launchOverhead", spent.launch_overhead)
      .set("idle", spent.idle)
      .set("isExact", flag(spent.is_exact));
}

Object phase(const PhaseTotals& totals) {
  return Object()
      .set("path", totals.path)
      .set("ranges", exact(totals.ranges))
      .set("time", exact(totals.time))
      .set("launches", exact(totals.launches))
      .set("transfers", exact(totals.transfers))
      .set("allocations", exact(totals.allocations))
      .set("gpuTime", exact(totals.gpu_time))
      .set("slowest", each(totals.slowest, [](const KernelTotals& slow) { return slow.kernel; }));
}

}  // namespace

Json results_json(const Results& results) {
  return Object()
      .set("probed", exact(results.launches_probed))
      .set("unprobed", exact(results.launches_skipped))
      .set("delivered", exact(results.delivered))
      .set("lost", exact(results.lost))
      .set("specs", each(results.specs, spec_counts))
      .set("skipped", each(results.skipped, skipped_kernel))
      .set("kernels", each(results.kernels, disturbance))
      .set("warnings", Array(results.warnings))
      .set("gaps", Array(results.gaps))
      .set("trace", results.trace)
      .set("stopped", results.stopped ? kStoppedNotice : "");
}

Json host_totals_json(const HostTotals& totals) {
  return Object()
      .set("span", totals.span)
      .set("devices", each(totals.devices, time_spent))
      .set("kernels", each(totals.kernels, kernel))
      .set("transfers", each(totals.transfers, transfer))
      .set("memory", each(totals.memory, memory))
      .set("waits", calls(totals.waits))
      .set("streams", calls(totals.stream_creation))
      .set("contexts", calls(totals.context_creation))
      .set("phases", each(totals.phases, phase))
      .set("rangesLeftOut", exact(totals.ranges_left_out));
}

}  // namespace ptxprobe::cli::html
