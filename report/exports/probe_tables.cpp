#include "report/exports/probe_tables.h"

#include <algorithm>
#include <bit>

#include "probes/histogram.h"
#include "probes/report.h"
#include "report/aggregates.h"
#include "report/exports/event_cells.h"
#include "report/spread.h"

namespace ptxprobe::cli::exports {
namespace {

using probes::Field;
constexpr ColumnType kText = ColumnType::Text;

/// Gives the user's columns names that are not taken, by each other or by the fixed columns.
class ShapeBuilder {
 public:
  ShapeBuilder(std::string kind, const probes::Probe& probe) : shape{std::move(kind), probe.name} {
    add("spec").add("probe", kText);
  }

  ShapeBuilder& add(std::string_view name, ColumnType type = ColumnType::Integer) {
    shape.columns.push_back({names_.take(name), type});
    return *this;
  }

  void add(const probes::NamedExpr& named) {
    const bool is_text = named.expr.kind == probes::ExprKind::Field &&
                         info(named.expr.field).type == probes::FieldType::Text;
    add(named.name, is_text ? kText : ColumnType::Integer);
  }

  TableShape shape;

 private:
  UniqueNames names_;
};

/// Whether every event has this column anyway.
bool repeats_a_column(const probes::NamedExpr& capture) {
  constexpr Field kFixed[] = {Field::Pid,  Field::Device, Field::Kernel, Field::Launch,
                              Field::Site, Field::Warp,   Field::Lane};
  return std::ranges::any_of(kFixed, [&](Field field) {
    return is_field(capture.expr, field) && capture.name == info(field).name;
  });
}

struct EventTable {
  Table* table = nullptr;        ///< Null if the probe has no events.
  std::vector<size_t> captures;  ///< Those that have a column of their own.
};

EventTable open_events(const probes::Probe& probe, TableStore& store) {
  if (!probe.emits_events()) return {};
  ShapeBuilder builder("events", probe);
  builder.shape.is_bulk = true;
  builder.add("host", kText).add("pid").add("device").add("kernel", kText).add("launch");
  builder.add("site").add("block_x").add("block_y").add("block_z").add("warp").add("lane");
  EventTable events;
  for (size_t i = 0; i < probe.captures.size(); ++i) {
    if (repeats_a_column(probe.captures[i])) continue;
    builder.add(probe.captures[i]);
    events.captures.push_back(i);
  }
  events.table = &store.open(builder.shape);
  return events;
}

class EventRows : public collector::RecordSink {
 public:
  EventRows(const probes::Spec& spec, uint64_t number, const std::vector<EventTable>& tables,
            collector::Origin origin)
      : spec_(spec), number_(number), tables_(tables), origin_(std::move(origin)) {}

  void take(const collector::Record& record) override {
    const probes::Probe& probe = spec_.probes.at(record.site().probe);
    const EventTable& events = tables_[record.site().probe];
    if (events.table == nullptr) throw std::runtime_error("an event of a probe that has none");
    const std::initializer_list<Cell> shared = {number_,
                                                std::string_view(probe.name),
                                                text_or_null(origin_.host),
                                                uint64_t{origin_.pid},
                                                uint64_t{origin_.device},
                                                std::string_view(record.source->table->kernel),
                                                record.launch,
                                                uint64_t{record.site().id},
                                                uint64_t{record.block[0]},
                                                uint64_t{record.block[1]},
                                                uint64_t{record.block[2]},
                                                uint64_t{record.warp}};
    rows_.clear();
    reader_.clear();
    uint32_t rank = 0;
    for (uint32_t lanes = record.lanes; lanes != 0; lanes &= lanes - 1, ++rank) {
      rows_.insert(rows_.end(), shared);
      rows_.emplace_back(int64_t{std::countr_zero(lanes)});
      const std::vector<Cell>& captured = reader_.read(probe, record, rank);
      for (const size_t capture : events.captures) rows_.push_back(captured[capture]);
    }
    events.table->append(rows_);
  }

  void flush() override {}

 private:
  const probes::Spec& spec_;
  uint64_t number_;
  const std::vector<EventTable>& tables_;
  collector::Origin origin_;
  EventCells reader_;
  std::vector<Cell> rows_;
};

/// Writes what one probe has added up. Each row starts with the same columns, then has the key.
class TotalRows {
 public:
  /// `snapshot` is 0 for final totals.
  TotalRows(const probes::Probe& probe, const SpecResults& results, size_t index, uint64_t snapshot,
            TableStore& store)
      : probe_(probe), result_(results.probes.at(index)), snapshot_(snapshot), store_(store) {
    const std::vector<uint32_t>& rates = results.summary.probes.at(index).rates_used;
    start_ = {uint64_t{results.summary.number}, std::string_view(probe.name),
              rates.size() == 1 ? Cell(uint64_t{rates.front()}) : Cell()};
    if (snapshot != 0) start_.emplace_back(snapshot);
  }

  void write_aggregates() {
    ShapeBuilder builder = begin_shape("aggregates");
    add_key(builder);
    add_values(builder);
    Table& table = store_.open(builder.shape);
    for (const collector::Row& row : result_.rows) {
      begin_row({}, row);
      append_values(row);
      table.append(cells_);
    }
  }

