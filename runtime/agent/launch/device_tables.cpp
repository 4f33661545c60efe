#include "runtime/agent/launch/device_tables.h"

#include <bit>

#include "runtime/agent/launch/context.h"
#include "runtime/agent/launch/memory_map.h"

namespace ptxprobe::agent {

DeviceTable DeviceTables::upload(Context& context, std::span<const std::byte> bytes) {
  std::string content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::lock_guard lock(mutex_);
  if (const auto known = known_.find(content); known != known_.end())
    return {known->second, memory_};

  const Driver& driver = context.driver();
  const size_t taken = round_up(bytes.size(), MemoryMap::kAlignment);
  const RelaxedScope scope(driver, context.handle());
  if (taken > room_) {
    const bool was_used = std::exchange(memory_, nullptr) != nullptr;
    known_.clear();
    room_ = 0;
    quietly([&] {
      if (was_used && context.require_idle()) context.garbage()->collect(driver);
    });
    // Whole blocks, so that a small overrun by the program cannot land in a table.
    const size_t room = std::max<size_t>(MemoryMap::kBlockBytes, std::bit_ceil(16 * taken));
    memory_ = std::make_shared<DeviceResources>(driver, context.garbage());
    next_ = memory_->allocate(room);
    room_ = room;
  }
  driver.upload.must(next_, bytes.data(), bytes.size(), context.stream());
  driver.synchronize_stream.must(context.stream());
  known_.emplace(std::move(content), next_);
  room_ -= taken;
  return {std::exchange(next_, next_ + taken), memory_};
}

}  // namespace ptxprobe::agent
