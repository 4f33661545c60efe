// The disk cache of twins, and the hash that makes its keys.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace ptxprobe::injector {

/// The BLAKE3 hash of a sequence of values, their boundaries included.
class Digest {
 public:
  static constexpr size_t kHexSize = 64;

  Digest& add(std::string_view bytes);
  Digest& add(uint64_t number) { return add(std::to_string(number)); }
  std::string hex() const;

 private:
  std::array<uint8_t, kHexSize / 2> hash_{};  ///< Of the previous hash and the last value.
};

/// This program's ELF build id. Empty if it has none.
std::string own_build_id();

/// A private folder of checksummed files, of bounded size, that threads and processes may share.
/// Keys are values of Digest::hex(). Any failure, even the folder's deletion, is only a miss.
class DiskCache {
 public:
  static constexpr uint64_t kDefaultBytes = uint64_t{256} << 20;

  struct Usage {
    uint64_t entries = 0;
    uint64_t bytes = 0;
  };

  /// A cache that is turned off.
  DiskCache() = default;
  DiskCache(std::filesystem::path folder, uint64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  /// As PTXPROBE_CACHE_DIR, XDG_CACHE_HOME, HOME and PTXPROBE_CACHE_SIZE say.
  static DiskCache from_environment();

  bool is_on() const { return max_bytes_ != 0; }
  const std::filesystem::path& folder() const { return folder_; }
  uint64_t max_bytes() const { return max_bytes_; }

  /// Why it is not used although the user has not turned it off, or nothing.
  std::optional<std::string> refusal() const;
  bool is_writable() const;
  Usage usage() const;

  /// Removes an entry that is damaged.
  std::optional<std::string> get(const std::string& key) const;
  /// Makes the folder if need be, and makes room by removing the entries least recently used.
  void put(const std::string& key, std::string_view value) const;

 private:
  std::filesystem::path folder_;
  uint64_t max_bytes_ = 0;
  std::optional<std::string> bad_setting_;
  /// The errno of the latest put(), if the disk was full. Copies share it.
  std::shared_ptr<std::atomic<int>> lack_of_room_ = std::make_shared<std::atomic<int>>();
};

}  // namespace ptxprobe::injector
