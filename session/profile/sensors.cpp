#include "session/profile/sensors.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <array>
#include <climits>

#include "session/host_reader.h"
#include "support/sleep.h"

namespace ptxprobe::session {
namespace {

/// NVML measures PCIe traffic for 20 ms in each direction.
constexpr std::chrono::milliseconds kSensorPeriod{200};

/// One device. NVML's header is an optional part of the toolkit, so its few constants are here.
class NvmlDevice {
 public:
  /// Throws std::runtime_error.
  explicit NvmlDevice(const std::string& pci_bus_id) {
    if (library_ == nullptr) {
      throw std::runtime_error(
          "libnvidia-ml.so.1 was not found; it comes with the driver, and a "
          "container needs NVIDIA_DRIVER_CAPABILITIES to have `utility`");
    }
    if (!call("nvmlInit_v2") ||
        !call("nvmlDeviceGetHandleByPciBusId_v2", pci_bus_id.c_str(), &device_))
      throw std::runtime_error("NVML does not find the GPU; check that nvidia-smi does");
  }

  /// Each leaves out what the device does not support.
  NamedNumbers limits() const {
    NamedNumbers all;
    add(all, "max_sm_clock_mhz", 1, "nvmlDeviceGetMaxClockInfo", kSmClock);
    unsigned generation = 0;
    unsigned lanes = 0;
    if (call("nvmlDeviceGetMaxPcieLinkGeneration", device_, &generation) &&
        call("nvmlDeviceGetCurrPcieLinkWidth", device_, &lanes) && generation >= 3) {
      // A lane of PCIe 3.0 carries about 0.8 GB/s of payload, and each generation doubles that.
      all["link_bytes_per_second"] = std::ldexp(0.8e9 * lanes, static_cast<int>(generation) - 3);
    }
    return all;
  }

  NamedNumbers state() {
    NamedNumbers all;
    add(all, "power_w", 1e-3, "nvmlDeviceGetPowerUsage");
    add(all, "temperature_c", 1, "nvmlDeviceGetTemperature", 0);
    add(all, "sm_clock_mhz", 1, "nvmlDeviceGetClockInfo", kSmClock);
    add(all, "memory_clock_mhz", 1, "nvmlDeviceGetClockInfo", kMemoryClock);
    if (unsigned long long reasons = 0;
        call("nvmlDeviceGetCurrentClocksThrottleReasons", device_, &reasons))
      all["throttled"] = (reasons & kPowerOrHeat) != 0 ? 1 : 0;
    add(all, "pcie_tx_bytes_per_second", 1024, "nvmlDeviceGetPcieThroughput", 0);
    add(all, "pcie_rx_bytes_per_second", 1024, "nvmlDeviceGetPcieThroughput", 1);
    add_nvlink(all);
    return all;
  }

 private:
  static constexpr int kSmClock = 1;
  static constexpr int kMemoryClock = 2;
  /// The power cap, a slowdown by the hardware, and the thermal and power-brake slowdowns.
  static constexpr unsigned kPowerOrHeat = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

  /// nvmlFieldValue_t.
  struct Field {
    unsigned id = 0;
    unsigned scope = UINT_MAX;  ///< All links.
    int64_t microseconds = 0;
    int64_t latency = 0;
    int type = 0;
    int result = 0;
    uint64_t value = 0;
  };
  using NvlinkTotals = std::array<Field, 2>;  ///< The KiB of data sent, and received.

  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library_, name));
    return function != nullptr && function(arguments...) == 0;
  }

  void add(NamedNumbers& all, const char* name, double unit, const char* function,
           auto... arguments) const {
    if (unsigned value = 0; call(function, device_, arguments..., &value)) all[name] = unit * value;
  }

  void add_nvlink(NamedNumbers& all) {
    NvlinkTotals now = {{{138}, {139}}};
    if (!call("nvmlDeviceGetFieldValues", device_, static_cast<int>(now.size()), now.data()) ||
        now[0].result != 0)
      return;
    const std::optional<NvlinkTotals> before = std::exchange(nvlink_, now);
    for (size_t i = 0; before && i < now.size(); ++i) {
      const int64_t time = now[i].microseconds - (*before)[i].microseconds;
      if (time <= 0 || now[i].value < (*before)[i].value) continue;
      all[i == 0 ? "nvlink_tx_bytes_per_second" : "nvlink_rx_bytes_per_second"] =
          1024e6 * static_cast<double>(now[i].value - (*before)[i].value) /
          static_cast<double>(time);
    }
  }

  void* library_ = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
  void* device_ = nullptr;
  std::optional<NvlinkTotals> nvlink_;
};

}  // namespace

void Sensors::watch(const collector::Origin& origin, const std::string& pci_bus_id) {
  const auto read = [this, origin, pci_bus_id](const std::stop_token& stop) {
    const auto add = [&](const NamedNumbers& numbers) {
      const uint64_t now = host_time_now();
      for (const auto& [name, value] : numbers)
        gatherer_.add_measurement(origin, {abi::MeasurementKind::Sensor, "", name, value, now});
    };
    try {
      NvmlDevice device(pci_bus_id);
      add(device.limits());
      do {
        add(device.state());
      } while (sleep_unless_stopped(stop, kSensorPeriod));
    } catch (const std::exception& error) {
      notes_.warn(
          fmt::format("power, clocks and link traffic were not measured: {}", error.what()));
    }
  };
  const std::lock_guard lock(mutex_);
  readers_.try_emplace(origin, read);
}

void Sensors::forget(uint32_t pid) {
  const std::lock_guard lock(mutex_);
  std::erase_if(readers_, [&](const auto& entry) { return entry.first.pid == pid; });
}

}  // namespace ptxprobe::session
