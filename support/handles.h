// Owners of a file descriptor and of a shared mapping.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace ptxprobe {

/// Throws std::system_error for errno.
[[noreturn]] void throw_errno(const char* what);

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  int release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

/// The same file under a number that a closed stdin, stdout or stderr cannot have left free, so
/// that the program's own output never goes into it. Invalid if `fd` is.
Descriptor above_standard_streams(Descriptor fd);

/// Part of a file, mapped shared and writable.
class Mapping {
 public:
  Mapping() = default;
  /// Throws if the file has no such part.
  Mapping(int fd, uint64_t offset, uint64_t size);
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(offset_, other.offset_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping();

  template <class T = std::byte>
  T* at(uint64_t offset = 0) const {
    return reinterpret_cast<T*>(data_ + offset);
  }
  uint64_t offset() const { return offset_; }
  uint64_t size() const { return size_; }

 private:
  std::byte* data_ = nullptr;
  uint64_t offset_ = 0;
  uint64_t size_ = 0;
};

/// Access to a word that another process or the GPU also uses.
template <class T>
std::atomic_ref<T> shared(T& word) {
  return std::atomic_ref<T>(word);
}

}  // namespace ptxprobe
