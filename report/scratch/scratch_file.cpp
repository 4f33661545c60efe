#include "report/scratch/scratch_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "support/write_all.h"

namespace ptxprobe::report {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;

[[noreturn]] void fail() { throw scratch_error(std::generic_category().message(errno)); }

}  // namespace

std::string scratch_folder() {
  const char* chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  return access("/var/tmp", W_OK | X_OK) == 0 ? "/var/tmp" : "/tmp";
}

std::runtime_error scratch_error(std::string_view why) {
  return std::runtime_error("cannot gather the results in " + scratch_folder() + ": " +
                            std::string(why) + " (TMPDIR chooses the folder)");
}

ScratchFile::ScratchFile(const std::function<void(const std::string&)>& while_named) {
  std::string path = scratch_folder() + "/ptxprobe-XXXXXX";
  const int fd = mkostemp(path.data(), O_CLOEXEC);
  if (fd < 0) fail();
  file_ = Descriptor(fd);
  try {
    if (while_named) while_named(path);
  } catch (...) {
    unlink(path.c_str());
    throw;
  }
  unlink(path.c_str());
}

void ScratchFile::append(std::string_view bytes) {
  if (write_all(file_.get(), bytes) != 0) fail();
}

void ScratchFile::read(const std::function<void(std::string_view)>& take) const {
  std::string piece(kPieceBytes, '\0');
  for (off_t offset = 0;;) {
    const ssize_t size = TEMP_FAILURE_RETRY(pread(file_.get(), piece.data(), piece.size(), offset));
    if (size < 0) fail();
    if (size == 0) return;
    take({piece.data(), static_cast<size_t>(size)});
    offset += size;
  }
}

}  // namespace ptxprobe::report
