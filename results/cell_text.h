// The cells of tables as people read them, in text and HTML alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "results/table.h"

namespace ptxprobe {

std::string cell_text(const Value& value, Unit unit);

/// One column's cells. Unlike cell_text(), it can shorten paths and timestamps by their context.
std::vector<std::string> column_text(const Table& table, size_t column);

/// "kernel=k line=3" for the first row.
std::string row_label(const Table& table, std::string_view between = "=",
                      std::string_view separator = " ");

/// Whether the column is aligned to the right.
bool is_numeric(const Table& table, size_t column);

/// A name that is too long loses its namespaces, then its nested template arguments, then its later
/// ones: "elementwise_kernel<128, AddFunctor<...>, ...>".
std::string short_kernel_name(std::string name, size_t most_bytes = 64);

/// `text` with the first mention of `kernel` shortened.
std::string with_short_kernel_name(std::string text, const std::string& kernel);

/// "... and 3 more rows (--format json has all)".
std::string more_in_json(uint64_t count, std::string_view noun);

}  // namespace ptxprobe
