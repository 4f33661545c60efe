// All tables as one rectangular CSV file, in which columns of the same name are one column. A spec
// that is loaded late adds columns, so rows wait in a scratch file until the header is known.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <span>

#include "report/scratch/first_failure.h"
#include "report/scratch/scratch_file.h"
#include "report/tables/table_store.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;

/// Whether a spreadsheet could take it for a formula. One that starts with an apostrophe counts
/// too, so that a reader can always drop a leading one.
bool needs_apostrophe(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first != text.npos && std::string_view("=+-@\t\r\n'").find(text[first]) != text.npos;
}

/// Text is always quoted, which tells an empty one from null.
void append_text(std::string& out, const std::string& raw) {
  const std::string valid = valid_utf8(raw);
  std::string_view text = valid;
  out += needs_apostrophe(text) ? "\"'" : "\"";
  for (size_t quote = 0; (quote = text.find('"')) != text.npos; text.remove_prefix(quote + 1)) {
    out.append(text, 0, quote + 1) += '"';
  }
  out.append(text) += '"';
}

/// Comes before each row that waits.
struct RowHeader {
  uint32_t bytes = 0;
  uint32_t columns = 0;
};

class WaitingRows {
 public:
  void append(std::string_view rows) {
    buffer_ += rows;
    if (buffer_.size() >= kBufferBytes) flush();
  }

  /// Writes each row, filled up to `columns`.
  void write(Output& output, size_t columns) {
    flush();
    std::string pending;
    std::string lines;
    file_.read([&](std::string_view piece) {
      std::string_view rest = pending += piece;
      for (RowHeader row; rest.size() >= sizeof row; rest.remove_prefix(sizeof row + row.bytes)) {
        std::memcpy(&row, rest.data(), sizeof row);
        if (rest.size() < sizeof row + row.bytes) break;
        lines.append(rest, sizeof row, row.bytes).append(columns - row.columns, ',') += "\r\n";
        if (lines.size() >= kBufferBytes) output.write(std::exchange(lines, {}));
      }
      pending.erase(0, pending.size() - rest.size());
    });
    output.write(lines);
  }

 private:
  void flush() {
    file_.append(buffer_);
    buffer_.clear();
  }

  ScratchFile file_;
  std::string buffer_;
};

class CsvTable : public StoredTable {
 public:
  /// Where one of the table's columns is in the file.
  struct Place {
    uint32_t in_file;
    uint32_t in_table;
  };

  CsvTable(const std::string& kind, std::vector<Place> places, WaitingRows& rows,
           FirstFailure& failure)
      : places_(std::move(places)), rows_(rows), failure_(failure) {
    append_text(start_, kind);
    std::ranges::sort(places_, {}, &Place::in_file);
  }

  void add_row(std::span<const Value> cells) override {
    std::string out = std::string(sizeof(RowHeader), '\0') + start_;
    uint32_t column = 0;
    for (const Place& place : places_) {
      out.append(place.in_file - column, ',');
      column = place.in_file;
      if (const auto* text = std::get_if<std::string>(&cells[place.in_table])) {
        append_text(out, *text);
      } else {
        out += exact_text(cells[place.in_table]);
      }
    }
    const RowHeader header{static_cast<uint32_t>(out.size() - sizeof header), column + 1};
    std::memcpy(out.data(), &header, sizeof header);
    failure_.attempt([&] { rows_.append(out); });
  }

 private:
  std::string start_;  ///< The first column of every row.
  std::vector<Place> places_;
  WaitingRows& rows_;
  FirstFailure& failure_;
};

class CsvStore : public TableStore {
 public:
  CsvStore() { append_text(header_, names_.take("record")); }

  StoredTable& open(const Table& shape, bool is_bulk) override {
    const std::lock_guard lock(mutex_);
    if (const auto found = tables_.find(shape_of(shape)); found != tables_.end())
      return found->second;
    std::vector<CsvTable::Place> places;
    places.reserve(shape.columns.size());
    for (uint32_t i = 0; i < shape.columns.size(); ++i) {
      places.push_back({column_named(shape.columns[i].name), i});
    }
    WaitingRows& rows = is_bulk ? bulk_ : totals_;
    return tables_.try_emplace(shape_of(shape), shape.name, std::move(places), rows, failure_)
        .first->second;
  }

  void finish(Output& output) override {
    failure_.rethrow();
    output.write(header_ + "\r\n");
    // Readers guess the columns' types from the first rows, so the rare kinds come first.
    totals_.write(output, columns_.size() + 1);
    bulk_.write(output, columns_.size() + 1);
  }

 private:
  uint32_t column_named(const std::string& name) {
    const auto [column, is_new] = columns_.try_emplace(name, columns_.size() + 1);
    if (is_new) append_text(header_ += ',', names_.take(name));
    return column->second;
  }

  FirstFailure failure_;  ///< Also guards the rows.
  WaitingRows totals_;
  WaitingRows bulk_;

  std::mutex mutex_;
  UniqueNames names_;
  std::string header_;
  std::map<std::string, uint32_t> columns_;  ///< All but the first.
  std::map<Shape, CsvTable> tables_;
};

}  // namespace

std::unique_ptr<TableStore> make_csv_store() { return std::make_unique<CsvStore>(); }

}  // namespace ptxprobe::report
