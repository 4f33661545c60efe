// Work that runs tools in another thread, and is given up once nobody wants its result.
#pragma once

#include <future>
#include <stop_token>
#include <utility>

#include "support/subprocess.h"

namespace ptxprobe {

/// Its tools are stopped when those of the thread that made it are, or when it is destroyed.
template <class Result>
class BackgroundWork {
 public:
  template <class Work>
  explicit BackgroundWork(Work work)
      : result_(std::async(std::launch::async, [work = std::move(work), stop = stop_.get_token(),
                                                is_wanted = ToolPatience::of_this_thread()] {
          const ToolPatience patience([&] { return !stop.stop_requested() && is_wanted(); });
          return work();
        })) {}
  BackgroundWork(const BackgroundWork&) = delete;
  BackgroundWork& operator=(const BackgroundWork&) = delete;
  ~BackgroundWork() { stop_.request_stop(); }

  /// Waits for it, and throws what it has thrown. Call it at most once.
  Result get() { return result_.get(); }

 private:
  std::stop_source stop_;
  std::future<Result> result_;  ///< Its destructor waits for the thread.
};

}  // namespace ptxprobe
