// An entry is a file named by its key, holding a checksum and the value. It is written under
// another name and renamed, so no lock is needed. One that a crash truncates fails its checksum, so
// no fsync is needed. Its modification time is that of its last use.
#include "injector/service/disk_cache.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Object/BuildID.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/BLAKE3.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "support/handles.h"
#include "support/thread_id.h"
#include "support/write_all.h"

namespace ptxprobe::injector {
namespace {

namespace fs = std::filesystem;

/// Files take whole blocks, and the bound is on the disk that they take.
constexpr uint64_t kBlockBytes = 4096;
constexpr std::string_view kSuffix = ".twin";

uint64_t disk_bytes(uint64_t size) {
  return llvm::alignTo(std::max<uint64_t>(size, 1), kBlockBytes);
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// "4096", "64K", "500M", "2G".
std::optional<uint64_t> parse_size(std::string_view text) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || text.end() - end > 1) return std::nullopt;
  if (end == text.end()) return number;
  const size_t unit = std::string_view("KMG").find(static_cast<char>(std::toupper(*end)));
  if (unit == std::string_view::npos) return std::nullopt;
  const size_t shift = 10 * (unit + 1);
  if (number > UINT64_MAX >> shift) return std::nullopt;
  return number << shift;
}

fs::path configured_folder() {
  if (const fs::path own = environment("PTXPROBE_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path base = environment("XDG_CACHE_HOME"); base.is_absolute()) {
    return base / "ptxprobe";
  }
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/ptxprobe" : fs::path();
}

/// Entries are code that the user's programs run, so nobody else may be able to plant one.
const char* why_untrusted(const struct stat& folder) {
  if (folder.st_uid != geteuid()) return "belongs to another user";
  if ((folder.st_mode & (S_IWGRP | S_IWOTH)) != 0) return "can be written to by other users";
  return nullptr;
}

/// All access goes through the descriptor that was checked. None if it is absent or untrusted.
Descriptor open_trusted(const fs::path& path) {
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status{};
  if (!folder || fstat(folder.get(), &status) != 0 || why_untrusted(status) != nullptr) {
    return Descriptor();
  }
  return folder;
}

/// Returns the first errno that is not EEXIST, or 0.
int make_folders(const fs::path& path) {
  int error = 0;
  fs::path partial;
  for (const fs::path& part : path) {
    partial /= part;
    if (mkdir(partial.c_str(), 0700) != 0 && errno != EEXIST && error == 0) error = errno;
  }
  return error;
}

void mark_used(const Descriptor& file) {
  timespec now{};  // Finer than the file system's own clock.
  clock_gettime(CLOCK_REALTIME, &now);
  futimens(file.get(), std::array{now, now}.data());
}

/// Leaves nothing if it fails. Returns errno, or 0.
int store(const Descriptor& folder, const std::string& name, std::string_view bytes) {
  const std::string draft = fmt::format("{}.{}", name, kernel_thread_id());
  Descriptor file(
      openat(folder.get(), draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return errno;
  int error = write_all(file.get(), bytes);
  mark_used(file);
  if (error == 0 && (close(file.release()) != 0 ||
                     renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0)) {
    error = errno;
  }
  if (error != 0) unlinkat(folder.get(), draft.c_str(), 0);
  return error;
}

std::string checksum(const std::string& key, std::string_view value) {
  return Digest().add(key).add(value).hex();
}

struct StoredFile {
  std::pair<time_t, long> used;
  uint64_t bytes = 0;
  std::string name;
};

/// The entries, unfinished ones included, which are evicted like any other. Other files are
/// ignored.
std::vector<StoredFile> stored_files(const Descriptor& folder) {
  std::vector<StoredFile> files;
  std::error_code error;
  for (fs::directory_iterator entry(fmt::format("/proc/self/fd/{}", folder.get()), error), end;
       entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    struct stat status{};
    if (name.find(kSuffix) != Digest::kHexSize || lstat(entry->path().c_str(), &status) != 0)
      continue;
    files.push_back(
        {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, disk_bytes(status.st_size), name});
  }
  return files;
}

void trim(const Descriptor& folder, uint64_t max_bytes) {
  std::vector<StoredFile> files = stored_files(folder);
  std::ranges::sort(files, std::greater{}, &StoredFile::used);
  uint64_t total = 0;
  for (const StoredFile& file : files) {
    total += file.bytes;
    if (total > max_bytes) unlinkat(folder.get(), file.name.c_str(), 0);
  }
}

/// Going past `ulimit -f` would end the process with a signal.
bool may_write(uint64_t size) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

}  // namespace

Digest& Digest::add(std::string_view bytes) {
  llvm::BLAKE3 hasher;
  hasher.update(hash_);
  hasher.update(llvm::StringRef(bytes));
  hash_ = hasher.final();
  return *this;
}

std::string Digest::hex() const { return fmt::format("{:02x}", fmt::join(hash_, "")); }

std::string own_build_id() {
  auto program =
      llvm::expectedToOptional(llvm::object::ObjectFile::createObjectFile("/proc/self/exe"));
  return program ? llvm::toStringRef(llvm::object::getBuildID(program->getBinary())).str() : "";
}

DiskCache DiskCache::from_environment() {
  const std::string size = environment("PTXPROBE_CACHE_SIZE");
  const std::optional<uint64_t> max_bytes = size.empty() ? kDefaultBytes : parse_size(size);
  const fs::path folder = configured_folder();
  DiskCache cache(folder, folder.empty() ? 0 : max_bytes.value_or(0));
  if (!max_bytes) {
    cache.bad_setting_ = fmt::format("PTXPROBE_CACHE_SIZE is '{}', not a size such as 500M", size);
  }
  return cache;
}

std::optional<std::string> DiskCache::refusal() const {
  if (const int error = *lack_of_room_) {
    return fmt::format("{}: {}", folder_.string(), std::generic_category().message(error));
  }
  struct stat status{};
  if (!is_on() || stat(folder_.c_str(), &status) != 0) return bad_setting_;
  const char* reason = S_ISDIR(status.st_mode) ? why_untrusted(status) : "is not a folder";
  if (reason == nullptr) return std::nullopt;
  return fmt::format("{} {}", folder_.string(), reason);
}

bool DiskCache::is_writable() const {
  std::error_code ignored;
  fs::path nearest = fs::absolute(folder_, ignored);
  while (nearest.has_relative_path() && !fs::exists(nearest, ignored)) {
    nearest = nearest.parent_path();
  }
  return fs::is_directory(nearest, ignored) && access(nearest.c_str(), W_OK | X_OK) == 0;
}

DiskCache::Usage DiskCache::usage() const {
  Usage usage;
  for (const StoredFile& file : stored_files(open_trusted(folder_))) {
    ++usage.entries;
    usage.bytes += file.bytes;
  }
  return usage;
}

std::optional<std::string> DiskCache::get(const std::string& key) const {
  if (!is_on()) return std::nullopt;
  const Descriptor folder = open_trusted(folder_);
  const std::string name = key + std::string(kSuffix);
  const Descriptor file(
      openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) return std::nullopt;

  const uint64_t size = status.st_size;
  if (status.st_uid == geteuid() && size >= Digest::kHexSize && size <= max_bytes_) {
    std::string bytes(size, '\0');
    if (read(file.get(), bytes.data(), size) == status.st_size &&
        bytes.starts_with(checksum(key, std::string_view(bytes).substr(Digest::kHexSize)))) {
      mark_used(file);
      return std::move(bytes.erase(0, Digest::kHexSize));
    }
  }
  unlinkat(folder.get(), name.c_str(), S_ISDIR(status.st_mode) ? AT_REMOVEDIR : 0);
  return std::nullopt;
}

void DiskCache::put(const std::string& key, std::string_view value) const {
  const std::string bytes = checksum(key, value).append(value);
  if (disk_bytes(bytes.size()) > max_bytes_ || !may_write(bytes.size())) return;
  const int folder_error = make_folders(folder_);
  const Descriptor folder = open_trusted(folder_);
  const int error = folder ? store(folder, key + std::string(kSuffix), bytes) : folder_error;
  *lack_of_room_ = error == ENOSPC || error == EDQUOT ? error : 0;
  trim(folder, max_bytes_);
}

}  // namespace ptxprobe::injector
