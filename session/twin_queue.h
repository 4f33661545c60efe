// Makes one agent's twins in the background, while its program runs on unprobed.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>

#include "session/twin_maker.h"

namespace ptxprobe::session {

/// One thread at a time. `maker` must outlive it. Its destructor waits for the twin being made.
class TwinQueue {
 public:
  explicit TwinQueue(const TwinMaker& maker);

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
    std::optional<MadeTwin> made;
  };

  void work(const std::stop_token& stop);
  MadeTwin make(const Job& job) const;

  const TwinMaker& maker_;
  uint32_t spec_ = 0;
  std::map<Key, std::shared_ptr<Job>> jobs_;

  std::mutex mutex_;  ///< For `waiting_` and each job's `made`.
  std::condition_variable_any has_work_;
  std::deque<std::weak_ptr<Job>> waiting_;
  std::jthread worker_;
};

}  // namespace ptxprobe::session
