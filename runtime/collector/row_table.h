// One probe's aggregates, by key.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/abi/site_table.h"
#include "runtime/collector/accumulator.h"
#include "runtime/collector/stacks.h"

namespace ptxprobe::collector {

/// What the collector needs to know of a probe.
struct ProbeShape {
  std::vector<Aggregator> aggregates;
  bool has_key = false;
  std::optional<uint64_t> limit;
  std::vector<Shown> keys;
  std::vector<Shown> captures;
  /// In a check, how many keys tell rows apart. The rest are those of the row's earliest part,
  /// which has the least second aggregate. 0 in other probes.
  size_t identity_keys = 0;
  double timeout = 0;  ///< Of `hang`, in seconds.
};

struct Row {
  /// What one stack gave to it.
  struct Part {
    abi::Stack stack;
    std::vector<abi::Value> values;
  };

  std::vector<abi::Value> key;
  std::vector<abi::Value> values;   ///< One for each aggregate; null for a histogram.
  std::vector<Buckets> histograms;  ///< One for each aggregate; empty for all but histograms.
  std::vector<Part> parts;          ///< In the order of their stacks. None if no stack is known.
};

class RowTable {
 public:
  using Key = std::vector<abi::Value>;
  struct KeyLess {
    bool operator()(const Key& a, const Key& b) const;
  };
  using Entries = std::map<Key, std::vector<Accumulator>, KeyLess>;
  using Parts = std::map<abi::Stack, std::vector<Accumulator>, abi::StackLess>;

  /// A probe with aggregates and no key always has its one row.
  explicit RowTable(const ProbeShape& probe);

  /// For what is to be given to add().
  std::vector<Accumulator> blank_row() const { return {aggregates_.begin(), aggregates_.end()}; }
  /// Makes the row if there is none.
  void add(const Key& given, const std::vector<Accumulator>& more,
           const abi::Stack& stack = nullptr);
  /// As if this had also been given all that `other` was, which is of the same probe.
  void merge(const RowTable& other);

  const Entries& entries() const { return entries_; }
  /// They add up to the key's entry. Null if none of it has a stack.
  const Parts* parts_of(const Key& key) const;
  /// In the order of their keys.
  std::vector<Row> rows() const;
  /// One aggregate's result, which is that of no values if there is no such row.
  abi::Value value(const Key& key, size_t aggregate) const;

 private:
  /// The key of the row that `key` belongs to, once that has the earlier one's details.
  Key adopt_details(const Key& key, const std::vector<Accumulator>& more);

  std::vector<Aggregator> aggregates_;
  size_t identity_keys_;
  Entries entries_;
  std::map<Key, Parts, KeyLess> parts_;
};

}  // namespace ptxprobe::collector
