#include "results/table.h"

#include <algorithm>

#include "support/text.h"

namespace ptxprobe {
namespace {

/// The first `most_rows` of `table`, with the columns for which `keep(index)` holds.
template <class Keep>
Table select_columns(const Table& table, size_t most_rows, Keep keep) {
  Table part = table;
  part.rows.resize(std::min(most_rows, table.rows.size()));
  part.omitted_rows += table.rows.size() - part.rows.size();
  for (size_t i = table.columns.size(); i-- > 0;) {
    if (keep(i)) continue;
    part.columns.erase(part.columns.begin() + i);
    for (Table::Row& row : part.rows) row.cells.erase(row.cells.begin() + i);
  }
  return part;
}

}  // namespace

Table Table::for_programs() const {
  Table part = select_columns(*this, SIZE_MAX, [&](size_t i) { return !columns[i].name.empty(); });
  UniqueNames names;
  for (Column& column : part.columns) column.name = names.take(column.name);
  return part;
}

Table Table::for_people(size_t most_rows) const {
  return select_columns(*this, most_rows, [&](size_t i) {
    const auto has_value = [&](const Row& row) {
      return !is_null(row.cells[i]) && as_natural(row.cells[i]) != 0U;
    };
    return !columns[i].heading.empty() &&
           (!columns[i].is_optional || std::ranges::any_of(rows, has_value));
  });
}

Json Table::rows_json() const {
  return json_array(rows, [&](const Row& row) {
    Json object = Json::object();
    for (size_t i = 0; i < columns.size(); ++i) {
      const Column& column = columns[i];
      const Value& cell = row.cells[i];
      if (column.name.empty() || (column.is_optional && is_null(cell))) continue;
      object[column.name] =
          column.unit == Unit::Json ? Json::parse(exact_text(cell)) : json_of(cell);
    }
    return object;
  });
}

}  // namespace ptxprobe
