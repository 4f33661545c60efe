// Where the tables of results go: what CSV and SQLite have in common.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "report/exports/cell.h"
#include "report/output.h"

namespace ptxprobe::cli::exports {

enum class ColumnType { Integer, Real, Text };

struct Column {
  std::string name;
  ColumnType type = ColumnType::Integer;  ///< If it has no values. Otherwise they decide.

  auto operator<=>(const Column&) const = default;
};

struct TableShape {
  std::string kind;             ///< Such as "events".
  std::string probe;            ///< Empty for a table of the whole run.
  std::vector<Column> columns;  ///< Their names come from one UniqueNames.
  bool is_bulk = false;         ///< It grows for as long as the program runs.

  auto operator<=>(const TableShape&) const = default;
};

/// Thread-safe.
class Table {
 public:
  virtual ~Table() = default;

  /// Adds whole rows, given one after the other.
  virtual void append(std::span<const Cell> cells) = 0;
  void add_row(std::initializer_list<Cell> cells) { append({cells.begin(), cells.size()}); }
};

/// Thread-safe. Only finish() throws for a failure of the scratch file.
class TableStore {
 public:
  virtual ~TableStore() = default;

  /// Equal shapes give one table. It lives as long as the store.
  virtual Table& open(const TableShape& shape) = 0;
  /// Writes everything. Called once, last.
  virtual void finish(Output& output) = 0;
};

std::unique_ptr<TableStore> make_csv_store();
std::unique_ptr<TableStore> make_sqlite_store();

}  // namespace ptxprobe::cli::exports
