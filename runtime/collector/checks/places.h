// The places at which one process allocates, frees, copies and launches, as reports number them.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "runtime/abi/messages.h"

namespace ptxprobe::collector {

struct Place {
  abi::PlaceKind kind = abi::PlaceKind::Allocation;
  std::string name;  ///< As results show it.
  abi::Stack stack;

  /// "train.py:12", or empty.
  std::string line() const;
};

/// Thread-safe.
class Places {
 public:
  void add(uint32_t number, Place place);
  void add(abi::AddFlow flow);

  std::optional<Place> find(uint32_t number) const;
  /// The places that may have written the buffer, and those from which a value may have got there.
  std::set<uint32_t> sources_of(const abi::BufferNote& buffer) const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, Place> places_;
  std::multimap<uint32_t, uint32_t> sources_;
};

}  // namespace ptxprobe::collector
