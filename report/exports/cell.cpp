#include "report/exports/cell.h"

#include <charconv>
#include <cmath>

#include "report/json_values.h"
#include "support/utf8.h"

namespace ptxprobe::cli::exports {
namespace {

size_t clean_length(std::string_view text) { return text.front() == '\0' ? 0 : utf8_length(text); }

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return text;
}

}  // namespace

Cell cell_of(const abi::Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return std::string_view(*text);
  return std::visit([](const auto& held) { return Cell(held); }, value);
}

void append_number(std::string& out, const Cell& cell) {
  char digits[kMaxJsonNumberBytes];
  if (const auto* natural = std::get_if<uint64_t>(&cell)) {
    out.append(digits, std::to_chars(digits, std::end(digits), *natural).ptr);
  } else if (const auto* integer = std::get_if<int64_t>(&cell)) {
    out.append(digits, std::to_chars(digits, std::end(digits), *integer).ptr);
  } else if (const auto* flag = std::get_if<bool>(&cell)) {
    out += *flag ? "true" : "false";
  } else if (const auto* real = std::get_if<double>(&cell)) {
    if (std::isfinite(*real)) {
      out.append(digits, write_json_float(digits, *real));
    } else {
      out += std::isnan(*real) ? "nan" : *real > 0 ? "inf" : "-inf";
    }
  }
}

bool is_clean(std::string_view text) {
  while (!text.empty()) {
    const size_t length = clean_length(text);
    if (length == 0) return false;
    text.remove_prefix(length);
  }
  return true;
}

std::string cleaned(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = clean_length(text);
    out += length == 0 ? "\xEF\xBF\xBD" : text.substr(0, length);
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return out;
}

std::string UniqueNames::take(std::string_view wish) {
  const std::string stem = cleaned(wish);
  std::string name = stem;
  for (int number = 2; !taken_.insert(lower_case(name)).second; ++number) {
    name = stem + '_' + std::to_string(number);
  }
  return name;
}

}  // namespace ptxprobe::cli::exports
