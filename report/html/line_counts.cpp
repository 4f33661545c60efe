#include "report/html/line_counts.h"

#include <algorithm>

#include "report/aggregates.h"
#include "report/html/probe_tables.h"
#include "report/html/source_file.h"
#include "report/text_values.h"

namespace ptxprobe::cli::html {
namespace {

using probes::AggregateKind;
using probes::Field;

constexpr size_t kMostBytesOfAllFiles = size_t{8} << 20;
/// What the built-ins give as the file where there is no line information.
constexpr std::string_view kNoFile = "PTX";

const abi::Value* find_key(const probes::Probe& probe, const collector::Row& row, Field field) {
  for (size_t i = 0; i < probe.by.size(); ++i) {
    if (shows_field(probe.by[i].expr, field)) return &row.key.at(i);
  }
  // A line may also come from a variable, as that of a kernel's entry does at its exit.
  for (size_t i = 0; i < probe.by.size() && field == Field::Line; ++i) {
    if (probe.by[i].name == "line") return &row.key.at(i);
  }
  return nullptr;
}

std::optional<uint64_t> line_number(const abi::Value* value) {
  if (const auto* line = std::get_if<uint64_t>(value)) return *line;
  if (const auto* line = std::get_if<int64_t>(value); line != nullptr && *line >= 0) return *line;
  return std::nullopt;
}

bool adds_up(const probes::Aggregate& aggregate) {
  return aggregate.kind == AggregateKind::Count || aggregate.kind == AggregateKind::Sum;
}

}  // namespace

Place place_of(const std::string& kernel, const abi::Site& site) {
  return site.file.empty() ? Place{kernel, true, site.ptx_line}
                           : Place{site.file, false, site.line};
}

std::optional<Place> place_of(const probes::Probe& probe, const collector::Row& row) {
  for (const auto& [file_field, line_field] :
       {std::pair{Field::File, Field::Line}, std::pair{Field::InnerFile, Field::InnerLine}}) {
    const auto* file = std::get_if<std::string>(find_key(probe, row, file_field));
    const std::optional<uint64_t> line = line_number(find_key(probe, row, line_field));
    if (file == nullptr || !line) continue;
    if (*file != kNoFile) return Place{*file, false, *line};
    const auto* kernel = std::get_if<std::string>(find_key(probe, row, Field::Kernel));
    return Place{kernel != nullptr ? *kernel : "", true, *line};
  }
  return std::nullopt;
}

Json to_json(const Place& place) {
  return Object().set("file", place.file).set("isPtx", flag(place.is_ptx)).set("line", place.line);
}

LineCounts counts_by_line(const probes::Probe& probe, const std::vector<collector::Row>& rows) {
  if (probe.aggregates.empty()) return {};
  const auto summed = std::ranges::find_if(probe.aggregates, adds_up);
  const size_t index = summed == probe.aggregates.end() ? 0 : summed - probe.aggregates.begin();
  const probes::Aggregate& aggregate = probe.aggregates[index];
  const abi::Reduction reduction = adds_up(aggregate) || is_histogram(aggregate)
                                       ? abi::Reduction::Sum
                                   : aggregate.kind == AggregateKind::Min ? abi::Reduction::Min
                                                                          : abi::Reduction::Max;
  std::map<Place, collector::Accumulator> lines;
  for (const collector::Row& row : rows) {
    if (const std::optional<Place> place = place_of(probe, row)) {
      lines.try_emplace(*place, reduction).first->second.add(weight_of(probe, row, index), 1);
    }
  }
  LineCounts counts{.probe = probe.name, .unit = aggregate.name};
  if (aggregate.kind == AggregateKind::Avg) counts.unit = "highest " + aggregate.name;
  if (is_histogram(aggregate)) counts.unit = "values in " + aggregate.name;
  for (const auto& [place, total] : lines) counts.values[place] = total.result();
  return counts;
}

Json sources_json(const std::vector<LineCounts>& columns) {
  Array headings;
  std::map<std::pair<bool, std::string>, Array> counts_by_file;
  for (size_t column = 0; column < columns.size(); ++column) {
    headings.add(Object().set("probe", columns[column].probe).set("unit", columns[column].unit));
    for (const auto& [place, value] : columns[column].values) {
      counts_by_file[{place.is_ptx, place.file}].add(
          Array().add(place.line, column, text_value(value, false)));
    }
  }
  Array files;
  size_t bytes = 0;
  for (const auto& [key, counts] : counts_by_file) {
    const auto& [is_ptx, path] = key;
    SourceFile source;
    if (!is_ptx) {
      source = bytes < kMostBytesOfAllFiles
                   ? read_source_file(path)
                   : SourceFile{.problem = "was left out: the page holds 8 MiB of source already"};
    }
    bytes += source.bytes;
    files.add(Object()
                  .set("file", path)
                  .set("isPtx", flag(is_ptx))
                  .set("problem", source.problem)
                  .set("lines", Array(source.lines))
                  .set("counts", counts));
  }
  return Object().set("columns", headings).set("files", files);
}

}  // namespace ptxprobe::cli::html
