// Pieces of the JSON that the page's script reads. It is private to the page, and no stored format.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "results/table.h"
#include "runtime/collector/record.h"

namespace ptxprobe::report {

/// As a string of digits. The script rounds numbers past 2^53.
Json exact(std::integral auto number) { return std::to_string(number); }

Json origin_json(const collector::Origin& origin);

/// Null if it is not known.
Json location_json(const Location& location);

/// With each cell twice: in full, to sort by, and as it is shown. Null if there is nothing to show.
Json table_json(const Table& table);

/// Numbers the texts that many marks share. Once it is full, new texts all get one placeholder.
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

/// The whole file: markup, styles, script and `data`. Control characters, and bytes that are not
/// UTF-8, show as \xNN.
std::string page_with(Json data);

}  // namespace ptxprobe::report
