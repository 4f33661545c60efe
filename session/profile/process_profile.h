// Takes one agent's measurements, and tells it which kernels deserve a closer look.
#pragma once

#include <map>
#include <set>

#include "runtime/abi/profile_messages.h"
#include "session/stacks/process_stacks.h"
#include "session/twin_maker.h"
#include "support/work_queue.h"

namespace ptxprobe::session {

class ProcessProfile {
 public:
  /// `stacks` must outlive it.
  ProcessProfile(Services services, uint32_t pid, ProcessStacks& stacks)
      : services_(services), pid_(pid), stacks_(stacks) {}

  void add(const abi::AddDevice& added);
  /// `image` is null if it was not sent.
  void add(const abi::AddKernel& added, std::shared_ptr<SentImage> image);
  void add(const abi::AddReadings& added);
  void add(const abi::AddStalls& added);
  abi::KernelPlans review(const abi::Review& request);

  /// The process has ended. Reports what was lost.
  void finish();

 private:
  using Lines = std::map<uint32_t, abi::InlineChain>;  ///< By offset. Each holds up to the next.
  struct Kernel {
    std::string short_name;
    abi::AddKernel first_launch;
    std::shared_future<Lines> lines;        ///< Not valid if its code was not sent.
    std::map<uint32_t, abi::Stack> stacks;  ///< For those that have had samples.
  };
  enum class Stage { Timed, Counted, Probed };

  Kernel& kernel_named(const std::string& mangled);
  abi::Stack stack_at(Kernel& kernel, uint64_t offset);

  Services services_;
  const uint32_t pid_;
  ProcessStacks& stacks_;
  std::map<std::string, Kernel> kernels_;                     ///< By mangled name.
  std::map<std::pair<uint32_t, std::string>, Stage> stages_;  ///< By device and short name.
  std::set<uint32_t> sampling_devices_;
  uint64_t dropped_samples_ = 0;
  bool has_overflowed_ = false;
  /// Reads lines ahead of the samples. Those come in bulk, and the program may be waiting then.
  WorkQueue line_reader_;
};

}  // namespace ptxprobe::session
