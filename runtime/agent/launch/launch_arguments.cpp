#include "runtime/agent/launch/launch_arguments.h"

#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace ptxprobe::agent {

std::span<const char> buffer_in(void** extra) {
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

TwinArguments::TwinArguments(Arguments original, uint32_t parameter_count, uint32_t context_offset,
                             const TwinContext& context) {
  const size_t facts_bytes = context.facts ? sizeof(abi::LaunchFacts) : 0;
  const size_t context_bytes = abi::context_bytes(context.probes) + facts_bytes;
  char* const after_fixed = context_.data() + sizeof context.fixed;
  std::memset(context_.data(), 0, context_bytes);
  std::memcpy(context_.data(), &context.fixed, sizeof context.fixed);
  if (context.facts) std::memcpy(after_fixed, &*context.facts, facts_bytes);
  std::memcpy(after_fixed + facts_bytes, context.thresholds.data(),
              context.probes * sizeof(uint32_t));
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

void** TwinArguments::storage(size_t bytes) {
  if (bytes <= sizeof small_) return small_.data();
  large_.resize(bytes / sizeof(void*) + 1);
  return large_.data();
}

}  // namespace ptxprobe::agent
