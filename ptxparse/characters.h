// The classes of characters in PTX text, and a hash for its words. Internal.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace ptxparse {

class CharacterSet {
 public:
  /// A copy with these characters too.
  constexpr CharacterSet with(std::string_view characters) const {
    CharacterSet set = *this;
    for (const char c : characters) set.holds_[static_cast<unsigned char>(c)] = true;
    return set;
  }

  constexpr bool has(char c) const { return holds_[static_cast<unsigned char>(c)]; }

 private:
  std::array<bool, 256> holds_{};
};

inline constexpr CharacterSet kWordCharacters =
    CharacterSet().with("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_$");

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_word(char c) { return kWordCharacters.has(c); }

/// Folds `value` into `hash`, so that every bit of either counts in the low bits of the result.
constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
  hash = (hash ^ value) * kOdd;
  hash = (hash ^ (hash >> 32)) * kOdd;
  return hash ^ (hash >> 32);
}

/// Several times as fast as std::hash on words of a few characters.
inline uint64_t hash_word(std::string_view word) {
  uint64_t hash = word.size();
  uint64_t part = 0;
  for (; word.size() >= sizeof part; word.remove_prefix(sizeof part)) {
    std::memcpy(&part, word.data(), sizeof part);
    hash = mix(hash, part);
  }
  part = 0;
  for (const char c : word) part = (part | static_cast<unsigned char>(c)) << 8;
  return mix(hash, part);
}

}  // namespace ptxparse
