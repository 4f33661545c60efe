// A launch's arguments with the LaunchContext appended.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/agent/background.h"

namespace ptxprobe::agent {

/// The driver's two ways to pass arguments: a pointer to each, or options that name one buffer.
struct Arguments {
  void** pointers = nullptr;
  void** extra = nullptr;
};

/// The buffer that `extra` names, if any. Throws std::invalid_argument for an unknown option.
std::span<const char> buffer_in(void** extra);

/// The parameter that a twin has after the original's. Only the thresholds in use are set.
struct TwinContext {
  abi::LaunchContext fixed;
  std::array<uint32_t, abi::kMaxProbes> thresholds;
  uint32_t probes;                        ///< No part of the parameter.
  std::optional<abi::LaunchFacts> facts;  ///< In the parameter they come before the thresholds.
};

/// Allocates only for kernels with very many arguments.
class TwinArguments : NonCopyable {
 public:
  /// Throws std::invalid_argument if `original` lacks the kernel's arguments or has an unknown
  /// option.
  TwinArguments(Arguments original, uint32_t parameter_count, uint32_t context_offset,
                const TwinContext& context);

  /// Valid while this object and the original arguments live.
  Arguments get() const { return result_; }

 private:
  void** storage(size_t bytes);

  alignas(abi::LaunchContext) std::array<char, sizeof(TwinContext)> context_;
  Arguments result_;
  size_t buffer_size_ = 0;
  std::array<void*, 5> options_{};
  std::array<void*, 544> small_;  // 4,352 bytes, the limit of all but the newest kernels.
  std::vector<void*> large_;
};

}  // namespace ptxprobe::agent
