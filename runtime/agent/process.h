// What the agent knows of the program for as long as that runs, whichever ptxprobe it reports to.
#pragma once

#include <atomic>
#include <map>
#include <set>

#include "runtime/agent/checks/buffer_map.h"
#include "runtime/agent/graphs/graphs.h"
#include "runtime/agent/hooks/hook_table.h"
#include "runtime/agent/launch/idle_waits.h"
#include "runtime/agent/launch/memory_map.h"
#include "runtime/agent/launch/modules.h"

namespace ptxprobe::agent {

/// Thread-safe.
struct Process : NonCopyable {
  /// Null while the process has not loaded the driver. The object is never destroyed, since hooks
  /// are called until the process is gone. A forked child gets a new one.
  static Process* get();

  explicit Process(void* library) : driver{library} {}

  const Driver driver;
  const HookTable hooks{driver};
  Modules modules{driver};
  Graphs graphs{driver, modules};
  IdleWaits idle_waits{driver};
  MemoryMap memory_map;
  /// Why `memory_map` lacks some memory, as a string literal; or null.
  std::atomic<const char*> memory_map_gap = nullptr;
  ProgramBuffers buffers;
  std::atomic<uint64_t> launches = 0;                ///< The number of the next launch.
  Guarded<std::map<CUdevice, int>> primary_retains;  ///< As far as the hooks have seen them.
  Guarded<std::multiset<CUcontext>> context_attachments;
};

}  // namespace ptxprobe::agent
