// Host events: the program's driver calls and phases, as `--host-trace` records them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <tuple>

#include "runtime/abi/call_stack.h"

namespace ptxprobe::abi {

/// Traces store these numbers.
enum class HostKind : uint32_t {
  Launch = 0,
  Copy = 1,
  Fill = 2,  ///< A memset.
  Allocate = 3,
  Free = 4,
  Wait = 5,  ///< A synchronisation.
  CreateStream = 6,
  CreateContext = 7,
  Phase = 8,        ///< One range, from its push to its pop.
  GraphLaunch = 9,  ///< One replay, as a whole.
};

/// Traces store these numbers.
enum class MemoryKind : uint32_t { None = 0, Host = 1, Pinned = 2, Device = 3, Managed = 4 };

/// The name of a Free event for memory that was freed by the destruction of its context.
inline constexpr const char* kFreedWithContext = "(context destroyed)";

/// Times are nanoseconds since the Unix epoch on one axis, the host's, that never steps in a run.
struct HostEvent {
  HostKind kind = HostKind::Launch;
  uint32_t thread = 0;  ///< gettid() of the calling thread.
  uint32_t device = 0;
  uint64_t stream = 0;  ///< Numbers the streams of a process from 1; 0 if there is none.
  uint64_t begin = 0;   ///< Of the call.
  uint64_t end = 0;
  uint64_t gpu_begin = 0;  ///< Of the work on the GPU; both are 0 if it was not timed.
  uint64_t gpu_end = 0;
  /// Launch: the kernel, mangled in the agent and as results name it in a sink. Phase: the last
  /// part of its path. Otherwise the driver's function.
  std::string name;
  std::string phase;  ///< The thread's path when the call was made. A Phase has its own path.
  /// Launch: its number. Otherwise that of the process's next launch.
  uint64_t launch = 0;
  std::array<uint32_t, 3> grid = {};
  std::array<uint32_t, 3> block = {};
  uint64_t bytes = 0;    ///< Launch: its dynamic shared memory.
  uint64_t address = 0;  ///< Copy: its destination.
  uint64_t source = 0;
  MemoryKind memory = MemoryKind::None;  ///< At `address`.
  MemoryKind source_memory = MemoryKind::None;
  bool was_probed = false;
  Stack stack;  ///< Of a launch, a transfer or a wait. The log and traces have its number.
  bool was_counted = false;  ///< It ran alone, while hardware counters were read.
  uint64_t held = 0;  ///< For how long profiling had held the process's launches back by then.

  bool was_disturbed() const { return was_probed || was_counted; }
  bool is_timed() const { return gpu_end != 0; }
  uint64_t host_time() const { return end > begin ? end - begin : 0; }
  uint64_t gpu_time() const { return gpu_end > gpu_begin ? gpu_end - gpu_begin : 0; }

  auto members() {
    return std::tie(kind, thread, device, stream, begin, end, gpu_begin, gpu_end, name, phase,
                    launch, grid, block, bytes, address, source, memory, source_memory, was_probed,
                    was_counted, held);
  }
};

/// Puts a device's `time` field (%globaltimer) on the axis of host events.
struct ClockAlignment {
  uint32_t device = 0;
  int64_t offset = 0;  ///< Added to the device's time.
  uint64_t error = 0;  ///< How far off a time on the GPU may be, either way, in nanoseconds.
};

}  // namespace ptxprobe::abi
