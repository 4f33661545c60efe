#include "results/cell_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>

#include "support/text.h"

namespace ptxprobe {
namespace {

/// Three digits, in the largest unit that fits. The first unit has no fractions.
std::string scaled(double value, double step, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= step - 0.5 && unit + 1 != units.end(); ++unit) value /= step;
  const int decimals = unit == units.begin() || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", value, decimals, *unit);
}

std::string rounded(double real) {
  const bool is_plain = std::abs(real) >= 1 && std::abs(real) < 1e15;
  return is_plain ? with_separators(fmt::format("{:.2f}", real)) : fmt::format("{:.3g}", real);
}

std::string without_namespaces(const std::string& name) {
  constexpr std::string_view kAnonymous = "(anonymous namespace)";
  std::string out;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name.compare(i, 2, "::") != 0 || (out.ends_with(')') && !out.ends_with(kAnonymous)) ||
        out.ends_with('>')) {
      out += name[i];
    } else {
      out.resize(out.ends_with(kAnonymous) ? out.size() - kAnonymous.size()
                                           : out.find_last_of(" <(,:*&") + 1);
      ++i;
    }
  }
  return out;
}

/// Nested template arguments become "<...>". Also gives where each of the outer ones ends.
std::string without_nested_arguments(const std::string& name, std::vector<size_t>& commas) {
  std::string out;
  int depth = 0;
  int parentheses = 0;
  for (const char c : name) {
    if (c == '>') --depth;
    parentheses += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (c == ',' && depth == 1 && parentheses == 0) commas.push_back(out.size());
    if (depth < 2) out += c;
    if (c == '<' && ++depth == 2) out += "...";
  }
  return out;
}

}  // namespace

std::string cell_text(const Value& value, Unit unit) {
  if (is_null(value) || std::holds_alternative<bool>(value)) return value_text(value);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return unit == Unit::Kernel ? short_kernel_name(*text) : *text;
  }
  const auto* real = std::get_if<double>(&value);
  const double size = real != nullptr ? *real : static_cast<double>(as_natural(value).value_or(0));
  switch (unit) {
    case Unit::Real:
      if (real != nullptr && std::isfinite(*real)) return rounded(*real);
      [[fallthrough]];
    case Unit::Count: return with_separators(value_text(value));
    case Unit::Fraction: return fmt::format("{:.1f}%", size * 100);
    case Unit::Nanoseconds: return scaled(size, 1000, {"ns", "us", "ms", "s"});
    case Unit::Bytes: return scaled(size, 1024, {"B", "KiB", "MiB", "GiB", "TiB"});
    case Unit::BytesPerSecond: return scaled(size, 1000, {"B/s", "kB/s", "MB/s", "GB/s", "TB/s"});
    default: return value_text(value, unit == Unit::Hex);
  }
}

std::vector<std::string> column_text(const Table& table, size_t column) {
  const Unit unit = table.columns[column].unit;
  uint64_t earliest = UINT64_MAX;
  for (size_t i = 0; i < table.columns.size() && unit == Unit::Timestamp; ++i) {
    if (table.columns[i].unit != unit) continue;
    for (const Table::Row& row : table.rows) {
      // 0 is a variable that was never set.
      if (const auto time = as_natural(row.cells[i]); time > 0U)
        earliest = std::min(earliest, *time);
    }
  }
  std::vector<std::string> cells;
  std::set<std::string> names;
  for (const Table::Row& row : table.rows) {
    const std::optional<uint64_t> time = as_natural(row.cells[column]);
    cells.push_back(time >= earliest ? '+' + counted(*time - earliest, "ns", "ns")
                                     : cell_text(row.cells[column], unit));
    names.insert(base_name(cells.back()));
  }
  if (unit == Unit::Path && names.size() == std::set(cells.begin(), cells.end()).size()) {
    std::ranges::transform(cells, cells.begin(), base_name);
  }
  return cells;
}

std::string row_label(const Table& table, std::string_view between, std::string_view separator) {
  std::string label;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    label += fmt::format("{}{}{}{}", i == 0 ? "" : separator, table.columns[i].heading, between,
                         column_text(table, i).at(0));
  }
  return label;
}

bool is_numeric(const Table& table, size_t column) {
  return table.columns[column].unit < Unit::Text;
}

std::string short_kernel_name(std::string name, size_t most_bytes) {
  constexpr std::string_view kMore = ", ...>";
  if (name.size() > most_bytes) name = without_namespaces(name);
  std::vector<size_t> commas;
  if (name.size() > most_bytes) name = without_nested_arguments(name, commas);
  for (; name.size() > most_bytes && !commas.empty(); commas.pop_back()) {
    name.replace(commas.back(), std::string::npos, kMore);
  }
  return truncated(std::move(name), most_bytes);
}

std::string with_short_kernel_name(std::string text, const std::string& kernel) {
  const size_t at = text.find(kernel);
  if (at != std::string::npos) text.replace(at, kernel.size(), short_kernel_name(kernel));
  return text;
}

std::string more_in_json(uint64_t count, std::string_view noun) {
  return fmt::format("... and {} (--format json has all)",
                     counted(count, fmt::format("more {}", noun)));
}

}  // namespace ptxprobe
