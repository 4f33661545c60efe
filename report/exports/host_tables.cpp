#include "report/exports/host_tables.h"

#include "report/host/host_totals.h"

namespace ptxprobe::cli::exports {
namespace {

using abi::HostKind;
constexpr ColumnType kText = ColumnType::Text;

Cell when(bool applies, uint64_t value) { return applies ? Cell(value) : Cell(); }

Cell memory_cell(abi::MemoryKind memory) {
  return memory == abi::MemoryKind::None ? Cell() : Cell(name_of(memory));
}

}  // namespace

Table& HostTables::events() {
  const std::lock_guard lock(mutex_);
  if (events_ != nullptr) return *events_;
  // clang-format off
  events_ = &store_.open({.kind = "host_events", .columns = {
      {"host", kText}, {"pid"}, {"device"}, {"host_thread"}, {"stream"},
      {"kind", kText}, {"name", kText}, {"phase", kText}, {"launch"},
      {"begin_ns"}, {"end_ns"}, {"gpu_begin_ns"}, {"gpu_end_ns"},
      {"grid_x"}, {"grid_y"}, {"grid_z"}, {"threads_x"}, {"threads_y"}, {"threads_z"}, {"probed"},
      {"bytes"}, {"address"}, {"memory", kText}, {"source"}, {"source_memory", kText}},
      .is_bulk = true});
  // clang-format on
  return *events_;
}

void HostTables::take(const collector::Origin& origin, const abi::HostEvent& event) {
  const bool is_launch = event.kind == HostKind::Launch;
  const bool is_copy = event.kind == HostKind::Copy;
  const bool has_address = is_copy || event.kind == HostKind::Fill ||
                           event.kind == HostKind::Allocate || event.kind == HostKind::Free;
  // clang-format off
  events().add_row({
      text_or_null(origin.host), uint64_t{origin.pid},
      when(event.kind != HostKind::Phase, event.device), uint64_t{event.thread},
      when(event.stream != 0, event.stream),
      name_of(event.kind), std::string_view(event.name), text_or_null(event.phase),
      when(is_launch || event.kind == HostKind::GraphLaunch, event.launch),
      event.begin, event.end,
      when(event.is_timed(), event.gpu_begin), when(event.is_timed(), event.gpu_end),
      when(is_launch, event.grid[0]), when(is_launch, event.grid[1]),
      when(is_launch, event.grid[2]), when(is_launch, event.block[0]),
      when(is_launch, event.block[1]), when(is_launch, event.block[2]),
      is_launch ? Cell(event.was_probed) : Cell(),
      when(is_launch || has_address, event.bytes),
      when(has_address, event.address), memory_cell(event.memory),
      when(is_copy, event.source), memory_cell(event.source_memory)});
  // clang-format on
}

void HostTables::align(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  const std::lock_guard lock(mutex_);
  clocks_[{origin.host, origin.pid, clock.device}] = clock;
}

void HostTables::finish() {
  events();
  Table& table = store_.open(
      {"clocks", "", {{"host", kText}, {"pid"}, {"device"}, {"offset_ns"}, {"error_ns"}}});
  for (const auto& [key, clock] : clocks_) {
    const auto& [host, pid, device] = key;
    table.add_row({text_or_null(host), uint64_t{pid}, uint64_t{device}, clock.offset, clock.error});
  }
}

}  // namespace ptxprobe::cli::exports
