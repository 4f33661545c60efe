// Each table as a table of an SQLite database.
//
// Strict readers such as DuckDB need a column's values to be of its declared type, but the type of
// a capture depends on sites that are not known yet. So columns start with no type, and get theirs
// at the end.
#include <fmt/core.h>
#include <fmt/format.h>

#include <cmath>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "report/scratch/database.h"
#include "report/scratch/first_failure.h"
#include "report/tables/table_store.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

/// What a column has held.
struct Seen {
  bool integer = false;
  bool long_integer = false;  ///< One that a float might not hold exactly.
  bool real = false;
  bool text = false;

  void note(const Value& cell) {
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
      text |= std::holds_alternative<std::string>(cell);
    }
  }

  /// The SQL type that holds every value exactly. With no value, `unit` decides.
  std::string_view type(Unit unit) const {
    if (text || (real && long_integer)) return "TEXT";
    if (real || integer) return real ? "REAL" : "INTEGER";
    return unit >= Unit::Text                             ? "TEXT"
           : unit == Unit::Real || unit == Unit::Fraction ? "REAL"
                                                          : "INTEGER";
  }
};

class SqliteTable : public StoredTable {
 public:
  SqliteTable(std::string name, const Table& shape, Database& database, FirstFailure& failure)
      : name_(std::move(name)),
        columns_(shape.columns),
        width_(columns_.size()),
        database_(database),
        failure_(failure) {
    if (!shape.probe.empty()) {  // SQLite has no NaN, and only probes can give one.
      UniqueNames names;
      for (const Column& column : columns_) names.take(column.name);
      columns_.push_back({names.take("nan_columns"), "", Unit::Text});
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

  void add_row(std::span<const Value> cells) override {
    failure_.attempt([&] { insert(cells); });
  }

  /// Turns the numbers in columns of text into text.
  void make_uniform() {
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (type_of(i) != "TEXT" || !(seen_[i].integer || seen_[i].real)) continue;
      database_.execute(fmt::format("UPDATE {0} SET {1} = exact_text({1})", quoted_name(name_),
                                    quoted_name(columns_[i].name)));
    }
  }

  std::string definition(bool with_types) const {
    std::string columns;
    for (size_t i = 0; i < columns_.size(); ++i) {
      columns += fmt::format("{}{} {}", i == 0 ? "" : ", ", quoted_name(columns_[i].name),
                             with_types ? type_of(i) : "");
    }
    return fmt::format("CREATE TABLE {} ({})", quoted_name(name_), columns);
  }

 private:
  std::string_view type_of(size_t column) const {
    return seen_[column].type(columns_[column].unit);
  }

  void insert(std::span<const Value> cells) {
    row_.assign(cells.begin(), cells.end());
    std::string nan_columns;

    for (size_t i = 0; i < width_; ++i) {
      seen_[i].note(row_[i]);
      if (const auto* real = std::get_if<double>(&row_[i]); real && std::isnan(*real)) {
        nan_columns += (nan_columns.empty() ? "" : ",") + columns_[i].name;
      } else if (auto* text = std::get_if<std::string>(&row_[i])) {
        *text = valid_utf8(std::move(*text));
      }
    }
    if (columns_.size() > width_) row_.push_back(text_or_null(nan_columns));
    insert_->run(row_);
  }

  std::string name_;
  std::vector<Column> columns_;
  size_t width_;  ///< Of the rows that it is given.
  std::vector<Seen> seen_;
  std::vector<Value> row_;
  Database& database_;
  FirstFailure& failure_;
  std::optional<Statement> insert_;
};

class SqliteStore : public TableStore {
 public:
  StoredTable& open(const Table& shape, bool /*is_bulk*/) override {
    const std::lock_guard lock(mutex_);
    if (const auto found = tables_.find(shape_of(shape)); found != tables_.end())
      return found->second;
    std::string name = names_.take(shape.name + (shape.probe.empty() ? "" : '_' + shape.probe));
    return tables_.try_emplace(shape_of(shape), std::move(name), shape, database_, failure_)
        .first->second;
  }

  void finish(Output& output) override {
    failure_.rethrow();
    gather_findings();
    for (auto& [shape, table] : tables_) table.make_uniform();
    // Declaring types that the values have changes no row, so the tables need not be copied.
    database_.execute("PRAGMA writable_schema = ON");
    Statement declare(database_, "UPDATE sqlite_master SET sql = ? WHERE name = ?");
    for (const auto& [shape, table] : tables_) {
      const Value cells[] = {table.definition(true), table.name()};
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
      if (std::get<0>(shape) != "findings") continue;
      database_.execute("INSERT INTO findings SELECT spec, probe, rank, message FROM " +
                        quoted_name(table.name()));
    }
  }

  FirstFailure failure_;  ///< Also guards the database.
  Database database_;

  std::mutex mutex_;
  UniqueNames names_;
  std::map<Shape, SqliteTable> tables_;
};

}  // namespace

std::unique_ptr<TableStore> make_sqlite_store() { return std::make_unique<SqliteStore>(); }

}  // namespace ptxprobe::report
