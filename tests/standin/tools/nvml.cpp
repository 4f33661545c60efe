// A stand-in for NVML. Device i draws 100 (i + 1) W, and device 1 is slowed for its power.
#include <array>
#include <cstring>

namespace {

constexpr int kSuccess = 0;
constexpr int kNotFound = 6;
constexpr unsigned kFullClockMhz = 2000;

struct Device {
  unsigned milliwatts;
  unsigned clock_mhz;
  unsigned long long throttle_reasons;
};

constexpr std::array<Device, 2> kDevices = {{{100'000, kFullClockMhz, 0}, {200'000, 1000, 0x4}}};

template <class T>
int give(T* place, T value) {
  *place = value;
  return kSuccess;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names.
extern "C" {

int nvmlInit_v2() { return kSuccess; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus, const Device** device) {
  const char* dot = std::strrchr(bus, '.');
  if (dot == nullptr || (dot[1] != '0' && dot[1] != '1')) return kNotFound;
  return give(device, &kDevices.at(dot[1] - '0'));
}

int nvmlDeviceGetPowerUsage(const Device* device, unsigned* power) {
  return give(power, device->milliwatts);
}

int nvmlDeviceGetMaxClockInfo(const Device*, int, unsigned* clock) {
  return give(clock, kFullClockMhz);
}

int nvmlDeviceGetClockInfo(const Device* device, int, unsigned* clock) {
  return give(clock, device->clock_mhz);
}

int nvmlDeviceGetCurrentClocksThrottleReasons(const Device* device, unsigned long long* reasons) {
  return give(reasons, device->throttle_reasons);
}

/// 1 KiB a second are sent, and 2 received.
int nvmlDeviceGetPcieThroughput(const Device*, unsigned direction, unsigned* rate) {
  return give(rate, direction + 1);
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
