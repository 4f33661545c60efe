// The JSON that the page's script reads. It is private to the page, and no stored format.
#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/collector/record.h"

namespace ptxprobe::cli::html {

/// Valid JSON that holds no `<`, so nothing in it can end a script element.
struct Json {
  std::string text = "null";
};

/// Control characters, and bytes that are not UTF-8, show as \xNN.
Json to_json(std::string_view text);
/// The script rounds past 2^53. Use exact() for any value that can get there.
Json to_json(std::integral auto number) { return {std::to_string(number)}; }
inline Json flag(bool value) { return {value ? "true" : "false"}; }
inline Json to_json(const Json& json) { return json; }
Json to_json(const collector::Origin& origin);
/// As a string of digits.
Json exact(std::integral auto number) { return {'"' + std::to_string(number) + '"'}; }

class Array {
 public:
  Array() = default;
  template <class Item>
  explicit Array(const std::vector<Item>& items) {
    for (const Item& item : items) add(item);
  }

  template <class... Values>
  Array& add(const Values&... values) {
    (append(to_json(values)), ...);
    return *this;
  }
  operator Json() const { return {'[' + text_ + ']'}; }

 private:
  void append(const Json& value);

  std::string text_;
};

class Object {
 public:
  template <class Value>
  Object& set(std::string_view key, const Value& value) {
    return append(key, to_json(value));
  }
  operator Json() const { return {'{' + text_ + '}'}; }

 private:
  Object& append(std::string_view key, const Json& value);

  std::string text_;
};

inline Json to_json(const Array& array) { return array; }
inline Json to_json(const Object& object) { return object; }

/// Numbers the texts that many marks share. Once it is full, new texts all get one stand-in.
class Names {
 public:
  static constexpr uint32_t kMost = 0xFFFF;

  /// The empty text is 0.
  uint32_t number_of(const std::string& text);
  Json json() const;

 private:
  std::map<std::string, uint32_t> numbers_ = {{"", 0}, {"(too many names to keep)", 1}};
  size_t bytes_ = 0;
};

}  // namespace ptxprobe::cli::html
