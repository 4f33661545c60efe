#include "report/html/page_json.h"

#include "report/json_values.h"
#include "report/text_values.h"

namespace ptxprobe::cli::html {

Json to_json(std::string_view text) {
  Json json{""};
  for (const char c : json_string(harmless(text))) {
    if (c == '<') {
      json.text += "\\u003c";
    } else {
      json.text += c;
    }
  }
  return json;
}

Json to_json(const collector::Origin& origin) {
  return Object().set("host", origin.host).set("pid", origin.pid).set("device", origin.device);
}

void Array::append(const Json& value) {
  if (!text_.empty()) text_ += ',';
  text_ += value.text;
}

Object& Object::append(std::string_view key, const Json& value) {
  if (!text_.empty()) text_ += ',';
  text_.append(to_json(key).text).append(":").append(value.text);
  return *this;
}

uint32_t Names::number_of(const std::string& text) {
  constexpr size_t kMostBytes = size_t{2} << 20;
  if (const auto known = numbers_.find(text); known != numbers_.end()) return known->second;
  if (numbers_.size() == kMost || bytes_ + text.size() > kMostBytes) return 1;
  bytes_ += text.size();
  return numbers_.emplace(text, numbers_.size()).first->second;
}

Json Names::json() const {
  std::vector<std::string_view> texts(numbers_.size());
  for (const auto& [text, number] : numbers_) texts[number] = text;
  return Array(texts);
}

}  // namespace ptxprobe::cli::html
