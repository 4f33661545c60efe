// Values and tables as text for a terminal.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "probes/expr.h"
#include "runtime/abi/site_table.h"

namespace ptxprobe::cli {

/// `text` with control characters, and bytes that are not UTF-8, written as \xNN. Tabs and line
/// ends become spaces.
std::string harmless(std::string_view text);

/// Null is "-". `hex` applies to integers that are not negative.
std::string text_value(const abi::Value& value, bool hex);

/// Whether it is an address or a mask. An address less something is an offset, which is not.
bool reads_best_in_hex(const probes::Expr& expr);

bool is_file_field(const probes::Expr& expr);

/// Drops the folders from `paths`, unless two files would then look alike.
void shorten_paths(std::vector<std::string>& paths);

/// "1 launch", "2 launches". An empty `plural` adds an s.
std::string counted(uint64_t count, std::string_view singular, std::string_view plural = "");

/// "  ... and 3 more rows (--format json has all)" and a newline, or nothing for none.
std::string more_in_json(uint64_t count, std::string_view noun);

template <class Item, class F>
std::vector<std::string> cells_of(const std::vector<Item>& items, F cell) {
  std::vector<std::string> cells;
  cells.reserve(items.size());
  for (const Item& item : items) cells.push_back(cell(item));
  return cells;
}

inline bool is_text(const abi::Value& value) { return std::holds_alternative<std::string>(value); }

/// Columns of text, aligned under their headings.
class TextTable {
 public:
  enum class Align { Left, Right };

  /// Adds a column with one cell for each row. They are made harmless here.
  void add(std::string_view heading, std::vector<std::string> cells, Align align);

  /// Each line is indented by two spaces.
  std::string render() const;

 private:
  /// The heading, then the cells, all padded to one width.
  std::vector<std::vector<std::string>> columns_;
};

}  // namespace ptxprobe::cli
