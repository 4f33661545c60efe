// Each table as a table of an SQLite database.
//
// Strict readers such as DuckDB need a column's values to be of its declared type, but the type of
// a capture depends on sites that are not known yet. So columns start with no type, and get theirs
// at the end.
#include <fmt/core.h>

#include <cmath>
#include <map>
#include <optional>

#include "report/exports/database.h"
#include "report/exports/first_failure.h"
#include "report/exports/table_store.h"

namespace ptxprobe::cli::exports {
namespace {

/// What a column has held.
struct Seen {
  bool integer = false;
  bool long_integer = false;  ///< One that a float might not hold exactly.
  bool real = false;
  bool text = false;

  void note(const Cell& cell) {
    constexpr int64_t kExactInFloat = int64_t{1} << 53;
    if (const auto* natural = std::get_if<uint64_t>(&cell)) {
      (*natural > INT64_MAX ? text : integer) = true;
      long_integer |= *natural > kExactInFloat;
    } else if (const auto* number = std::get_if<int64_t>(&cell)) {
      integer = true;
      long_integer |= *number > kExactInFloat || *number < -kExactInFloat;
    } else {
      integer |= std::holds_alternative<bool>(cell);
      real |= std::holds_alternative<double>(cell);
      text |= std::holds_alternative<std::string_view>(cell);
    }
  }

  /// The one that holds every value exactly.
  ColumnType type(ColumnType if_empty) const {
    if (text || (real && long_integer)) return ColumnType::Text;
    return real ? ColumnType::Real : integer ? ColumnType::Integer : if_empty;
  }
};

const char* sql_type(ColumnType type) {
  return type == ColumnType::Integer ? "INTEGER" : type == ColumnType::Real ? "REAL" : "TEXT";
}

class SqliteTable : public Table {
 public:
  SqliteTable(std::string name, const TableShape& shape, Database& database, FirstFailure& failure)
      : name_(std::move(name)),
        columns_(shape.columns),
        width_(columns_.size()),
        database_(database),
        failure_(failure) {
    if (!shape.probe.empty()) {  // SQLite has no NaN, and only probes can give one.
      UniqueNames names;
      for (const Column& column : columns_) names.take(column.name);
      columns_.push_back({names.take("nan_columns"), ColumnType::Text});
    }
    seen_.resize(columns_.size());
    failure_.attempt([this] {
      database_.execute(definition(false));
      std::string parameters = "?";
      for (size_t i = 1; i < columns_.size(); ++i) parameters += ",?";
      insert_.emplace(database_,
                      fmt::format("INSERT INTO {} VALUES ({})", quoted_name(name_), parameters));
    });
  }

  const std::string& name() const { return name_; }

  void append(std::span<const Cell> cells) override {
    failure_.attempt([&] {
      for (; !cells.empty(); cells = cells.subspan(width_)) insert(cells.first(width_));
    });
  }

  /// Turns the numbers in columns of text into text.
  void make_uniform() {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (type_of(i) != ColumnType::Text || !(seen_[i].integer || seen_[i].real)) continue;
      database_.execute(fmt::format("UPDATE {0} SET {1} = exact_text({1})", quoted_name(name_),
                                    quoted_name(columns_[i].name)));
    }
  }

  std::string definition(bool with_types) const {
    std::string columns;
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns += fmt::format("{}{} {}", i == 0 ? "" : ", ", quoted_name(columns_[i].name),
                             with_types ? sql_type(type_of(i)) : "");
    }
    return fmt::format("CREATE TABLE {} ({})", quoted_name(name_), columns);
  }

 private:
  ColumnType type_of(size_t column) const { return seen_[column].type(columns_[column].type); }

  void insert(std::span<const Cell> cells) {
    row_.assign(cells.begin(), cells.end());
    std::string nan_columns;
    std::map<size_t, std::string> repaired;
    for (size_t i = 0; i < width_; ++i) {
      seen_[i].note(row_[i]);
      if (const auto* real = std::get_if<double>(&row_[i]); real && std::isnan(*real)) {
        nan_columns += (nan_columns.empty() ? "" : ",") + columns_[i].name;
      } else if (const auto* text = std::get_if<std::string_view>(&row_[i]);
                 text && !is_clean(*text)) {
        row_[i] = std::string_view(repaired[i] = cleaned(*text));
      }
    }
    if (columns_.size() > width_) row_.push_back(text_or_null(nan_columns));
    insert_->run(row_);
  }

  std::string name_;
  std::vector<Column> columns_;
  size_t width_;  ///< Of the rows that it is given.
  std::vector<Seen> seen_;
  std::vector<Cell> row_;
  Database& database_;
  FirstFailure& failure_;
  std::optional<Statement> insert_;
};

class SqliteStore : public TableStore {
 public:
  Table& open(const TableShape& shape) override {
    const std::lock_guard lock(mutex_);
    if (const auto found = tables_.find(shape); found != tables_.end()) return found->second;
    std::string name = names_.take(shape.kind + (shape.probe.empty() ? "" : '_' + shape.probe));
    return tables_.try_emplace(shape, std::move(name), shape, database_, failure_).first->second;
  }

  void finish(Output& output) override {
    failure_.rethrow();
    gather_findings();
    for (auto& [shape, table] : tables_) table.make_uniform();
    // Declaring types that the values have changes no row, so the tables need not be copied.
    database_.execute("PRAGMA writable_schema = ON");
    Statement declare(database_, "UPDATE sqlite_master SET sql = ? WHERE name = ?");
    for (const auto& [shape, table] : tables_) {
      const std::string sql = table.definition(true);
      const Cell cells[] = {std::string_view(sql), std::string_view(table.name())};
      declare.run(cells);
    }
    database_.commit().read([&](std::string_view piece) { output.write(piece); });
  }

 private:
  /// Every probe's messages in one table.
  void gather_findings() {
    database_.execute(
        "CREATE TABLE findings (spec INTEGER, probe TEXT, rank INTEGER, message TEXT)");
    for (const auto& [shape, table] : tables_) {
      if (shape.kind != "findings") continue;
      database_.execute("INSERT INTO findings SELECT spec, probe, rank, message FROM " +
                        quoted_name(table.name()));
    }
  }

  FirstFailure failure_;  ///< Also guards the database.
  Database database_;

  std::mutex mutex_;
  UniqueNames names_;
  std::map<TableShape, SqliteTable> tables_;
};

}  // namespace

std::unique_ptr<TableStore> make_sqlite_store() { return std::make_unique<SqliteStore>(); }

}  // namespace ptxprobe::cli::exports
