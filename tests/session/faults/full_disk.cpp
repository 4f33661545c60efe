// Preloaded, it makes the folder that FULL_FOLDER names a disk with no room.
#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>

extern "C" ssize_t write(int fd, const void* bytes, size_t count) {
  static const auto next = reinterpret_cast<decltype(&write)>(dlsym(RTLD_NEXT, "write"));
  std::array<char, 32> link{};
  std::array<char, 4096> path{};
  std::snprintf(link.data(), link.size(), "/proc/self/fd/%d", fd);
  const char* folder = std::getenv("FULL_FOLDER");
  if (folder != nullptr && readlink(link.data(), path.data(), path.size() - 1) > 0 &&
      std::string_view(path.data()).starts_with(folder)) {
    errno = ENOSPC;
    return -1;
  }
  return next(fd, bytes, count);
}
