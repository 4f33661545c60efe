#include "runtime/collector/row_table.h"

#include <algorithm>

namespace ptxprobe::collector {

bool RowTable::KeyLess::operator()(const Key& a, const Key& b) const {
  return std::ranges::lexicographical_compare(a, b, value_less);
}

RowTable::RowTable(const ProbeShape& probe) : aggregates_(probe.aggregates) {
  if (!probe.aggregates.empty() && !probe.has_key) row({});
}

std::vector<Accumulator>& RowTable::row(const Key& key) {
  return entries_.try_emplace(key, aggregates_.begin(), aggregates_.end()).first->second;
}

void RowTable::merge(const RowTable& other) {
  for (const auto& [key, theirs] : other.entries_) {
    std::vector<Accumulator>& ours = row(key);
    for (size_t i = 0; i < ours.size(); ++i) ours[i].merge(theirs.at(i).state());
  }
}

std::vector<Row> RowTable::rows() const {
  std::vector<Row> rows;
  for (const auto& [key, accumulators] : entries_) {
    Row& added = rows.emplace_back();
    added.key = key;
    for (const Accumulator& accumulator : accumulators) {
      added.values.push_back(accumulator.result());
      added.histograms.push_back(accumulator.buckets());
    }
  }
  return rows;
}

abi::Value RowTable::value(const Key& key, size_t aggregate) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return Accumulator(aggregates_.at(aggregate)).result();
  return found->second.at(aggregate).result();
}

}  // namespace ptxprobe::collector
