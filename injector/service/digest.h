// Naming content by a cryptographic hash (BLAKE3).
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace ptxprobe::injector {

/// The hash of a sequence of values. Where one ends and the next begins is part of it.
class Digest {
 public:
  static constexpr size_t kHexSize = 64;

  Digest& add(std::string_view bytes);
  Digest& add(uint64_t number);
  std::string hex() const;

 private:
  std::array<uint8_t, kHexSize / 2> hash_{};  ///< Of the previous hash and the last value.
};

/// What the linker derived from this program's contents. Empty if it recorded nothing.
std::string_view own_build_id();

}  // namespace ptxprobe::injector
