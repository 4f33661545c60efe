#include "report/host/json_host.h"

#include <fmt/format.h>

#include "report/json_values.h"

namespace ptxprobe::cli {
namespace {

using abi::HostKind;

template <class Item, class F>
std::string array_of(const std::vector<Item>& items, F element) {
  std::string out = "[";
  for (const Item& item : items) out += (out.size() == 1 ? "" : ",") + element(item);
  return out + ']';
}

std::string process_members(const collector::Origin& origin) {
  return (origin.host.empty() ? "" : R"("host":)" + json_string(origin.host) + ',') +
         fmt::format(R"("pid":{})", origin.pid);
}

std::string phase_value(const std::string& path) {
  return path.empty() ? "null" : json_string(path);
}

template <class Number>
std::string or_null(const std::optional<Number>& number) {
  return number ? std::to_string(*number) : "null";
}

std::string gpu_members(const abi::HostEvent& event) {
  if (!event.is_timed()) return R"(,"gpu_begin":null,"gpu_end":null)";
  return fmt::format(R"(,"gpu_begin":{},"gpu_end":{})", event.gpu_begin, event.gpu_end);
}

std::string memory_members(const abi::HostEvent& event) {
  return fmt::format(R"(,"bytes":{},"address":{},"memory":"{}")", event.bytes, event.address,
                     name_of(event.memory));
}

std::string own_members(const abi::HostEvent& event, const std::optional<Allocation>& allocation) {
  switch (event.kind) {
    case HostKind::Launch:
      return gpu_members(event) +
             fmt::format(R"(,"grid":[{}],"block":[{}],"shared_bytes":{},"probed":{})",
                         fmt::join(event.grid, ","), fmt::join(event.block, ","), event.bytes,
                         event.was_probed);
    case HostKind::GraphLaunch:
      return gpu_members(event) + fmt::format(R"(,"probed":{})", event.was_probed);
    case HostKind::Copy:
      return gpu_members(event) + memory_members(event) +
             fmt::format(R"(,"source":{},"source_memory":"{}")", event.source,
                         name_of(event.source_memory));
    case HostKind::Fill: return gpu_members(event) + memory_members(event);
    case HostKind::Allocate:
    case HostKind::Free:
      return memory_members(event) + R"(,"allocation":)" +
             (allocation ? std::to_string(allocation->number) : "null");
    default: return {};
  }
}

std::string host_calls(const CallTotals& calls) {
  return fmt::format(R"({{"count":{},"host_ns":{}}})", calls.count, calls.host_time);
}

std::string gpu_calls(const CallTotals& calls) {
  return fmt::format(
      R"("count":{},"host_ns":{},"timed":{},"gpu_ns":{},"gpu_min_ns":{},"gpu_max_ns":{})",
      calls.count, calls.host_time, calls.timed, calls.gpu_time, calls.gpu_min, calls.gpu_max);
}

std::string device_entry(const TimeSpent& spent) {
  return fmt::format(
      R"({{{},"device":{},"span_ns":{},"kernels_ns":{},"transfers_ns":{},"launch_overhead_ns":{},)"
      R"("idle_ns":{},"exact":{},"clock_error_ns":{},"clock_offset_ns":{}}})",
      process_members(spent.origin), spent.origin.device, spent.span, spent.kernels,
      spent.transfers, spent.launch_overhead, spent.idle, spent.is_exact,
      or_null(spent.clock_error), or_null(spent.clock_offset));
}

std::string kernel_entry(const KernelTotals& kernel) {
  return fmt::format(R"({{"kernel":{},{},"probed":{}}})", json_string(kernel.kernel),
                     gpu_calls(kernel.calls), kernel.probed);
}

std::string transfer_entry(const TransferTotals& transfer) {
  const std::string kind =
      transfer.is_fill ? R"("kind":"fill")"
                       : fmt::format(R"("kind":"copy","from":"{}")", name_of(transfer.from));
  return fmt::format(R"({{{},"to":"{}",{},"bytes":{},"bytes_per_second":{}}})", kind,
                     name_of(transfer.to), gpu_calls(transfer.calls), transfer.bytes,
                     transfer.calls.gpu_time == 0 ? "null" : json_value(transfer.rate()));
}

std::string memory_entry(const MemoryTotals& memory) {
  return fmt::format(R"({{"memory":"{}","allocations":{},"frees":{},"bytes":{},"peak_bytes":{},)"
                     R"("never_freed":{},"never_freed_bytes":{}}})",
                     name_of(memory.memory), host_calls(memory.allocations),
                     host_calls(memory.frees), memory.bytes, memory.peak_bytes, memory.never_freed,
                     memory.never_freed_bytes);
}

std::string never_freed_entry(const NeverFreed& left) {
  return fmt::format(
      R"({{{},"device":{},"allocation":{},"address":{},"bytes":{},"memory":"{}","phase":{}}})",
      process_members(left.origin), left.origin.device, left.allocation, left.address, left.bytes,
      name_of(left.memory), phase_value(left.phase));
}

std::string phase_entry(const PhaseTotals& phase) {
  return fmt::format(R"({{"phase":{},"ranges":{},"host_ns":{},"share":{},"launches":{},)"
                     R"("transfers":{},"allocations":{},"gpu_ns":{},"slowest":{}}})",
                     json_string(phase.path), phase.ranges, phase.time, json_value(phase.share),
                     phase.launches, phase.transfers, phase.allocations, phase.gpu_time,
                     array_of(phase.slowest, kernel_entry));
}

}  // namespace

void JsonHost::take(const collector::Origin& origin, const abi::HostEvent& event) {
  const std::optional<Allocation> allocation = summary_.apply(origin, event);
  std::string line = fmt::format(
      R"({{"type":"host","kind":"{}","name":{},{},"thread":{},"phase":{},"begin":{},"end":{})",
      name_of(event.kind), json_string(event.name), process_members(origin), event.thread,
      phase_value(event.phase), event.begin, event.end);
  if (event.kind != HostKind::Phase) {
    line += fmt::format(R"(,"device":{},"stream":{},"launch":{})", event.device,
                        event.stream == 0 ? "null" : std::to_string(event.stream), event.launch);
  }
  output_.write(line + own_members(event, allocation) + "}\n");
}

std::string JsonHost::summary_line() const {
  const HostTotals totals = summary_.totals();
  if (totals.events == 0) return {};
  return fmt::format(
      R"({{"type":"host_summary","events":{},"span_ns":{},"devices":{},"kernels":{},"transfers":{},)"
      R"("memory":{},"never_freed":{},"create_stream":{},"create_context":{},"wait":{},)"
      R"("phases":{},"ranges_left_out":{}}})"
      "\n",
      totals.events, totals.span, array_of(totals.devices, device_entry),
      array_of(totals.kernels, kernel_entry), array_of(totals.transfers, transfer_entry),
      array_of(totals.memory, memory_entry), array_of(totals.never_freed, never_freed_entry),
      host_calls(totals.stream_creation), host_calls(totals.context_creation),
      host_calls(totals.waits), array_of(totals.phases, phase_entry), totals.ranges_left_out);
}

}  // namespace ptxprobe::cli
