// A pointer-sized vector with optional copy-on-write, for lists that are mostly empty or equal.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

namespace ptxparse {

/// A value with std::vector's members, which converts to and from one. Empty, it allocates nothing.
///
/// Copies of one that was made by shared() point to the same items, and may go to different
/// threads. Any non-const access copies the items first, so it counts as a write. References from
/// before that stay valid, but don't see later changes.
///
/// A template that asks for a std::vector, such as std::erase_if, needs a `std::vector<T>&` to it.
template <typename T>
class CompactVector {
 public:
  using Vector = std::vector<T>;
  using value_type = T;
  using size_type = size_t;
  using difference_type = ptrdiff_t;
  using reference = T&;
  using const_reference = const T&;
  using iterator = Vector::iterator;
  using const_iterator = Vector::const_iterator;

  CompactVector() = default;
  // NOLINTNEXTLINE(*-explicit-*)
  CompactVector(Vector items) : block_(items.empty() ? nullptr : new Block{std::move(items)}) {}
  CompactVector(std::initializer_list<T> items) : CompactVector(Vector(items)) {}
  CompactVector(const CompactVector& other) : block_(other.block_ ? other.copy() : nullptr) {}
  CompactVector(CompactVector&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  CompactVector& operator=(CompactVector other) noexcept {
    swap(other);
    return *this;
  }
  ~CompactVector() {
    if (block_ != nullptr) release();
  }

  /// Makes a vector whose copies share its items until they are changed.
  static CompactVector shared(Vector items) {
    CompactVector result(std::move(items));
    if (result.block_ != nullptr) result.block_->sharers = 1;
    return result;
  }

  operator const Vector&() const { return items(); }  // NOLINT(*-explicit-*)
  operator Vector&() { return own(); }                // NOLINT(*-explicit-*)

  size_t size() const { return block_ ? block_->items.size() : 0; }
  size_t capacity() const { return block_ ? block_->items.capacity() : 0; }
  bool empty() const { return size() == 0; }

  const_iterator begin() const { return block_ ? block_->items.cbegin() : const_iterator(); }
  const_iterator end() const { return block_ ? block_->items.cend() : const_iterator(); }
  iterator begin() { return block_ ? own().begin() : iterator(); }
  iterator end() { return block_ ? own().end() : iterator(); }
  const_iterator cbegin() const { return begin(); }
  const_iterator cend() const { return end(); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto crbegin() const { return rbegin(); }
  auto crend() const { return rend(); }

  const T* data() const { return items().data(); }
  T* data() { return block_ ? own().data() : nullptr; }
  const T& operator[](size_t index) const { return items()[index]; }
  T& operator[](size_t index) { return own()[index]; }
  const T& at(size_t index) const { return items().at(index); }
  T& at(size_t index) { return own().at(index); }
  const T& front() const { return items().front(); }
  T& front() { return own().front(); }
  const T& back() const { return items().back(); }
  T& back() { return own().back(); }

  void swap(CompactVector& other) noexcept { std::swap(block_, other.block_); }
  void clear() { *this = {}; }
  void reserve(size_t count) { own().reserve(count); }
  void shrink_to_fit() { own().shrink_to_fit(); }
  void resize(size_t count) { own().resize(count); }
  void resize(size_t count, const T& item) { own().resize(count, item); }
  void push_back(T item) { own().push_back(std::move(item)); }
  void pop_back() { own().pop_back(); }
  void assign(std::initializer_list<T> list) { *this = list; }

  template <typename... Arguments>
  void assign(Arguments&&... arguments) {
    own().assign(std::forward<Arguments>(arguments)...);
  }
  template <typename... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    return own().emplace_back(std::forward<Arguments>(arguments)...);
  }
  template <typename... Arguments>
  iterator emplace(const_iterator place, Arguments&&... arguments) {
    place = own(place);
    return own().emplace(place, std::forward<Arguments>(arguments)...);
  }
  template <typename... Arguments>
  iterator insert(const_iterator place, Arguments&&... arguments) {
    place = own(place);
    return own().insert(place, std::forward<Arguments>(arguments)...);
  }
  iterator insert(const_iterator place, std::initializer_list<T> list) {
    return insert(place, list.begin(), list.end());
  }
  iterator erase(const_iterator place) { return erase(place, place + 1); }
  iterator erase(const_iterator first, const_iterator last) {
    const ptrdiff_t count = last - first;
    first = own(first);
    return own().erase(first, first + count);
  }

  bool operator==(const CompactVector& other) const { return items() == other.items(); }
  bool operator==(const Vector& other) const { return items() == other; }
  bool operator<(const CompactVector& other) const { return items() < other.items(); }

 private:
  struct Block {
    Vector items;
    CompactVector origin;               ///< The shared items that these were copied from.
    std::atomic<uint32_t> sharers = 0;  ///< Reference count; 0 if the items are not shared.
  };

  bool is_shared() const { return block_->sharers.load(std::memory_order_relaxed) != 0; }

  const Vector& items() const {
    if (block_ != nullptr) return block_->items;
    static const Vector kNone;
    return kNone;
  }

  Vector& own() {
    if (block_ == nullptr || is_shared()) block_ = new Block{items(), std::move(*this)};
    return block_->items;
  }

  /// Unshares the items, and returns the iterator that corresponds to `place`.
  const_iterator own(const_iterator place) {
    const ptrdiff_t index = place - cbegin();
    return own().cbegin() + index;
  }

  [[gnu::noinline]] Block* copy() const {
    if (!is_shared()) return new Block{block_->items};
    block_->sharers.fetch_add(1, std::memory_order_relaxed);
    return block_;
  }

  [[gnu::noinline]] void release() noexcept {
    if (!is_shared() || block_->sharers.fetch_sub(1, std::memory_order_acq_rel) == 1) delete block_;
  }

  Block* block_ = nullptr;
};

}  // namespace ptxparse
