#include "runtime/agent/launch/device_memory.h"

#include <array>
#include <string>

namespace ptxprobe::agent {

void Garbage::collect(const Driver& driver) {
  const std::vector<Items> taken = std::exchange(*items_.lock(), {});
  for (const Items& items : taken) {
    for (CUmodule module : items.modules) driver.unload_module(module);
    for (const CUdeviceptr memory : items.memory) driver.free(memory);
    for (const auto& region : items.pinned) driver.unpin(region->at());
  }
}

CUdeviceptr DeviceResources::allocate(size_t bytes) {
  return items_.memory.emplace_back(driver_.allocate.get<CUdeviceptr>(bytes));
}

Pinned DeviceResources::pin(Mapping region) {
  Pinned pinned{std::make_shared<Mapping>(std::move(region))};
  driver_.pin.must(pinned.host->at(), pinned.host->size(), CU_MEMHOSTREGISTER_DEVICEMAP);
  items_.pinned.push_back(pinned.host);
  driver_.pinned_address.must(&pinned.device, pinned.host->at(), 0);
  return pinned;
}

CUmodule DeviceResources::load(const void* image, std::string& log, JitOptions jit) {
  std::array<char, 1024> errors{};
  auto& [options, values] = jit;
  options.insert(options.end(), {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES});
  values.insert(values.end(), {errors.data(), reinterpret_cast<void*>(errors.size() - 1)});
  CUmodule module = nullptr;
  const CUresult result =
      driver_.load_module(&module, image, options.size(), options.data(), values.data());
  if (result == CUDA_SUCCESS) return items_.modules.emplace_back(module);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) throw DriverError("cuModuleLoadDataEx", result);
  log = DriverError("cuModuleLoadDataEx", result).what();
  if (errors[0] != '\0') log += std::string(": ") + errors.data();
  return nullptr;
}

}  // namespace ptxprobe::agent
