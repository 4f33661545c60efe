// Ranges of addresses that the program holds or has freed, without overlaps.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "runtime/abi/checks.h"

namespace ptxprobe::agent {

struct Buffer {
  enum class Kind {
    Tensor,      ///< A framework cut it from an allocation.
    Allocation,  ///< The driver chose its address, and so left padding behind it.
    Pooled,      ///< The same, in stream order. The driver still knows it once it is freed.
    Unpadded,    ///< A variable, or the program's own memory.
    Mapped,      ///< Unpadded, and one with the mapped ranges that it touches.
  };

  Kind kind = Kind::Allocation;
  abi::BufferNote note{};
  bool is_freed = false;

  uint64_t end() const { return note.begin + note.bytes; }
  bool is_padded() const { return kind < Kind::Unpadded; }
};

class BufferMap {
 public:
  using Entries = std::map<uint64_t, std::shared_ptr<Buffer>>;

  const Entries& entries() const { return entries_; }

  /// These are null if there is none.
  std::shared_ptr<Buffer> holding(uint64_t address) const {
    const auto place = first_from(address);
    return place != entries_.end() && place->first <= address ? place->second : nullptr;
  }
  std::shared_ptr<Buffer> live_up_to(uint64_t end) const {
    std::shared_ptr<Buffer> found = holding(end - 1);
    return found && !found->is_freed && found->end() == end ? found : nullptr;
  }
  bool has_any_in(const Buffer& range) const {
    const auto place = first_from(range.note.begin);
    return place != entries_.end() && place->first < range.end();
  }

  void add(Buffer buffer) {
    const auto joins = [&](const std::shared_ptr<Buffer>& other) {
      return buffer.kind == Buffer::Kind::Mapped && other && other->kind == buffer.kind &&
             !other->is_freed;
    };
    if (const auto next = holding(buffer.end()); joins(next))
      buffer.note.bytes = next->end() - buffer.note.begin;
    if (const auto before = live_up_to(buffer.note.begin); joins(before)) {
      buffer.note.begin = before->note.begin;
      buffer.note.bytes += before->note.bytes;
    }
    clear(buffer.note.begin, buffer.end());
    entries_[buffer.note.begin] = std::make_shared<Buffer>(buffer);
  }

  /// `bytes` is 0 unless it is a mapped range, of which a part can be freed.
  void free(uint64_t address, uint64_t bytes, uint32_t place) {
    if (bytes != 0) add({Buffer::Kind::Allocation, {address, bytes}});
    const auto found = entries_.find(address);
    if (found == entries_.end()) return;
    found->second->is_freed = true;
    found->second->note.freed_at = place;
  }

  /// A live buffer that overlaps has been freed unseen, and goes as a whole.
  void clear(uint64_t begin, uint64_t end) {
    for (auto place = first_from(begin); place != entries_.end() && place->first < end;) {
      const Buffer old = *place->second;
      place = entries_.erase(place);
      if (!old.is_freed && old.kind != Buffer::Kind::Mapped) continue;
      if (old.note.begin < begin) keep_part(old, old.note.begin, begin);
      if (old.end() > end) return keep_part(old, end, old.end());
    }
  }

 private:
  /// The first that ends after `address`.
  Entries::const_iterator first_from(uint64_t address) const {
    const auto next = entries_.upper_bound(address);
    const bool is_inside = next != entries_.begin() && address < std::prev(next)->second->end();
    return is_inside ? std::prev(next) : next;
  }

  void keep_part(Buffer buffer, uint64_t begin, uint64_t end) {
    buffer.note.begin = begin;
    buffer.note.bytes = end - begin;
    entries_[begin] = std::make_shared<Buffer>(buffer);
  }

  Entries entries_;
};

struct ProgramBuffers {
  std::mutex mutex;  ///< For the maps, and the buffers in them.
  BufferMap tensors;
  BufferMap allocations;
  /// The program has got memory at an address that was not seen, and may have been freed before.
  std::atomic<bool> has_untracked = false;

  /// Forgets the places, which only one ptxprobe knows.
  void start_over() {
    const std::lock_guard lock(mutex);
    for (const BufferMap* map : {&tensors, &allocations}) {
      for (const auto& [address, buffer] : map->entries()) {
        abi::BufferNote& note = buffer->note;
        note.allocated_at = note.written_at = abi::kEarlierPlace;
        note.freed_at = buffer->is_freed ? abi::kEarlierPlace : 0;
        note.given_at = 0;
      }
    }
  }
};

}  // namespace ptxprobe::agent
