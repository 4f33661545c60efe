// Results as tables, for CSV and SQLite alike. docs/exports.md lists them.
#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <stdexcept>

#include "report/formats.h"
#include "report/tables/table_store.h"
#include "results/probe_exports.h"
#include "results/probe_tables.h"

namespace ptxprobe::report {
namespace {

using abi::HostKind;
using probes::Field;

constexpr Unit kText = Unit::Text;

/// Whether every event has this column anyway.
bool repeats_a_column(const probes::NamedExpr& capture) {
  constexpr Field kFixed[] = {Field::Pid,  Field::Device, Field::Kernel, Field::Launch,
                              Field::Site, Field::Warp,   Field::Lane};
  return std::ranges::any_of(kFixed, [&](Field field) {
    return is_field(capture.expr, field) && capture.name == info(field).name;
  });
}

struct EventTable {
  StoredTable* table = nullptr;  ///< Null if the probe has no events.
  std::vector<size_t> captures;  ///< Those that have a column of their own.
};

EventTable open_events(const probes::Probe& probe, TableStore& store) {
  if (!probe.emits_events()) return {};
  // clang-format off
  Table shape{.name = "events", .probe = probe.name, .columns = {
      {"spec"}, {"probe", "", kText}, {"host", "", kText}, {"pid"}, {"device"},
      {"kernel", "", kText}, {"launch"}, {"site"}, {"block_x"}, {"block_y"}, {"block_z"}, {"warp"},
      {"lane"}}};
  // clang-format on
  EventTable events;
  for (size_t i = 0; i < probe.captures.size(); ++i) {
    if (repeats_a_column(probe.captures[i])) continue;
    shape.columns.push_back(column_of(probe.captures[i]));
    events.captures.push_back(i);
  }
  events.table = &store.open(shape.for_programs(), true);
  return events;
}

class EventRows : public collector::RecordSink {
 public:
  EventRows(const probes::Spec& spec, uint64_t number, std::vector<EventTable> tables,
            collector::Origin origin)
      : spec_(spec), number_(number), tables_(std::move(tables)), origin_(std::move(origin)) {}

  void take(const collector::Record& record) override {
    const probes::Probe& probe = spec_.probes.at(record.site().probe);
    const EventTable& events = tables_[record.site().probe];
    if (events.table == nullptr) throw std::runtime_error("an event of a probe that has none");
    const auto [x, y, z] = record.block;
    std::vector<Value> row = {number_,
                              probe.name,
                              text_or_null(origin_.host),
                              to_value(origin_.pid),
                              to_value(origin_.device),
                              record.source->table->kernel,
                              record.launch,
                              to_value(record.site().id),
                              to_value(x),
                              to_value(y),
                              to_value(z),
                              to_value(record.warp)};
    const size_t shared = row.size();
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1) {
      row.resize(shared);
      row.push_back(to_value(std::countr_zero(lanes)));
      std::vector<Value> captured = capture_cells(probe, record, rank++);
      for (const size_t capture : events.captures) row.push_back(std::move(captured[capture]));
      events.table->add_row(row);
    }
  }

 private:
  const probes::Spec& spec_;
  uint64_t number_;
  std::vector<EventTable> tables_;  ///< As the spec's probes.
  collector::Origin origin_;
};

std::vector<Value> host_event_row(const collector::Origin& origin, const abi::HostEvent& event) {
  const auto when = [](bool applies, uint64_t value) { return applies ? Value(value) : Value(); };
  const auto memory = [](abi::MemoryKind kind) {
    return kind == abi::MemoryKind::None ? Value() : to_value(name_of(kind));
  };
  const bool is_launch = event.kind == HostKind::Launch;
  const bool is_copy = event.kind == HostKind::Copy;
  const bool has_address = is_copy || event.kind == HostKind::Fill ||
                           event.kind == HostKind::Allocate || event.kind == HostKind::Free;
  const abi::StackTexts stack = abi::StackTexts::of(event.stack);
  // clang-format off
  return {
      text_or_null(origin.host), uint64_t{origin.pid},
      when(event.kind != HostKind::Phase, event.device), uint64_t{event.thread},
      when(event.stream != 0, event.stream),
      to_value(name_of(event.kind)), event.name, text_or_null(event.phase),
      when(is_launch || event.kind == HostKind::GraphLaunch, event.launch),
      event.begin, event.end,
      when(event.is_timed(), event.gpu_begin), when(event.is_timed(), event.gpu_end),
      when(is_launch, event.grid[0]), when(is_launch, event.grid[1]),
      when(is_launch, event.grid[2]), when(is_launch, event.block[0]),
      when(is_launch, event.block[1]), when(is_launch, event.block[2]),
      is_launch ? Value(event.was_probed) : Value(),
      when(is_launch || has_address, event.bytes),
      when(has_address, event.address), memory(event.memory),
      when(is_copy, event.source), memory(event.source_memory),
      text_or_null(stack.caller), text_or_null(stack.op), text_or_null(stack.module)};
  // clang-format on
}

class TableFormat : public Format {
 public:
  TableFormat(std::unique_ptr<TableStore> store, Output& output)
      : store_(std::move(store)), output_(output) {}

