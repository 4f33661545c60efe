#include "support/handles.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

namespace ptxprobe {

void throw_errno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Descriptor above_standard_streams(Descriptor fd) {
  if (!fd || fd.get() > STDERR_FILENO) return fd;
  return Descriptor(fcntl(fd.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

Mapping::Mapping(int fd, uint64_t offset, uint64_t size) : offset_(offset), size_(size) {
  struct stat file{};
  if (fstat(fd, &file) != 0) throw_errno("fstat");
  const auto file_size = static_cast<uint64_t>(file.st_size);
  if (offset > file_size || size > file_size - offset) {
    throw std::runtime_error("a region lies outside the shared memory");
  }
  void* data =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, static_cast<off_t>(offset));
  if (data == MAP_FAILED) throw_errno("mmap");
  data_ = static_cast<std::byte*>(data);
}

Mapping::~Mapping() {
  if (data_ != nullptr) munmap(data_, size_);
}

}  // namespace ptxprobe
