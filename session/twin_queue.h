// Makes one agent's twins in the background, while its program runs on unprobed.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "session/twin_maker.h"
#include "support/work_queue.h"

namespace ptxprobe::session {

/// One thread at a time. `maker` must outlive it. Its destructor waits for the twin being made.
class TwinQueue {
 public:
  explicit TwinQueue(const TwinMaker& maker) : maker_(maker) {}

  /// Returns the twin, once, if an earlier call has had it made. Never waits. What was asked of
  /// other specs is forgotten.
  std::optional<MadeTwin> poll(const SharedSpec& present, const std::shared_ptr<SentImage>& image,
                               const abi::BuildTwin& request);

  void forget_image(uint64_t image);

 private:
  /// The image, the kernel, the two architectures and the register limit.
  using Key = std::tuple<uint64_t, std::string, uint32_t, uint32_t, uint32_t>;
  struct Job {
    std::weak_ptr<RunSpec> spec;
    std::shared_ptr<SentImage> image;
    abi::BuildTwin request;
    std::future<MadeTwin> made;
  };

  /// `job` is null if it has been forgotten.
  MadeTwin make(const std::shared_ptr<Job>& job) const;

  const TwinMaker& maker_;
  uint32_t spec_ = 0;
  std::map<Key, std::shared_ptr<Job>> jobs_;
  WorkQueue worker_;
};

}  // namespace ptxprobe::session
