// Reads the 64-bit words of a launch's arguments, any of which may be a pointer.
#pragma once

#include <cstring>
#include <vector>

#include "runtime/agent/launch/kernel.h"

namespace ptxprobe::agent {

class ArgumentWords {
 public:
  /// The arguments must outlive it. Throws std::invalid_argument for an unknown option.
  ArgumentWords(const Driver& driver, const KernelHandle& handle, Arguments arguments)
      : layout_(handle.kernel->parameters(driver, handle)),
        pointers_(arguments.pointers),
        buffer_(buffer_in(arguments.extra)) {}

  /// 0 if the launch lacks it.
  uint64_t at(abi::ParameterWord word) const {
    const char* bytes = nullptr;
    if (pointers_ != nullptr) {
      bytes = static_cast<const char*>(pointers_[word.argument]) + word.offset;
    } else if (word.argument < layout_.size()) {
      const size_t offset = layout_[word.argument].offset + word.offset;
      if (offset + sizeof(uint64_t) <= buffer_.size()) bytes = buffer_.data() + offset;
    }
    uint64_t value = 0;
    if (bytes != nullptr) std::memcpy(&value, bytes, sizeof value);
    return value;
  }

  /// Visits none if the driver is too old to describe the parameters.
  void for_each(const auto& visit) const {
    for (uint32_t argument = 0; argument < layout_.size(); ++argument) {
      for (uint32_t offset = 0; offset + 8 <= layout_[argument].bytes; offset += 8)
        visit(argument, at({argument, offset}));
    }
  }

 private:
  const std::vector<Parameter>& layout_;
  void** pointers_;
  std::span<const char> buffer_;
};

}  // namespace ptxprobe::agent
