// How many threads can run at once.
#pragma once

#include <sched.h>

#include <cstdint>
#include <thread>

namespace ptxprobe {

/// Those that the process may use, which a job scheduler or `taskset` may have made fewer.
inline uint32_t usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                             : std::thread::hardware_concurrency();
}

}  // namespace ptxprobe
