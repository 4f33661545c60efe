#include "results/table.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "support/text.h"

namespace ptxprobe {
namespace {

Table heaviest_rows(Table table, size_t most) {
  if (table.rows.size() <= most) return table;
  std::vector<size_t> order(table.rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(~table.rows[i].weight, i); });
  std::vector<Table::Row> all = std::exchange(table.rows, {});
  for (const size_t i : std::set(order.begin(), order.begin() + most))
    table.rows.push_back(std::move(all[i]));
  table.omitted_rows += all.size() - most;
  return table;
}

/// `part`, with the columns for which `keep(index)` holds.
template <class Keep>
Table select_columns(Table part, Keep keep) {
  for (size_t i = part.columns.size(); i-- > 0;) {
    if (keep(i)) continue;
    part.columns.erase(part.columns.begin() + i);
    for (Table::Row& row : part.rows) row.cells.erase(row.cells.begin() + i);
  }
  return part;
}

}  // namespace

Table Table::for_programs() const {
  Table part = select_columns(*this, [&](size_t i) { return !columns[i].name.empty(); });
  UniqueNames names;
  for (Column& column : part.columns) column.name = names.take(column.name);
  return part;
}

Table Table::for_people(size_t most_rows) const {
  return select_columns(heaviest_rows(*this, most_rows), [&](size_t i) {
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
          column.unit == Unit::JsonText ? Json::parse(exact_text(cell)) : json_of(cell);
    }
    return object;
  });
}

}  // namespace ptxprobe
