// One probe's aggregates, by key.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/abi/site_table.h"
#include "runtime/collector/accumulator.h"

namespace ptxprobe::collector {

/// What the collector needs to know of a probe.
struct ProbeShape {
  std::vector<abi::Reduction> aggregates;
  bool has_key = false;
  std::optional<uint64_t> limit;
};

struct Row {
  std::vector<abi::Value> key;
  std::vector<abi::Value> values;   ///< One for each aggregate; null for a histogram.
  std::vector<Buckets> histograms;  ///< One for each aggregate; empty for all but histograms.
};

class RowTable {
 public:
  using Key = std::vector<abi::Value>;
  struct KeyLess {
    bool operator()(const Key& a, const Key& b) const;
  };
  using Entries = std::map<Key, std::vector<Accumulator>, KeyLess>;

  /// A probe with aggregates and no key always has its one row.
  explicit RowTable(const ProbeShape& probe);

  /// Makes the row if there is none.
  std::vector<Accumulator>& row(const Key& key);
  /// As if this had also been given all that `other` was, which is of the same probe.
  void merge(const RowTable& other);

  const Entries& entries() const { return entries_; }
  /// In the order of their keys.
  std::vector<Row> rows() const;
  /// One aggregate's result, which is that of no values if there is no such row.
  abi::Value value(const Key& key, size_t aggregate) const;

 private:
  std::vector<abi::Reduction> aggregates_;
  Entries entries_;
};

}  // namespace ptxprobe::collector
