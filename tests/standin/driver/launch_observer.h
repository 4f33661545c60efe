// How the stand-in for CUPTI learns of launches.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <string>

namespace ptxprobe::standin {

struct ObservedLaunch {
  CUcontext context = nullptr;
  std::string kernel;
  uint64_t blocks = 0;
  uint64_t instructions = 0;  ///< In the kernel's text. A twin has more than its original.
  uint64_t first_argument = 0;
};

/// Is called under the driver's lock, for each launch that is not captured.
using LaunchObserver = void (*)(const ObservedLaunch&);

}  // namespace ptxprobe::standin

extern "C" void cuStandinObserveLaunches(ptxprobe::standin::LaunchObserver observer);
