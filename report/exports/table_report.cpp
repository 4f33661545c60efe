// Results as tables, for CSV and SQLite alike.
#include <atomic>

#include "report/exports/exports.h"
#include "report/exports/host_tables.h"
#include "report/exports/probe_tables.h"
#include "report/exports/summary_tables.h"
#include "report/exports/unconfirmed.h"

namespace ptxprobe::cli {
namespace exports {
namespace {

using PartialResults = Unconfirmed<std::pair<probes::Spec, SpecResults>>;

/// It adds rows to the store, and so renders no sections.
class SpecTables : public SpecReport {
 public:
  SpecTables(const probes::Spec& spec, uint32_t number, TableStore& store, PartialResults& partial)
      : spec_(spec),
        store_(store),
        partial_(partial),
        events_(make_event_tables(spec, number, store)) {}

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return events_->open(std::move(origin));
  }

  Sections render(const SpecResults& results) override {
    if (results.is_partial) {
      partial_.keep({spec_, results});
    } else {
      write_total_tables(spec_, results, 0, store_);
    }
    return {};
  }

 private:
  const probes::Spec& spec_;
  TableStore& store_;
  PartialResults& partial_;
  std::unique_ptr<collector::EventSink> events_;
};

class TableReport : public Report {
 public:
  TableReport(std::unique_ptr<TableStore> store, Output& output)
      : store_(std::move(store)), host_(*store_), output_(output) {}

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t number) override {
    return std::make_unique<SpecTables>(spec, number, *store_, partial_);
  }

  collector::HostSink* host_sink() override { return &host_; }

  void write(const Sections& /*sections*/) override {}

  void write_snapshot(const Sections& /*sections*/, const Status& status) override {
    const uint64_t snapshot = ++snapshots_;
    write_snapshot_row(snapshot, status, *store_);
    write_partial(snapshot);
  }

  void finish(const Sections& /*sections*/, const Results& results) override {
    write_partial(0);
    write_summary_tables(results, *store_);
    host_.finish();
    store_->finish(output_);
  }

 private:
  void write_partial(uint64_t snapshot) {
    for (const auto& [spec, results] : partial_.take()) {
      write_total_tables(spec, results, snapshot, *store_);
    }
  }

  std::unique_ptr<TableStore> store_;
  HostTables host_;
  Output& output_;
  PartialResults partial_;
  std::atomic<uint64_t> snapshots_ = 0;
};

}  // namespace
}  // namespace exports

std::unique_ptr<Report> make_csv_report(Output& output) {
  return std::make_unique<exports::TableReport>(exports::make_csv_store(), output);
}

std::unique_ptr<Report> make_sqlite_report(Output& output) {
  return std::make_unique<exports::TableReport>(exports::make_sqlite_store(), output);
}

}  // namespace ptxprobe::cli
