#include "report/scratch/database.h"

#include <sqlite3.h>

#include <filesystem>

namespace ptxprobe::report {
namespace {

void sql_exact_text(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  const int type = sqlite3_value_type(arguments[0]);
  if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
    return sqlite3_result_value(context, arguments[0]);
  const std::string text =
      exact_text(type == SQLITE_FLOAT ? Value(sqlite3_value_double(arguments[0]))
                                      : int64_t{sqlite3_value_int64(arguments[0])});
  sqlite3_result_text(context, text.c_str(), -1, SQLITE_TRANSIENT);
}

}  // namespace

std::string quoted_name(std::string_view name) {
  std::string out = "\"";
  for (const char c : name) out.append(c == '"' ? 2 : 1, c);
  return out + '"';
}

Database::Database()
    : file_([this](const std::string& path) {
        sqlite3* connection = nullptr;
        // A relative path could be read as a URI. Nobody else can open the file, so it needs no
        // locks, which some network file systems lack.
        const int status =
            sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &connection,
                            SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, "unix-none");
        connection_.reset(connection);
        check(status);
        execute(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -16384;"
            "PRAGMA temp_store = FILE; BEGIN");
      }) {
  check(sqlite3_create_function(connection_.get(), "exact_text", 1, SQLITE_UTF8, nullptr,
                                sql_exact_text, nullptr, nullptr));
}

void Database::execute(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

const ScratchFile& Database::commit() {
  execute("COMMIT");
  return file_;
}

void Database::check(int status) const {
  if (status != SQLITE_OK) throw scratch_error(sqlite3_errmsg(connection_.get()));
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }

Statement::Statement(Database& database, const std::string& sql) : database_(&database) {
  sqlite3_stmt* statement = nullptr;
  database.check(
      sqlite3_prepare_v2(database.connection_.get(), sql.c_str(), -1, &statement, nullptr));
  statement_.reset(statement);
}

void Statement::run(std::span<const Value> cells) {
  int parameter = 0;
  for (const Value& cell : cells) database_->check(bind(++parameter, cell));
  next();
  sqlite3_reset(statement_.get());
}

int Statement::bind(int parameter, const Value& cell) {
  sqlite3_stmt* const statement = statement_.get();
  if (const auto* natural = std::get_if<uint64_t>(&cell)) {
    if (*natural <= INT64_MAX) {
      return sqlite3_bind_int64(statement, parameter, static_cast<int64_t>(*natural));
    }
    const std::string digits = std::to_string(*natural);
    return sqlite3_bind_text(statement, parameter, digits.c_str(), -1, SQLITE_TRANSIENT);
  }
  if (const auto* text = std::get_if<std::string>(&cell)) {
    return sqlite3_bind_text64(statement, parameter, text->data(), text->size(), SQLITE_STATIC,
                               SQLITE_UTF8);
  }
  if (const auto* integer = std::get_if<int64_t>(&cell)) {
    return sqlite3_bind_int64(statement, parameter, *integer);
  }
  if (const auto* real = std::get_if<double>(&cell)) {
    return sqlite3_bind_double(statement, parameter, *real);
  }
  if (const auto* flag = std::get_if<bool>(&cell)) {
    return sqlite3_bind_int(statement, parameter, *flag ? 1 : 0);
  }
  return sqlite3_bind_null(statement, parameter);
}

bool Statement::next() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) database_->check(status);
  return status == SQLITE_ROW;
}

int64_t Statement::integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Statement::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::Finalize::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

}  // namespace ptxprobe::report