  OpenSink add_spec(const probes::Spec& spec, uint32_t number,
                    const Allocations& /*allocations*/) override {
    std::vector<EventTable> tables;
    tables.reserve(spec.probes.size());
    for (const probes::Probe& probe : spec.probes) tables.push_back(open_events(probe, *store_));
    return [&spec, number, tables](const collector::Origin& origin) {
      return std::make_unique<EventRows>(spec, number, tables, origin);
    };
  }

  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& /*allocation*/) override {
    host_events().add_row(host_event_row(origin, event));
  }

  void write_replaced(const SpecResults& spec) override { add(spec, 0); }

  void write_snapshot(const Results& so_far) override {
    const uint64_t snapshot = ++snapshots_;
    add({.name = "snapshots",
         .columns =
             {{"snapshot"}, {"seconds", "", Unit::Real}, {"launches_probed"}, {"launches_skipped"}},
         .rows = {{{snapshot, so_far.seconds, so_far.launches_probed, so_far.launches_skipped}}}});
    for (const SpecResults& spec : unwritten_specs(so_far)) add(spec, snapshot);
  }

  void finish(const Results& results) override {
    for (const SpecResults& spec : unwritten_specs(results)) add(spec, 0);
    for (const Table& table : results.tables) {
      if (!table.name.empty() && table.group != Table::Group::Host) add(table);
    }
    host_events();
    store_->finish(output_);
  }

 private:
  void add(const Table& table) {
    const Table exported = table.for_programs();
    StoredTable& stored = store_->open(exported, false);
    for (const Table::Row& row : exported.rows) stored.add_row(row.cells);
  }

  void add(const SpecResults& spec, uint64_t snapshot) {
    for (const ProbeResults& probe : spec.probes) {
      for (const Table& table : export_tables(spec, probe, snapshot)) add(table);
    }
  }

  /// Opened late, so that the probes' columns come first in CSV.
  StoredTable& host_events() {
    // clang-format off
    std::call_once(host_events_opened_, [this] {
      host_events_ = &store_->open({.name = "host_events", .columns = {
          {"host", "", kText}, {"pid"}, {"device"}, {"host_thread"}, {"stream"},
          {"kind", "", kText}, {"name", "", kText}, {"phase", "", kText}, {"launch"},
          {"begin_ns"}, {"end_ns"}, {"gpu_begin_ns"}, {"gpu_end_ns"},
          {"grid_x"}, {"grid_y"}, {"grid_z"}, {"threads_x"}, {"threads_y"}, {"threads_z"},
          {"probed"}, {"bytes"}, {"address"}, {"memory", "", kText}, {"source"},
          {"source_memory", "", kText}, {"caller", "", kText}, {"op", "", kText},
          {"module", "", kText}}}, true);
    });
    // clang-format on
    return *host_events_;
  }

  std::unique_ptr<TableStore> store_;
  Output& output_;
  std::once_flag host_events_opened_;
  StoredTable* host_events_ = nullptr;
  std::atomic<uint64_t> snapshots_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_csv_format(Output& output) {
  return std::make_unique<TableFormat>(make_csv_store(), output);
}

std::unique_ptr<Format> make_sqlite_format(Output& output) {
  return std::make_unique<TableFormat>(make_sqlite_store(), output);
}

}  // namespace ptxprobe::report
