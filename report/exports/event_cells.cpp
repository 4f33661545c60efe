#include "report/exports/event_cells.h"

#include <bit>

#include "report/json_values.h"

namespace ptxprobe::cli::exports {
namespace {

Cell word_cell(const abi::Capture& capture, size_t index, uint64_t word,
               std::string_view phase = {}) {
  switch (capture.words[index]) {
    case abi::WordType::Bool: return word != 0;
    case abi::WordType::Signed: return static_cast<int64_t>(word);
    case abi::WordType::Unsigned: return word;
    case abi::WordType::Float: return std::bit_cast<double>(word);
    case abi::WordType::Phase:
      if (word > abi::kNoPhaseWord) return phase;
      [[fallthrough]];
    case abi::WordType::Choice:
      if (word < capture.choices.size()) return std::string_view(capture.choices[word]);
  }
  return {};
}

std::string list_text(const abi::Capture& capture, bool is_object, const collector::Column* columns,
                      uint32_t rank) {
  std::string text = is_object ? "{" : "[";
  for (size_t i = 0; i < capture.words.size(); ++i) {
    if (i != 0) text += ',';
    if (is_object) text += json_string(capture.names.at(i)) + ':';
    const auto as_json = []<class T>(const T& held) {
      if constexpr (std::is_same_v<T, std::string_view>) {
        return json_string(held);
      } else {
        return json_value(held);
      }
    };
    text += std::visit(as_json, word_cell(capture, i, columns[i].at(rank)));
  }
  return text + (is_object ? '}' : ']');
}

}  // namespace

const std::vector<Cell>& EventCells::read(const probes::Probe& probe,
                                          const collector::Record& record, uint32_t rank) {
  const std::vector<abi::Capture>& captures = record.source->emitter->captures;
  cells_.assign(probe.captures.size(), Cell());
  const collector::Column* columns = record.columns.data();
  for (size_t i = 0; i < captures.size(); ++i) {
    const abi::Capture& capture = captures[i];
    Cell& cell = cells_.at(i);
    if (collector::holds_list(capture)) {
      const bool is_object =
          !capture.names.empty() || is_field(probe.captures[i].expr, probes::Field::Registers);
      cell = std::string_view(lists_.emplace_back(list_text(capture, is_object, columns, rank)));
    } else if (capture.words.empty()) {
      cell = cell_of(capture.constant);
    } else {
      cell = word_cell(capture, 0, columns->at(rank), record.phase);
    }
    columns += capture.words.size();
  }
  return cells_;
}

}  // namespace ptxprobe::cli::exports
