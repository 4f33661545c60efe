// Tables that the agent uploads for launches to read. A running kernel may be reading any of them,
// so none is ever overwritten.
#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "runtime/agent/launch/device_memory.h"

namespace ptxprobe::agent {

class Context;

struct DeviceTable {
  CUdeviceptr address = 0;
  std::shared_ptr<void> memory;  ///< To be held until the driver has the launch.
};

/// Those of one context. Thread-safe.
class DeviceTables {
 public:
  /// Uploads nothing if a recent table has the same bytes. Throws.
  DeviceTable upload(Context& context, std::span<const std::byte> bytes);

 private:
  std::mutex mutex_;
  std::shared_ptr<DeviceResources> memory_;
  CUdeviceptr next_ = 0;
  size_t room_ = 0;
  std::unordered_map<std::string, CUdeviceptr> known_;  ///< Those in memory_.
};

}  // namespace ptxprobe::agent
