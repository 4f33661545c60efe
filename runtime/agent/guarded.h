// Small helpers for state that several threads share.
#pragma once

#include <mutex>

namespace ptxprobe::agent {

/// A value that can only be reached with its mutex held. `guarded->member()` holds it until the end
/// of the full expression.
template <class T>
class Guarded {
 public:
  struct Access {
    std::lock_guard<std::mutex> lock;
    T& value;

    T& operator*() const { return value; }
    T* operator->() const { return &value; }
  };

  [[nodiscard]] Access lock() { return {std::lock_guard(mutex_), value_}; }
  Access operator->() { return lock(); }
  T copy() { return *lock(); }

 private:
  std::mutex mutex_;
  T value_;
};

/// A copy, which stays valid once the map's lock is released.
template <class Map>
typename Map::mapped_type find_or_default(const Map& map, const typename Map::key_type& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type{};
}

}  // namespace ptxprobe::agent
