#include "report/json_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "support/utf8.h"

namespace ptxprobe::cli {

char* write_json_float(char* out, double value) {
  if (!std::isfinite(value)) {
    const std::string_view name = std::isnan(value) ? "\"nan\""
                                  : value > 0       ? "\"inf\""
                                                    : "\"-inf\"";
    return std::ranges::copy(name, out).out;
  }
  char* end = std::to_chars(out, out + kMaxJsonNumberBytes, value).ptr;
  if (std::none_of(out, end, [](char c) { return c == '.' || c == 'e'; })) {
    *end++ = '.';
    *end++ = '0';
  }
  return end;
}

std::string json_string(std::string_view text) {
  std::string out = "\"";
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const char c = text.front();
    if (length == 0) {
      out += "\\ufffd";
    } else if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else if (length == 1 && (c < 0x20 || c == 0x7F)) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out + '"';
}

std::string json_value(const abi::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return json_string(*text);
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<int64_t>(&value)) return std::to_string(*number);
  if (const auto* number = std::get_if<uint64_t>(&value)) return std::to_string(*number);
  if (const auto* number = std::get_if<double>(&value)) {
    char digits[kMaxJsonNumberBytes];
    return {digits, write_json_float(digits, *number)};
  }
  return "null";
}

}  // namespace ptxprobe::cli
