// Partial results are a snapshot, unless they turn out to be the last that a damaged trace has.
#pragma once

#include <mutex>
#include <utility>
#include <vector>

namespace ptxprobe::cli::exports {

/// Holds them from SpecReport::render() until Report::write_snapshot() or finish(). Thread-safe.
template <class Item>
class Unconfirmed {
 public:
  void keep(Item item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
  }

  std::vector<Item> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(items_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<Item> items_;
};

}  // namespace ptxprobe::cli::exports
