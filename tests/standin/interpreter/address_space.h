// The process's one virtual address space, as kernels and copies see it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

namespace ptxprobe::standin {

/// What fresh memory and registers hold, so that reading them shows.
constexpr uint8_t kPoisonByte = 0xa5;

/// Generic addresses of the windowed state spaces: the window's start plus the offset.
constexpr uint64_t kWindowBytes = uint64_t{1} << 28;
constexpr uint64_t kSharedWindow = 0x1f00'0000'0000;
constexpr uint64_t kLocalWindow = 0x1f00'1300'0000;
constexpr uint64_t kParamWindow = 0x1f00'2500'0000;

struct Region {
  uint64_t address = 0;
  uint64_t bytes = 0;
  uint8_t* data = nullptr;
  int device = 0;                 ///< The only device that may touch it, unless it is on the host.
  bool on_host = false;           ///< Then `address` is the host's own pointer.
  const void* owner = nullptr;    ///< What it is released with.
  std::shared_ptr<void> storage;  ///< Null for memory that the program registered.

  bool holds(uint64_t start, uint64_t count) const {
    return start - address < bytes && count <= bytes - (start - address);
  }
};

/// Going past the limits in Settings throws std::bad_alloc.
class AddressSpace {
 public:
  AddressSpace();

  /// Poisoned device memory with unmapped gaps around it. Addresses are never reused.
  Region& allocate(uint64_t bytes, int device, const void* owner);
  /// Poisoned memory that both the host and every device can use.
  Region& allocate_on_host(uint64_t bytes, const void* owner);
  /// Lets devices use the program's own memory. False if part of it is already mapped.
  bool map_host(void* data, uint64_t bytes, const void* owner);

  /// Removes the region that starts at `address`. False if there is none.
  bool release(uint64_t address) { return regions_.erase(address) != 0; }
  void release_all(const void* owner);

  /// The region that holds all of the range, or null.
  const Region* find(uint64_t address, uint64_t bytes) const;

  uint64_t used(bool on_host, int device) const;
  uint64_t device_limit() const { return device_limit_; }

 private:
  void require_room(uint64_t bytes, bool on_host, int device) const;

  uint64_t device_limit_;
  uint64_t host_limit_;
  std::map<uint64_t, Region> regions_;
  uint64_t next_ = 0x2000'0000'0000;  // Far from anything that the host maps.
};

}  // namespace ptxprobe::standin
