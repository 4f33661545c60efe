#include "report/text_values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "support/utf8.h"

namespace ptxprobe::cli {
namespace {

using probes::ExprKind;
using probes::Field;

std::string base_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool is_control(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character.front());
  return lead < 0x20 || lead == 0x7F ||
         (lead == 0xC2 && static_cast<unsigned char>(character[1]) < 0xA0);
}

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
}

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  // Most values were an f32, whose own shortest form is the one that its source has: 0.1, not
  // 0.10000000149011612. Whole numbers keep all their digits.
  const bool is_f32 = std::abs(value) <= std::numeric_limits<float>::max() &&
                      static_cast<float>(value) == value &&
                      (value != std::trunc(value) || std::abs(value) >= 1e16);
  std::string text =
      is_f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace

std::string harmless(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = utf8_length(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (character == "\t" || character == "\n") {
      out += ' ';
    } else if (length == 0 || is_control(character)) {
      for (const unsigned char byte : character) out += fmt::format("\\x{:02x}", byte);
    } else {
      out += character;
    }
    text.remove_prefix(character.size());
  }
  return out;
}

std::string text_value(const abi::Value& value, bool hex) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* number = std::get_if<double>(&value)) return float_text(*number);
  if (const auto* number = std::get_if<int64_t>(&value)) {
    return hex && *number >= 0 ? fmt::format("{:#x}", *number) : std::to_string(*number);
  }
  if (const auto* number = std::get_if<uint64_t>(&value)) {
    return hex ? fmt::format("{:#x}", *number) : std::to_string(*number);
  }
  return "-";
}

bool reads_best_in_hex(const probes::Expr& expr) {
  switch (expr.kind) {
    case ExprKind::Field:
      return expr.field == Field::Addr || expr.field == Field::SharedAddr ||
             expr.field == Field::ActiveMask;
    case ExprKind::Add:
    case ExprKind::BitAnd:
    case ExprKind::BitOr:
    case ExprKind::BitXor:
    case ExprKind::BitNot: return std::ranges::any_of(expr.operands, reads_best_in_hex);
    default: return false;
  }
}

bool is_file_field(const probes::Expr& expr) {
  return shows_field(expr, Field::File) || shows_field(expr, Field::InnerFile);
}

void shorten_paths(std::vector<std::string>& paths) {
  const std::vector<std::string> names = cells_of(paths, base_name);
  if (std::set(names.begin(), names.end()).size() == std::set(paths.begin(), paths.end()).size()) {
    paths = names;
  }
}

std::string counted(uint64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  return plural.empty() ? fmt::format("{} {}s", count, singular)
                        : fmt::format("{} {}", count, plural);
}

std::string more_in_json(uint64_t count, std::string_view noun) {
  if (count == 0) return {};
  return fmt::format("  ... and {} (--format json has all)\n",
                     counted(count, fmt::format("more {}", noun)));
}

void TextTable::add(std::string_view heading, std::vector<std::string> cells, Align align) {
  cells.emplace(cells.begin(), heading);
  size_t width = 0;
  for (std::string& cell : cells) {
    cell = harmless(cell);
    width = std::max(width, width_of(cell));
  }
  for (std::string& cell : cells) {
    cell.insert(align == Align::Left ? cell.size() : 0, width - width_of(cell), ' ');
  }
  columns_.push_back(std::move(cells));
}

std::string TextTable::render() const {
  std::string out;
  for (size_t row = 0; !columns_.empty() && row < columns_.front().size(); ++row) {
    std::string line;
    for (const std::vector<std::string>& column : columns_) line += "  " + column.at(row);
    out += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return out;
}

}  // namespace ptxprobe::cli
