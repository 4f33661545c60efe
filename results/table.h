// A table of typed values, which every format can print. docs/extending.md shows how to add one.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "results/location.h"
#include "results/value.h"

namespace ptxprobe {

/// What a column's values are. It decides how people see them, and their type in SQL.
enum class Unit {
  Count,        ///< Shown with separators.
  Plain,        ///< An identifier, or a value of the program. Shown as it is.
  Hex,          ///< An address or a mask.
  Real,         ///< A statistic. Shown rounded.
  Fraction,     ///< Shown in percent.
  Nanoseconds,  ///< A duration.
  Timestamp,    ///< In nanoseconds. Shown from the earliest in its table.
  Bytes,
  BytesPerSecond,
  Text,      ///< This and the rest are text.
  Path,      ///< Shown without its folders, where that is not ambiguous.
  Kernel,    ///< Shown without the detail of its template arguments.
  JsonText,  ///< Text that holds a list or an object.
};

struct Column {
  std::string name;     ///< For programs, in JSON, SQLite and CSV. Empty: only people see it.
  std::string heading;  ///< For people, in text and HTML. Empty: only programs get it.
  Unit unit = Unit::Count;
  /// JSON leaves out its nulls, and people don't see it if it is null or 0 in every row.
  bool is_optional = false;
  bool is_location = false;  ///< It only repeats part of each row's Location.

  auto operator<=>(const Column&) const = default;
};

struct Table {
  /// Where the formats put it.
  enum class Group {
    General,   ///< Text and HTML print it. JSON has a line for each row, and SQLite a table.
    Coverage,  ///< What ran, and what was skipped or lost. Text and JSON say it in their summaries.
    Host,      ///< Totals of host events. JSON has them in `host_summary`; SQLite has the events.
  };
  struct Row {
    std::vector<Value> cells;
    Location location;
    uint64_t weight = 0;  ///< If not all rows are shown, the heaviest are, and then the first.
  };

  std::string name;   ///< For programs, which get no table that has none.
  std::string title;  ///< For people. Text and HTML leave out a table with none, or with no rows.
  Group group = Group::General;
  std::string probe;               ///< That it belongs to, if any.
  size_t most_in_text = 30;        ///< Rows.
  std::string caption;             ///< A line for people, before the rows.
  std::vector<std::string> notes;  ///< Lines for people, after them.
  size_t omitted_rows = 0;         ///< That only JSON has.
  std::vector<Column> columns;
  std::vector<Row> rows;

  /// With only the columns that have names, which are made unique.
  Table for_programs() const;
  /// With only the columns that people see, and at most `most_rows`, in their order.
  Table for_people(size_t most_rows) const;
  /// An array with an object for each row.
  Json rows_json() const;
};

/// Fills a table with a row for each item, one column after the other.
template <class Item>
class TableBuilder {
 public:
  /// Both must outlive it.
  TableBuilder(Table& table, const std::vector<Item>& items) : table_(table), items_(items) {
    table.rows.resize(items.size());
  }

  /// `cell` is a member of Item, or a function of one, and gives what to_value() takes.
  template <class Cell>
  void add(Column column, const Cell& cell) {
    table_.columns.push_back(std::move(column));
    for (size_t i = 0; i < items_.size(); ++i) {
      table_.rows[i].cells.push_back(to_value(std::invoke(cell, items_[i])));
    }
  }

  template <class Locate>
  void locate(const Locate& location) {
    for (size_t i = 0; i < items_.size(); ++i) {
      table_.rows[i].location = std::invoke(location, items_[i]);
    }
  }

 private:
  Table& table_;
  const std::vector<Item>& items_;
};

}  // namespace ptxprobe
