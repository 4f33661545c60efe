#include "report/text_events.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "report/host/addresses.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

using Align = TextTable::Align;

std::string captured_text(const collector::CapturedValue& value, bool hex) {
  const bool is_named = !value.names.empty();
  std::string text;
  for (size_t i = 0; i < value.elements.size(); ++i) {
    if (i != 0) text += is_named ? " " : ", ";
    if (is_named) text += value.names.at(i) + '=';
    text += text_value(value.elements[i], hex);
  }
  return value.is_list && !is_named ? '[' + text + ']' : text;
}

Align alignment_of(const collector::CapturedValue& value) {
  return value.is_list || is_text(value.elements.front()) ? Align::Left : Align::Right;
}

/// FILE:LINE for each event, or the PTX line where there is no line information.
std::vector<std::string> places_of(const std::vector<KeptEvent>& events) {
  auto places = cells_of(events, [](const KeptEvent& event) { return event.site.file; });
  shorten_paths(places);
  for (size_t i = 0; i < events.size(); ++i) {
    const abi::Site& site = events[i].site;
    places[i] = site.file.empty() ? fmt::format("PTX line {}", site.ptx_line)
                                  : fmt::format("{}:{}", places[i], site.line);
  }
  return places;
}

void add_position_columns(TextTable& table, const std::vector<KeptEvent>& events) {
  const auto add = [&](std::string_view heading, auto part) {
    table.add(heading,
              cells_of(events, [&](const KeptEvent& e) { return fmt::format("{}", part(e)); }),
              Align::Right);
  };
  if (events.front().position.pid != events.back().position.pid) {
    add("pid", [](const KeptEvent& e) { return e.position.pid; });
  }
  add("launch", [](const KeptEvent& e) { return e.position.launch; });
  add("block", [](const KeptEvent& e) {
    return fmt::format("{},{},{}", e.position.block_x, e.position.block_y, e.position.block_z);
  });
  add("warp", [](const KeptEvent& e) { return e.position.warp; });
  add("lane", [](const KeptEvent& e) { return e.lane; });
}

void add_holder_column(TextTable& table, const std::vector<KeptEvent>& events, size_t field) {
  const auto is_held = [&](const KeptEvent& e) { return !e.holders.empty() && e.holders[field]; };
  if (std::ranges::none_of(events, is_held)) return;
  const auto cell = [&](const KeptEvent& e) -> std::string {
    if (!is_held(e)) return "-";
    return place_in(*e.holders[field], std::get<uint64_t>(e.fields[field].elements.front()));
  };
  table.add("allocation", cells_of(events, cell), Align::Left);
}

}  // namespace

std::string event_table(const probes::Probe& probe, const std::vector<KeptEvent>& events,
                        SourceLines& sources) {
  const std::vector<std::string> places = places_of(events);
  TextTable table;
  table.add("kernel", cells_of(events, [](const KeptEvent& e) { return e.kernel; }), Align::Left);
  table.add("at", places, Align::Left);
  add_position_columns(table, events);
  for (size_t i = 0; i < probe.captures.size(); ++i) {
    const probes::NamedExpr& capture = probe.captures[i];
    const bool hex = reads_best_in_hex(capture.expr);
    auto cells =
        cells_of(events, [&](const KeptEvent& e) { return captured_text(e.fields.at(i), hex); });
    if (is_file_field(capture.expr)) shorten_paths(cells);
    table.add(capture.name, std::move(cells), alignment_of(events.front().fields[i]));
    if (is_address(capture.expr)) add_holder_column(table, events, i);
  }

  std::string out = table.render();
  std::set<std::string> shown;
  for (size_t i = 0; i < events.size(); ++i) {
    const std::string text = sources.text(events[i].site.file, events[i].site.line);
    if (!text.empty() && shown.insert(places[i]).second) {
      out += "  " + harmless(places[i] + ": " + text) + '\n';
    }
  }
  return out;
}

}  // namespace ptxprobe::cli
