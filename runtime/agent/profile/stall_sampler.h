// CUPTI's PC sampling in one context: where warps are, and why they are not issuing.
#pragma once

#include <cupti_pcsampling.h>

#include <map>

#include "runtime/abi/profile_messages.h"
#include "runtime/agent/launch/context.h"
#include "runtime/agent/profile/cupti.h"

namespace ptxprobe::agent {

/// It sends its samples to ptxprobe. While it exists, no counters can be read. Everything but
/// collect() waits for the context's kernels. All throw CuptiError.
class StallSampler : NonCopyable {
 public:
  /// `context` must outlive it.
  StallSampler(Cupti cupti, const Context& context);
  /// Loses what stop() has not collected.
  ~StallSampler();

  bool is_running() const { return is_running_; }
  void start();
  void stop();
  /// Sends what CUPTI has decoded so far.
  void collect();

 private:
  /// Room for CUPTI to write samples in.
  struct Batch : NonCopyable {
    void reserve(size_t reason_count);

    CUpti_PCSamplingData data = {};
    std::vector<CUpti_PCSamplingPCData> instructions;
    std::vector<CUpti_PCSamplingStallReason> reasons;
  };

  void read_reasons();
  void configure();
  void disable();

  const Cupti cupti_;
  const Context& context_;
  std::map<uint32_t, std::string> reasons_;  ///< By CUPTI's index.
  Batch staging_;                            ///< CUPTI's own.
  Batch batch_;
  bool is_running_ = false;
};

}  // namespace ptxprobe::agent
