// CUPTI's range profiler in one context: hardware counters for each kernel that is launched.
#pragma once

#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>

#include <memory>

#include "runtime/abi/profile_messages.h"
#include "runtime/agent/launch/context.h"
#include "runtime/agent/profile/cupti.h"

namespace ptxprobe::agent {

/// The counters to read from one device, and how they are spread over passes.
class CounterSchedule : NonCopyable {
 public:
  /// Throws CuptiError.
  CounterSchedule(Cupti library, CUdevice device, const std::vector<std::string>& wanted);

  const Cupti cupti;
  std::vector<std::string> names;
  std::vector<std::string> unknown;  ///< Those that this GPU lacks.
  size_t passes = 0;

 private:
  friend class CounterReader;

  std::vector<const char*> pointers_;  ///< To `names`.
  std::shared_ptr<CUpti_Profiler_Host_Object> host_;
  std::vector<uint8_t> configuration_;
};

/// Each pass must have the same launches, or the first few of them. The GPU runs those one at a
/// time. The context must be current and idle for each call, and all throw CuptiError.
///
/// CUPTI keeps the first schedule that it is given and counts the passes by itself, so pass 0
/// can only follow the last.
class CounterReader : NonCopyable {
 public:
  /// In a pass. Each adds 1 ms to setting up a reader.
  static constexpr size_t kMostLaunches = 32;
  /// Starting and stopping a round's passes takes 60 ms, as long as that many launches in them do.
  static constexpr size_t kSetUpLaunches = 26;

  /// `schedule` must outlive it.
  CounterReader(CounterSchedule& schedule, CUcontext context);
  ~CounterReader();

  /// Pass 0 forgets the earlier ones.
  void begin_pass(size_t pass);
  /// Returns whether that was the last.
  bool end_pass();
  /// Goes through the remaining passes with no launches, which is far quicker than making a new
  /// reader. Returns false if CUPTI did not count them.
  bool skip_passes(size_t first);
  /// How many the GPU ran in the first pass.
  size_t launches() const;
  /// Those that the passes so far have completed, for one of the launches.
  std::vector<abi::Reading> readings(size_t launch) const;

 private:
  CounterSchedule& schedule_;
  const Cupti cupti_ = schedule_.cupti;
  CUpti_RangeProfiler_Object* profiler_ = nullptr;
  std::vector<uint8_t> data_;
};

}  // namespace ptxprobe::agent
