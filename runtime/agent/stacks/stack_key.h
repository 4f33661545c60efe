// The hash by which a call stack is known again.
#pragma once

#include <cstdint>

namespace ptxprobe::agent {

/// 64 bits, so that no two of the stacks that a process may have are likely to share one.
class StackKey {
 public:
  void add(uint64_t word) {
    const __uint128_t product = __uint128_t{bits_ ^ word} * 0x9E3779B97F4A7C15;
    bits_ = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }
  void add(const void* pointer) { add(reinterpret_cast<uint64_t>(pointer)); }

  uint64_t bits() const { return bits_; }

 private:
  uint64_t bits_ = 0x243F6A8885A308D3;
};

}  // namespace ptxprobe::agent