  void write_histograms() {
    ShapeBuilder builder = begin_shape("histograms");
    builder.add("histogram", kText).add("bucket_min").add("bucket_max").add("bucket_count");
    add_key(builder);
    Table& table = store_.open(builder.shape);
    for (const collector::Row& row : result_.rows) {
      for (size_t i = 0; i < probe_.aggregates.size(); ++i) {
        const probes::Aggregate& aggregate = probe_.aggregates[i];
        if (!is_histogram(aggregate)) continue;
        for (const auto& [bucket, count] : row.histograms.at(i)) {
          const auto [min, max] = probes::bucket_bounds(aggregate, bucket);
          begin_row({std::string_view(aggregate.name), cell_of(min), cell_of(max), count}, row);
          table.append(cells_);
        }
      }
    }
  }

  /// Only if the totals come from several devices, which the key does not tell apart.
  void write_devices() {
    ShapeBuilder builder = begin_shape("devices");
    builder.add("host", kText).add("pid").add("device");
    add_key(builder);
    add_values(builder);
    Table* table = nullptr;
    for (const collector::Row& row : result_.rows) {
      const std::vector<Spread> spreads = spreads_of(probe_, result_, row);
      if (spreads.empty()) return;
      if (table == nullptr) table = &store_.open(builder.shape);
      for (size_t i = 0; i < result_.shares.size(); ++i) {
        const collector::Origin& origin = result_.shares[i].origin;
        begin_row({text_or_null(origin.host), uint64_t{origin.pid}, uint64_t{origin.device}}, row);
        for (const Spread& spread : spreads) cells_.push_back(cell_of(spread.values.at(i)));
        table->append(cells_);
      }
    }
  }

  void write_findings() {
    ShapeBuilder builder = begin_shape("findings");
    builder.add("rank").add("message", kText);
    add_key(builder);
    add_values(builder);
    size_t lets = 0;
    for (const probes::Report::Step& step : probe_.report->steps) {
      if (step.let.empty()) continue;
      builder.add(step.let, ColumnType::Real);
      ++lets;
    }
    Table& table = store_.open(builder.shape);
    uint64_t rank = 0;
    for (const probes::FindingRule& finding : result_.findings.top) {
      const collector::Row& row = result_.rows.at(finding.row);
      begin_row({++rank, std::string_view(finding.message)}, row);
      append_values(row);
      for (size_t i = 0; i < lets; ++i) cells_.push_back(cell_of(finding.lets.at(i).second));
      table.append(cells_);
    }
  }

 private:
  ShapeBuilder begin_shape(const std::string& kind) const {
    ShapeBuilder builder(snapshot_ != 0 ? "partial_" + kind : kind, probe_);
    builder.add("sample");
    if (snapshot_ != 0) builder.add("snapshot");
    return builder;
  }

  void add_key(ShapeBuilder& builder) const {
    for (const probes::NamedExpr& key : probe_.by) builder.add(key);
  }

  void add_values(ShapeBuilder& builder) const {
    for (const probes::Aggregate& aggregate : probe_.aggregates) {
      if (is_histogram(aggregate)) continue;
      const bool is_average = aggregate.kind == probes::AggregateKind::Avg;
      builder.add(aggregate.name, is_average ? ColumnType::Real : ColumnType::Integer);
    }
  }

  void begin_row(std::initializer_list<Cell> before_key, const collector::Row& row) {
    cells_ = start_;
    cells_.insert(cells_.end(), before_key);
    for (size_t i = 0; i < probe_.by.size(); ++i) cells_.push_back(cell_of(row.key.at(i)));
  }

  void append_values(const collector::Row& row) {
    for (size_t i = 0; i < probe_.aggregates.size(); ++i) {
      if (!is_histogram(probe_.aggregates[i])) cells_.push_back(cell_of(row.values.at(i)));
    }
  }

  const probes::Probe& probe_;
  const ProbeResult& result_;
  uint64_t snapshot_;
  TableStore& store_;
  std::vector<Cell> start_;
  std::vector<Cell> cells_;
};

class EventTables : public collector::EventSink {
 public:
  EventTables(const probes::Spec& spec, uint32_t number, TableStore& store)
      : spec_(spec), number_(number) {
    tables_.reserve(spec.probes.size());
    for (const probes::Probe& probe : spec.probes) tables_.push_back(open_events(probe, store));
  }

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return std::make_unique<EventRows>(spec_, number_, tables_, std::move(origin));
  }

 private:
  const probes::Spec& spec_;
  uint32_t number_;
  std::vector<EventTable> tables_;  ///< As the spec's probes.
};

}  // namespace

std::unique_ptr<collector::EventSink> make_event_tables(const probes::Spec& spec, uint32_t number,
                                                        TableStore& store) {
  return std::make_unique<EventTables>(spec, number, store);
}

void write_total_tables(const probes::Spec& spec, const SpecResults& results, uint64_t snapshot,
                        TableStore& store) {
  for (size_t i = 0; i < spec.probes.size(); ++i) {
    const probes::Probe& probe = spec.probes[i];
    TotalRows rows(probe, results, i, snapshot, store);
    if (!std::ranges::all_of(probe.aggregates, is_histogram)) rows.write_aggregates();
    if (std::ranges::any_of(probe.aggregates, is_histogram)) rows.write_histograms();
    if (probe.report) rows.write_findings();
    rows.write_devices();
  }
}

}  // namespace ptxprobe::cli::exports
