// A launch's arguments with the LaunchContext appended.
#pragma once

#include <cuda.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "runtime/abi/launch_facts.h"
#include "runtime/abi/layout.h"
#include "runtime/agent/utilities.h"

namespace ptxprobe::agent {

/// The driver's two ways to pass arguments: a pointer to each, or options that name one buffer.
struct Arguments {
  void** pointers = nullptr;
  void** extra = nullptr;
};

/// The buffer that `extra` names, if any. Throws std::invalid_argument for an unknown option.
inline std::span<const char> buffer_in(void** extra) {
  const char* data = nullptr;
  const size_t* size = nullptr;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      data = static_cast<const char*>(extra[1]);
    } else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) {
      size = static_cast<const size_t*>(extra[1]);
    } else {
      throw std::invalid_argument("the launch has an unknown `extra` option");
    }
  }
  if (data == nullptr || size == nullptr) return {};
  return {data, *size};
}

/// The parameter that a twin has after the original's. Only the thresholds in use are set.
struct TwinContext {
  abi::LaunchContext fixed;
  std::array<uint32_t, abi::kMaxProbes> thresholds;
  uint32_t probes;                        ///< No part of the parameter.
  std::optional<abi::LaunchFacts> facts;  ///< In the parameter they come before the thresholds.
  std::optional<abi::LentShards> shards;  ///< And these after them.
  std::string_view checks;                ///< Its last bytes.
};

/// Allocates only for kernels with very many arguments.
class TwinArguments : NonCopyable {
 public:
  /// Throws std::invalid_argument if `original` lacks the kernel's arguments or has an unknown
  /// option.
  TwinArguments(Arguments original, uint32_t parameter_count, uint32_t context_offset,
                const TwinContext& context) {
    const size_t facts_bytes = context.facts ? sizeof(abi::LaunchFacts) : 0;
    const size_t shards_offset = abi::context_bytes(context.probes) + facts_bytes;
    const size_t checks_offset = shards_offset + (context.shards ? sizeof *context.shards : 0);
    const size_t context_bytes = checks_offset + context.checks.size();
    char* const after_fixed = context_.data() + sizeof context.fixed;
    std::memset(context_.data(), 0, context_bytes);
    std::memcpy(context_.data(), &context.fixed, sizeof context.fixed);
    if (context.facts) std::memcpy(after_fixed, &*context.facts, facts_bytes);
    std::memcpy(after_fixed + facts_bytes, context.thresholds.data(),
                context.probes * sizeof(uint32_t));
    if (context.shards)
      std::memcpy(context_.data() + shards_offset, &*context.shards, sizeof *context.shards);
    std::ranges::copy(context.checks, context_.data() + checks_offset);
    const std::span<const char> buffer = buffer_in(original.extra);
    if (original.pointers != nullptr || parameter_count == 0) {
      void** pointers = storage((parameter_count + 1) * sizeof(void*));
      std::copy_n(original.pointers, parameter_count, pointers);
      pointers[parameter_count] = context_.data();
      // Passing both ways at once is the driver's to reject.
      result_ = {pointers, original.pointers != nullptr ? original.extra : nullptr};
      return;
    }
    if (buffer.empty()) throw std::invalid_argument("the launch has no arguments");
    buffer_size_ = context_offset + context_bytes;
    auto* bytes = reinterpret_cast<char*>(storage(buffer_size_));
    char* end = std::copy_n(buffer.data(), std::min<size_t>(buffer.size(), context_offset), bytes);
    std::fill(end, bytes + context_offset, 0);
    std::memcpy(bytes + context_offset, context_.data(), context_bytes);
    options_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, bytes, CU_LAUNCH_PARAM_BUFFER_SIZE, &buffer_size_,
                CU_LAUNCH_PARAM_END};
    result_ = {nullptr, options_.data()};
  }

  /// Valid while this object and the original arguments live.
  Arguments get() const { return result_; }

 private:
  void** storage(size_t bytes) {
    if (bytes <= sizeof small_) return small_.data();
    large_.resize(bytes / sizeof(void*) + 1);
    return large_.data();
  }

  alignas(abi::LaunchContext)
      std::array<char, sizeof(TwinContext) + abi::CheckNeeds::kMostFactsBytes> context_;
  Arguments result_;
  size_t buffer_size_ = 0;
  std::array<void*, 5> options_{};
  std::array<void*, 544> small_;  // 4,352 bytes, the limit of all but the newest kernels.
  std::vector<void*> large_;
};

}  // namespace ptxprobe::agent
