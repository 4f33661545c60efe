#include "support/text.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/utf8.h"

namespace ptxprobe {
namespace {

bool is_control(std::string_view character) {
  const auto lead = static_cast<unsigned char>(character.front());
  return lead < 0x20 || lead == 0x7F ||
         (lead == 0xC2 && static_cast<unsigned char>(character[1]) < 0xA0);
}

std::string lower_case(std::string text) {
  for (char& c : text) {
    if (c >= 'A' && c <= 'Z') c += 'a' - 'A';
  }
  return text;
}

}  // namespace

std::string printable(std::string_view text) {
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

std::string valid_utf8(std::string text) {
  constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
  for (size_t at = 0; at < text.size();) {
    const size_t length = text[at] == '\0' ? 0 : utf8_length(std::string_view(text).substr(at));
    if (length == 0) text.replace(at, 1, kReplacement);
    at += length;
  }
  return text;
}

std::string truncated(std::string text, size_t bytes, std::string_view mark) {
  if (text.size() <= bytes) return text;
  size_t end = bytes - mark.size();
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return text.replace(end, std::string::npos, mark);
}

std::string with_separators(std::string number) {
  const size_t first = number.starts_with('-') ? 1 : 0;
  size_t end = std::min(number.find_first_not_of("0123456789", first), number.size());
  for (; end > first + 3; end -= 3) number.insert(end - 3, ",");
  return number;
}

std::string counted(uint64_t count, std::string_view singular, std::string_view plural) {
  const bool has_own_form = count != 1 && !plural.empty();
  return fmt::format("{} {}{}", with_separators(std::to_string(count)),
                     has_own_form ? plural : singular, count == 1 || has_own_form ? "" : "s");
}

std::string UniqueNames::take(const std::string& wish) {
  const std::string stem = valid_utf8(wish);
  std::string name = stem;
  for (int number = 2; !taken_.insert(lower_case(name)).second; ++number) {
    name = stem + '_' + std::to_string(number);
  }
  return name;
}

}  // namespace ptxprobe
