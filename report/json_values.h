// Values as JSON text. Written by hand, because events come by the million.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "runtime/abi/site_table.h"

namespace ptxprobe::cli {

/// Enough for any integer, float, bool or null.
inline constexpr size_t kMaxJsonNumberBytes = 32;

/// Writes the shortest text that reads back as `value`, and as a float; a non-finite one is a
/// string. Returns the end.
char* write_json_float(char* out, double value);

/// With its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

std::string json_value(const abi::Value& value);

}  // namespace ptxprobe::cli
