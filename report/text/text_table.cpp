#include "report/text/text_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "results/cell_text.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

void append_column(std::vector<std::string>& lines, const std::string& heading,
                   std::vector<std::string> cells, bool aligns_right) {
  cells.insert(cells.begin(), heading);
  size_t width = 0;
  for (std::string& cell : cells) width = std::max(width, width_of(cell = printable(cell)));
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string padding(width - width_of(cells[i]), ' ');
    lines[i] += "  " + (aligns_right ? padding + cells[i] : cells[i] + padding);
  }
}

}  // namespace

std::string rows_text(const Table& table, SourceLines* sources, const std::string& indent) {
  if (table.rows.empty()) return {};
  std::vector<std::string> lines(table.rows.size() + 1, indent);
  for (size_t i = 0; i < table.columns.size(); ++i) {
    append_column(lines, table.columns[i].heading, column_text(table, i), is_numeric(table, i));
  }
  std::vector<std::string> code(table.rows.size());
  for (size_t i = 0; i < code.size() && sources != nullptr; ++i) {
    code[i] = sources->text(table.rows[i].location);
  }
  if (!std::ranges::all_of(code, &std::string::empty)) append_column(lines, "source", code, false);
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string notes_text(const Table& table, std::string_view noun) {
  std::string text;
  if (table.omitted_rows != 0) text = "  " + more_in_json(table.omitted_rows, noun) + '\n';
  for (const std::string& note : table.notes) text += "  " + printable(note) + '\n';
  return text;
}

std::string section_text(const Table& table, SourceLines& sources) {
  if (table.rows.empty() && !table.columns.empty()) return {};
  const Table shown = table.for_people(table.most_in_text);
  std::string text = table.title.empty() ? "" : "\n== " + printable(table.title) + '\n';
  if (table.caption.empty()) return text + rows_text(shown, &sources) + notes_text(shown);
  // The caption names the one location of all the rows.
  const std::string code = sources.text(table.rows.at(0).location);
  text += "\n  " + printable(table.caption + (code.empty() ? "" : ": " + code)) + '\n';
  return text + rows_text(shown) + notes_text(shown);
}

std::string histogram_text(const Histogram& histogram, const std::string& label,
                           const std::string& indent) {
  constexpr double kLongestBar = 40;
  uint64_t most = 0;
  size_t width = 3;
  for (const Histogram::Bucket& bucket : histogram.buckets) {
    most = std::max(most, bucket.count);
    width = std::max(width, bucket.range.size());
  }
  std::string text = fmt::format("{}{}:{}\n", indent, printable(histogram.name + label),
                                 histogram.buckets.empty() ? " no values" : "");
  for (const auto& [range, count, follows_gap] : histogram.buckets) {
    if (follows_gap) text += fmt::format("{}  {:>{}}\n", indent, "...", width);
    const double share = static_cast<double>(count) / static_cast<double>(most);
    text += fmt::format("{}  {:>{}}  {:>{}}  {}\n", indent, range, width,
                        cell_text(count, Unit::Count), cell_text(most, Unit::Count).size(),
                        std::string(static_cast<size_t>(std::ceil(share * kLongestBar)), '#'));
  }
  return text;
}

}  // namespace ptxprobe::report
