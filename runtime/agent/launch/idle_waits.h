// cuCtxSynchronize with a timeout. Loading or unloading code and raising the stack limit wait for a
// context's kernels without one, and keep all threads from launching meanwhile.
#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/agent/driver.h"
#include "runtime/agent/guarded.h"
#include "runtime/agent/launch/backlog.h"

namespace ptxprobe::agent {

enum class Activity {
  Idle,  ///< All that was launched before the wait is complete.
  Busy,
  Unknown,  ///< A stream capture is open, which waiting would invalidate, or the driver failed.
};

/// The driver's wait is left to a thread that can be abandoned, at most one for each context.
/// Thread-safe. Must never be destroyed.
class IdleWaits {
 public:
  explicit IdleWaits(const Driver& driver) : driver_(driver) {}

  /// Waits for at most 10 s, and not at all while an abandoned wait is still pending. With
  /// `progress`, it waits until that has not changed for 10 s, even after an abandoned wait.
  Activity await(CUcontext context, const std::function<uint64_t()>& progress = nullptr);
  /// The program has waited for the context (null: the current one), so an abandoned wait is about
  /// to end.
  void seen_idle(CUcontext context);
  /// Gives an abandoned wait a moment to leave a context that is about to go.
  void settle(CUcontext context);

  /// Precedes the program's call, and holds it back while the context is being waited for.
  void begin_capture(CUcontext context, const StreamKey& stream);
  void end_capture(CUcontext context, const StreamKey& stream);
  /// These end any captures too.
  void stream_destroyed(const StreamKey& stream);
  void context_destroyed(CUcontext context);

 private:
  struct Wait {
    Activity result = Activity::Busy;  ///< Busy until the driver returns.
    bool is_abandoned = false;
  };
  struct Capture {
    CUcontext context = nullptr;
    StreamKey stream;

    bool operator==(const Capture&) const = default;
  };

  /// These two need mutex_.
  std::shared_ptr<Wait> pending(CUcontext context) const {
    return find_or_default(pending_, context);
  }
  std::shared_ptr<Wait> start(CUcontext context);

  const Driver& driver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<CUcontext, std::shared_ptr<Wait>> pending_;
  std::vector<Capture> captures_;
};

}  // namespace ptxprobe::agent
