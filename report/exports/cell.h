// The values and names in exported tables.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <variant>

#include "runtime/abi/site_table.h"

namespace ptxprobe::cli::exports {

/// An abi::Value that does not own its text. monostate is null.
using Cell = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string_view>;

/// It points into `value`.
Cell cell_of(const abi::Value& value);

/// Null if it is empty.
inline Cell text_or_null(std::string_view text) { return text.empty() ? Cell() : Cell(text); }

/// Appends the shortest text that reads back as the number, or `true` or `false`. A float has a
/// point or an exponent, or is nan, inf or -inf. For text and null it appends nothing.
void append_number(std::string& out, const Cell& cell);

/// Whether `text` is UTF-8 with no NUL in it, which every reader takes.
bool is_clean(std::string_view text);
/// `text` with each byte that keeps it from being clean replaced by U+FFFD.
std::string cleaned(std::string_view text);

/// Hands out names that differ even to a reader that ignores case, as SQL does.
class UniqueNames {
 public:
  /// `wish`, cleaned; if that is taken, with the first free one of _2, _3 and so on.
  std::string take(std::string_view wish);

 private:
  std::set<std::string> taken_;  ///< In lower case.
};

}  // namespace ptxprobe::cli::exports
