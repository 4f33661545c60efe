#include "runtime/collector/row_table.h"

#include <algorithm>

namespace ptxprobe::collector {

bool RowTable::KeyLess::operator()(const Key& a, const Key& b) const {
  return std::ranges::lexicographical_compare(a, b, value_less);
}

RowTable::RowTable(const ProbeShape& probe)
    : aggregates_(probe.aggregates), identity_keys_(probe.identity_keys) {
  if (!probe.aggregates.empty() && !probe.has_key) entries_[{}] = blank_row();
}

RowTable::Key RowTable::adopt_details(const Key& key, const std::vector<Accumulator>& more) {
  if (key.size() < identity_keys_) return key;
  const Key identity(key.begin(), key.begin() + static_cast<ptrdiff_t>(identity_keys_));
  const auto row = entries_.lower_bound(identity);
  if (row == entries_.end() || std::ranges::mismatch(identity, row->first).in1 != identity.end())
    return key;
  if (!value_less(more.at(1).result(), row->second.at(1).result())) return row->first;
  if (auto parts = parts_.extract(row->first)) {
    parts.key() = key;
    parts_.insert(std::move(parts));
  }
  auto entry = entries_.extract(row);
  entry.key() = key;
  entries_.insert(std::move(entry));
  return key;
}

void RowTable::add(const Key& given, const std::vector<Accumulator>& more,
                   const abi::Stack& stack) {
  const Key adopted = identity_keys_ != 0 ? adopt_details(given, more) : Key();
  const Key& key = identity_keys_ != 0 ? adopted : given;
  const auto add_to = [&](std::vector<Accumulator>& ours) {
    if (ours.empty()) ours = blank_row();
    for (size_t i = 0; i < ours.size(); ++i) ours[i].merge(more.at(i).state());
  };
  std::vector<Accumulator>& whole = entries_[key];
  if (stack || parts_.contains(key)) {
    Parts& parts = parts_[key];
    if (parts.empty() && !std::ranges::all_of(whole, &Accumulator::is_blank))
      parts[nullptr] = whole;
    add_to(parts[stack]);
  }
  add_to(whole);
}

const RowTable::Parts* RowTable::parts_of(const Key& key) const {
  const auto found = parts_.find(key);
  return found != parts_.end() ? &found->second : nullptr;
}

void RowTable::merge(const RowTable& other) {
  for (const auto& [key, whole] : other.entries_) {
    const Parts* parts = other.parts_of(key);
    if (parts == nullptr) {
      add(key, whole);
      continue;
    }
    for (const auto& [stack, part] : *parts) add(key, part, stack);
  }
}

std::vector<Row> RowTable::rows() const {
  const auto results_of = [](const std::vector<Accumulator>& accumulators) {
    std::vector<abi::Value> values(accumulators.size());
    std::ranges::transform(accumulators, values.begin(), &Accumulator::result);
    return values;
  };
  std::vector<Row> rows;
  for (const auto& [key, accumulators] : entries_) {
    Row& added = rows.emplace_back(Row{key, results_of(accumulators)});
    for (const Accumulator& accumulator : accumulators)
      added.histograms.push_back(accumulator.buckets());
    if (const Parts* parts = parts_of(key)) {
      for (const auto& [stack, part] : *parts) added.parts.push_back({stack, results_of(part)});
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
