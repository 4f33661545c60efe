// A string that is written a few characters at a time. Internal to the printer.
#pragma once

#include <array>
#include <charconv>
#include <concepts>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

namespace ptxparse {

/// Gathers the pieces in an array, where adding one takes no call.
class TextBuffer {  // NOLINT(*-member-init): the array is written before it is read.
 public:
  /// Of the whole text. A wrong guess changes nothing but the speed.
  void reserve(size_t size) { text_.reserve(size); }

  void add(char c) {
    *room_for(1) = c;
    ++used_;
  }

  void add(std::string_view piece) {
    const size_t size = piece.size();
    if (size > kShort) return add_long(piece);
    char* to = room_for(kShort);
    if (size >= 8) {
      copy_ends<8>(piece, to);
    } else if (size >= 4) {
      copy_ends<4>(piece, to);
    } else if (size > 0) {
      copy_ends<1>(piece, to);
      to[size / 2] = piece[size / 2];
    }
    used_ += size;
  }

  void add_number(std::integral auto number) {
    constexpr size_t kMostDigits = 20;
    char* to = room_for(kMostDigits);
    used_ += std::to_chars(to, to + kMostDigits, number).ptr - to;
  }

  std::string take() {
    flush();
    return std::move(text_);
  }

 private:
  static constexpr size_t kShort = 16;

  /// Its first and last `kBytes`, which may overlap.
  template <size_t kBytes>
  static void copy_ends(std::string_view piece, char* to) {
    std::memcpy(to, piece.data(), kBytes);
    std::memcpy(to + piece.size() - kBytes, piece.data() + piece.size() - kBytes, kBytes);
  }

  char* room_for(size_t size) {
    if (used_ + size > pending_.size()) flush();
    return pending_.data() + used_;
  }

  [[gnu::noinline]] void add_long(std::string_view piece) {
    flush();
    text_ += piece;
  }

  [[gnu::noinline]] void flush() { text_.append(pending_.data(), std::exchange(used_, 0)); }

  std::string text_;
  size_t used_ = 0;
  std::array<char, 4096> pending_;
};

}  // namespace ptxparse
