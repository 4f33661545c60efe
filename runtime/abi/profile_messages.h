// The messages of `--stalls`, `--counters` and `ptxprobe profile`. Kernel names are mangled.
#pragma once

#include <array>

#include "runtime/abi/measurements.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::abi {

/// Precedes all else about the device.
struct AddDevice {
  static constexpr MessageType kType = MessageType::AddDevice;
  uint32_t device = 0;
  std::string pci_bus_id;  ///< Empty if the driver did not say.

  auto members() { return std::tie(device, pci_bus_id); }
};

/// Precedes a kernel's first launch in a context.
struct AddKernel {
  static constexpr MessageType kType = MessageType::AddKernel;
  std::string kernel;
  uint32_t device_sm = 0;
  uint64_t image = 0;  ///< 0 unless it was sent.
  uint32_t stack = 0;
  bool is_open = false;  ///< Its code is known, and is not NVIDIA's own.

  auto members() { return std::tie(kernel, device_sm, image, stack, is_open); }
};

struct Reading {
  std::string name;
  double value = 0;

  auto members() { return std::tie(name, value); }
};

/// Measurements of one subject.
struct AddReadings {
  static constexpr MessageType kType = MessageType::AddReadings;
  uint32_t device = 0;
  MeasurementKind kind = MeasurementKind::Counter;
  std::string subject;
  uint32_t stack = 0;
  std::vector<Reading> readings;

  auto members() { return std::tie(device, kind, subject, stack, readings); }
};

struct InstructionSamples {
  std::string function;
  uint64_t offset = 0;
  std::vector<Reading> reasons;

  auto members() { return std::tie(function, offset, reasons); }
};

/// Those since the last such message.
struct AddStalls {
  static constexpr MessageType kType = MessageType::AddStalls;
  uint32_t device = 0;
  std::vector<InstructionSamples> instructions;
  uint64_t dropped = 0;
  bool has_overflowed = false;  ///< Then an unknown number is lost too.
  bool goes_on = false;         ///< Sampling does, so that more must follow.

  auto members() { return std::tie(device, instructions, dropped, has_overflowed, goes_on); }
};

/// A grid, and then a block.
using LaunchDimensions = std::array<std::array<uint32_t, 3>, 2>;

/// What to do with the next launches of a kernel that have those dimensions.
struct KernelPlan {
  std::string kernel;
  LaunchDimensions dimensions = {};
  uint32_t probed_launches = 0;  ///< If 0, its counters are to be read.

  auto members() { return std::tie(kernel, dimensions, probed_launches); }
};

struct KernelPlans {
  std::vector<KernelPlan> plans;  ///< Only new ones.

  auto members() { return std::tie(plans); }
};

/// Asks which kernels deserve a closer look. All times, samples and counters so far have been sent.
struct Review {
  static constexpr MessageType kType = MessageType::Review;
  using Reply = KernelPlans;
  uint32_t device = 0;
  bool has_samples = false;            ///< False if none can be had.
  std::vector<std::string> uncounted;  ///< Those whose counters are still to be read.

  auto members() { return std::tie(device, has_samples, uncounted); }
};

}  // namespace ptxprobe::abi
