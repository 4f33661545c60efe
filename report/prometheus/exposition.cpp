#include "report/prometheus/exposition.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "results/value.h"
#include "support/text.h"

namespace ptxprobe::report {
namespace {

using Type = Family::Type;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

const char* name_of(Type type) {
  return type == Type::Counter ? "counter" : type == Type::Gauge ? "gauge" : "histogram";
}

}  // namespace

std::string_view content_type(Dialect dialect) {
  return dialect == Dialect::OpenMetrics
             ? "application/openmetrics-text; version=1.0.0; charset=utf-8"
             : "text/plain; version=0.0.4; charset=utf-8";
}

std::string label(std::string_view name, std::string_view value) {
  std::string out = std::string(name) + "=\"";
  for (const char c : valid_utf8(std::string(value))) {
    if (c == '\\' || c == '"' || c == '\n') out += '\\';
    out += c == '\n' ? 'n' : c;
  }
  return out + '"';
}

std::string label_name(std::string_view text) {
  std::string name;
  char previous = '\0';
  bool starts_word = false;
  for (const char c : text) {
    const bool is_kept = is_lower(c) || is_upper(c) || is_digit(c);
    starts_word = starts_word || !is_kept || (is_upper(c) && is_lower(previous));
    previous = c;
    if (!is_kept) continue;
    if (std::exchange(starts_word, false) && !name.empty()) name += '_';
    name += is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
  }
  if (name.empty()) return "key";
  return is_digit(name.front()) ? "key_" + name : name;
}

std::string number_text(const abi::Value& value) {
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "1" : "0";
  if (const auto* real = std::get_if<double>(&value); real && !std::isfinite(*real)) {
    return std::isnan(*real) ? "NaN" : *real > 0 ? "+Inf" : "-Inf";
  }
  return exact_text(value);
}

void Exposition::add(const Family& family, std::string_view labels, const abi::Value& value) {
  const char* suffix = family.type == Type::Counter     ? "_total"
                       : family.type == Type::Histogram ? "_bucket"
                                                        : "";
  add_line(family, suffix, labels, value);
}

void Exposition::add_count(const Family& histogram, std::string_view labels, uint64_t count) {
  // OpenMetrics allows a count only with a sum, which the GPU does not keep.
  if (dialect_ == Dialect::Prometheus) add_line(histogram, "_count", labels, count);
}

void Exposition::add_line(const Family& family, std::string_view suffix, std::string_view labels,
                          const abi::Value& value) {
  std::string& text = families_[family.name];
  if (text.empty()) {
    const bool has_total = family.type == Type::Counter && dialect_ == Dialect::Prometheus;
    text = fmt::format("# HELP ptxprobe_{0}{1} {2}\n# TYPE ptxprobe_{0}{1} {3}\n", family.name,
                       has_total ? "_total" : "", family.help, name_of(family.type));
  }
  text += fmt::format("ptxprobe_{}{}{}{}{} {}\n", family.name, suffix, labels.empty() ? "" : "{",
                      labels, labels.empty() ? "" : "}", number_text(value));
}

std::string Exposition::text() const {
  std::string out;
  for (const auto& [name, lines] : families_) out += lines;
  return dialect_ == Dialect::OpenMetrics ? out + "# EOF\n" : out;
}

}  // namespace ptxprobe::report
