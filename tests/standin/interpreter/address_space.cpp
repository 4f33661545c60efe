#include "tests/standin/interpreter/address_space.h"

#include <cstdlib>
#include <cstring>
#include <new>

#include "tests/standin/interpreter/settings.h"

namespace ptxprobe::standin {
namespace {

constexpr uint64_t kPageBytes = 4096;
constexpr uint64_t kMaxAllocation = uint64_t{1} << 31;

uint64_t whole_pages(uint64_t bytes) { return (bytes / kPageBytes + 1) * kPageBytes; }

Region poisoned(uint64_t bytes, const void* owner) {
  void* data =
      bytes > kMaxAllocation ? nullptr : std::aligned_alloc(kPageBytes, whole_pages(bytes));
  if (data == nullptr) throw std::bad_alloc();
  std::memset(data, kPoisonByte, bytes);
  return {.bytes = bytes,
          .data = static_cast<uint8_t*>(data),
          .owner = owner,
          .storage = std::shared_ptr<void>(data, std::free)};
}

}  // namespace

AddressSpace::AddressSpace() {
  const Settings settings = Settings::from_environment();
  device_limit_ = uint64_t{settings.memory_kb} << 10;
  host_limit_ = uint64_t{settings.pinned_kb} << 10;
}

uint64_t AddressSpace::used(bool on_host, int device) const {
  uint64_t bytes = 0;
  for (const auto& [address, region] : regions_) {
    if (region.on_host == on_host && region.device == device) bytes += region.bytes;
  }
  return bytes;
}

void AddressSpace::require_room(uint64_t bytes, bool on_host, int device) const {
  bytes += used(on_host, device);
  if (bytes > (on_host ? host_limit_ : device_limit_)) throw std::bad_alloc();
}

Region& AddressSpace::allocate(uint64_t bytes, int device, const void* owner) {
  require_room(bytes, false, device);
  Region region = poisoned(bytes, owner);
  region.address = next_;
  region.device = device;
  next_ += whole_pages(bytes) + 16 * kPageBytes;
  return regions_[region.address] = region;
}

Region& AddressSpace::allocate_on_host(uint64_t bytes, const void* owner) {
  require_room(bytes, true, 0);
  Region region = poisoned(bytes, owner);
  region.address = reinterpret_cast<uint64_t>(region.data);
  region.on_host = true;
  return regions_[region.address] = region;
}

bool AddressSpace::map_host(void* data, uint64_t bytes, const void* owner) {
  const auto address = reinterpret_cast<uint64_t>(data);
  const auto after = regions_.lower_bound(address);
  if (find(address, 1) != nullptr) return false;
  if (after != regions_.end() && after->first - address < bytes) return false;
  require_room(bytes, true, 0);
  regions_[address] = {.address = address,
                       .bytes = bytes,
                       .data = static_cast<uint8_t*>(data),
                       .on_host = true,
                       .owner = owner};
  return true;
}

void AddressSpace::release_all(const void* owner) {
  std::erase_if(regions_, [&](const auto& entry) { return entry.second.owner == owner; });
}

const Region* AddressSpace::find(uint64_t address, uint64_t bytes) const {
  auto after = regions_.upper_bound(address);
  if (after == regions_.begin()) return nullptr;
  const Region& region = (--after)->second;
  return region.holds(address, bytes) ? &region : nullptr;
}

}  // namespace ptxprobe::standin
