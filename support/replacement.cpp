#include "support/replacement.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

namespace ptxprobe {

namespace fs = std::filesystem;

std::optional<fs::path> replaceable_file(fs::path path) {
  if (const fs::file_status status = fs::status(path); exists(status) && !is_regular_file(status)) {
    return std::nullopt;
  }
  path = fs::absolute(path);
  while (fs::is_symlink(path)) {  // A loop has made fs::status throw.
    struct statfs system{};
    if (statfs(path.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC) {
      return std::nullopt;
    }
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

template <class Create>
void Replacement::take_a_name(const Create& create) {
  for (unsigned attempt = 0; path_.empty(); ++attempt) {
    const fs::path name = target_.parent_path() / fmt::format(".ptxprobe-{}-{}", getpid(), attempt);
    if (create(name.c_str()) >= 0) {
      path_ = name;
    } else if (errno != EEXIST) {
      throw_errno("create");
    }
  }
}

Replacement::Replacement(fs::path target) : target_(std::move(target)) {
  struct stat old{};
  const bool exists = stat(target_.c_str(), &old) == 0;
  if (exists && access(target_.c_str(), W_OK) != 0) throw_errno("access");
  const mode_t mode = exists ? old.st_mode & 0777 : 0666;
  file_ = Descriptor(open(target_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  if (!file_) {  // As on NFS.
    take_a_name([&](const char* name) {
      file_ = Descriptor(open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
      return file_.get();
    });
  }
  if (exists) fchmod(fd(), mode);  // The umask may have taken bits away.
}

Replacement::~Replacement() {
  if (!path_.empty()) unlink(path_.c_str());
}

void Replacement::close() {
  const std::string own = fmt::format("/proc/self/fd/{}", fd());
  take_a_name([&](const char* name) {
    return linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW);
  });
  if (::close(file_.release()) != 0) throw_errno("close");
}

void Replacement::commit() {
  if (rename(path_.c_str(), target_.c_str()) != 0) throw_errno("rename");
  path_.clear();
}

}  // namespace ptxprobe
