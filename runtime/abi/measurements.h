// What CUPTI, NVML and the driver say of a run, as named numbers.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/abi/call_stack.h"

namespace ptxprobe::abi {

/// Traces store these numbers.
enum class MeasurementKind : uint32_t {
  Stall = 0,    ///< Samples of a kernel's line, named by their reason. They add up.
  Counter = 1,  ///< Of one launch of a kernel, under NVIDIA's name.
  Launch = 2,   ///< What a kernel's launches need, such as registers. The latest holds.
  Sensor = 3,   ///< A device's state at one time.
  Paging = 4,   ///< Of an allocation of unified memory. They add up.
};

struct Measurement {
  MeasurementKind kind = MeasurementKind::Stall;
  std::string subject;  ///< A kernel, as results name it, or an allocation's address.
  std::string name;
  double value = 0;
  uint64_t time = 0;  ///< When it arrived, on the axis of host events; else 0.
  Stack stack;        ///< Of a Stall's line, or of the call that allocated.
};

}  // namespace ptxprobe::abi
