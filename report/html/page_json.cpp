#include "report/html/page_json.h"

#include <algorithm>

#include "results/cell_text.h"
#include "support/text.h"

namespace ptxprobe::report {

extern "C" const char ptxprobe_html_page[];

namespace {

void make_printable(Json& json) {
  if (json.is_string()) json = printable(json.get_ref<std::string&>());
  if (json.is_structured()) std::for_each(json.begin(), json.end(), make_printable);
}

}  // namespace

Json origin_json(const collector::Origin& origin) {
  return {{"host", origin.host}, {"pid", origin.pid}, {"device", origin.device}};
}

Json location_json(const Location& location) {
  if (!location.is_known()) return {};
  const bool is_ptx = location.file.empty();
  return {{"file", is_ptx ? location.kernel : location.file},
          {"code", !is_ptx       ? ""
                   : location.pc ? "SASS"
                                 : "PTX"},
          {"line", is_ptx ? location.pc.value_or(location.ptx_line) : location.line}};
}

Json table_json(const Table& table) {
  if (table.rows.empty()) return {};
  Table shown = table.for_people(SIZE_MAX);
  Json columns = Json::array();
  Json rows = json_array(shown.rows, [](const Table::Row& row) {
    return Json{
        {"cells", Json::array()}, {"shown", Json::array()}, {"place", location_json(row.location)}};
  });
  const bool has_links =
      std::ranges::all_of(shown.rows, &Location::is_known, &Table::Row::location);
  for (size_t i = 0; i < shown.columns.size(); ++i) {
    Column& column = shown.columns[i];
    if (column.is_location && has_links) continue;
    if (column.unit == Unit::Kernel) column.unit = Unit::Text;  // The browser cuts it to fit.
    const bool is_amount = is_numeric(shown, i) && column.unit != Unit::Plain &&
                           column.unit != Unit::Hex && column.unit != Unit::Timestamp;
    columns.push_back(
        {{"name", column.heading}, {"isNumber", is_numeric(shown, i)}, {"isAmount", is_amount}});
    const std::vector<std::string> texts = column_text(shown, i);
    for (size_t row = 0; row < texts.size(); ++row) {
      rows[row]["cells"].push_back(value_text(shown.rows[row].cells[i], column.unit == Unit::Hex));
      rows[row]["shown"].push_back(texts[row]);
    }
  }
  return {{"title", shown.title}, {"caption", shown.caption},
          {"notes", shown.notes}, {"total", rows.size() + shown.omitted_rows},
          {"columns", columns},   {"rows", std::move(rows)}};
}

uint32_t Names::number_of(const std::string& text) {
  constexpr size_t kMostBytes = size_t{2} << 20;
  if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
  if (numbers_.size() == kMost || bytes_ + text.size() > kMostBytes) return 1;
  bytes_ += text.size();
  return numbers_.emplace(text, numbers_.size()).first->second;
}

Json Names::json() const {
  Json texts = Json::array();
  for (const auto& [text, number] : numbers_) texts[number] = text;
  return texts;
}

std::string page_with(Json data) {
  constexpr std::string_view kMark = "{{data}}";
  const std::string_view shell = ptxprobe_html_page;
  const size_t mark = shell.find(kMark);
  std::string page(shell.substr(0, mark));
  make_printable(data);
  for (const char c : json_text(data)) {
    page += c == '<' ? "\\u003c" : std::string_view(&c, 1);  // Nothing may end the script element.
  }
  return page.append(shell.substr(mark + kMark.size()));
}

}  // namespace ptxprobe::report
