// An SQLite database in a scratch file. For one thread at a time; failures throw scratch_error().
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "report/scratch/scratch_file.h"
#include "results/value.h"

struct sqlite3;
struct sqlite3_stmt;

namespace ptxprobe::report {

/// `name` as an SQL identifier.
std::string quoted_name(std::string_view name);

/// Everything happens in one transaction, with no journal. Besides SQLite's functions it has
/// exact_text(X), which gives a number as ptxprobe::exact_text() does.
class Database {
 public:
  Database();

  void execute(const std::string& sql);
  /// Ends the transaction, after which the file is a whole database.
  const ScratchFile& commit();

 private:
  friend class Statement;
  struct Close {
    void operator()(sqlite3* connection) const;
  };

  void check(int status) const;

  std::unique_ptr<sqlite3, Close> connection_;
  ScratchFile file_;
};

/// It must not outlive its database.
class Statement {
 public:
  Statement(Database& database, const std::string& sql);

  /// Runs it with `cells` as its parameters. Text is taken byte for byte, a NaN becomes null, and
  /// an integer above 2^63 - 1 becomes its digits.
  void run(std::span<const Value> cells);

  /// Moves to the next row of a query; false if there is none.
  bool next();
  int64_t integer(int column) const;
  /// Valid until next().
  std::string_view bytes(int column) const;

 private:
  struct Finalize {
    void operator()(sqlite3_stmt* statement) const;
  };

  int bind(int parameter, const Value& cell);

  Database* database_;
  std::unique_ptr<sqlite3_stmt, Finalize> statement_;
};

}  // namespace ptxprobe::report
