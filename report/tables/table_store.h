// Where tables go: what CSV and SQLite have in common.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "results/table.h"
#include "support/output.h"

namespace ptxprobe::report {

/// Thread-safe.
class StoredTable {
 public:
  virtual ~StoredTable() = default;
  virtual void add_row(std::span<const Value> cells) = 0;
};

/// Thread-safe. Only finish() throws for a failure of the scratch file.
class TableStore {
 public:
  virtual ~TableStore() = default;
  /// `shape` is from Table::for_programs(), and its rows are ignored. Equal shapes give one table,
  /// which lives as long as the store. A bulk table grows for as long as the program runs.
  virtual StoredTable& open(const Table& shape, bool is_bulk) = 0;
  /// Writes everything. Called once, last.
  virtual void finish(Output& output) = 0;

 protected:
  using Shape = std::tuple<std::string, std::string, std::vector<Column>>;
  static Shape shape_of(const Table& table) { return {table.name, table.probe, table.columns}; }
};

std::unique_ptr<TableStore> make_csv_store();
std::unique_ptr<TableStore> make_sqlite_store();

}  // namespace ptxprobe::report
