// The text in which Prometheus reads metrics.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "runtime/abi/site_table.h"

namespace ptxprobe::report {

/// Prometheus's text format 0.0.4, or OpenMetrics 1.0.
enum class Dialect { Prometheus, OpenMetrics };

std::string_view content_type(Dialect dialect);

struct Family {
  enum class Type { Counter, Gauge, Histogram };

  std::string_view name;  ///< Without "ptxprobe_", and a counter's without "_total".
  Type type;
  std::string_view help;
};

/// `name="value"`. The value may be any text.
std::string label(std::string_view name, std::string_view value);

/// The nearest name in snake case that a label can have.
std::string label_name(std::string_view text);

/// A number or a bool as a sample's value or a bucket's bound.
std::string number_text(const abi::Value& value);

/// Takes samples in any order of families.
class Exposition {
 public:
  explicit Exposition(Dialect dialect) : dialect_(dialect) {}

  /// `labels` has commas between them. A histogram's samples are its buckets, with `le` last.
  void add(const Family& family, std::string_view labels, const abi::Value& value);
  /// Follows the last bucket of a histogram.
  void add_count(const Family& histogram, std::string_view labels, uint64_t count);

  std::string text() const;

 private:
  void add_line(const Family& family, std::string_view suffix, std::string_view labels,
                const abi::Value& value);

  Dialect dialect_;
  std::map<std::string_view, std::string> families_;
};

}  // namespace ptxprobe::report
