// The call stacks of one process, from what its agent says to what results show.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "runtime/abi/messages.h"
#include "runtime/collector/stacks.h"
#include "session/stacks/compiled_code.h"
#include "session/stacks/symbolizer.h"

namespace ptxprobe::session {

/// Thread-safe. `stacks` must outlive it and what it returns.
class ProcessStacks {
 public:
  explicit ProcessStacks(collector::Stacks& stacks) : stacks_(stacks) {}

  /// These throw std::exception if the message makes no sense.
  void add(abi::AddStack added);
  void add(const abi::AddCompiled& added);

  /// Null for 0, and for a number that is not known.
  abi::Stack find(uint32_t number) const;

  /// As CompiledCode::claim.
  std::shared_ptr<const FusedKernel> claim(const std::string& kernel, uint64_t image);

  /// For the launches from the stack with that number. `fused` is what claim() gave for their
  /// kernel.
  collector::Attribution attribute(uint32_t number, std::shared_ptr<const FusedKernel> fused);

 private:
  collector::Stacks& stacks_;
  mutable std::mutex mutex_;
  std::map<uint32_t, abi::Stack> by_number_;
  Symbolizer symbolizer_;
  CompiledCode compiled_;
};

}  // namespace ptxprobe::session
