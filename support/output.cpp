#include "support/output.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <system_error>

#include "support/terminal.h"
#include "support/write_all.h"

namespace ptxprobe {
namespace {

bool is_open_as(const std::string& path, int fd) {
  struct stat named{};
  struct stat open{};
  return stat(path.c_str(), &named) == 0 && fstat(fd, &open) == 0 && named.st_dev == open.st_dev &&
         named.st_ino == open.st_ino;
}

bool is_regular(int fd) {
  struct stat file{};
  return fstat(fd, &file) == 0 && S_ISREG(file.st_mode);
}

}  // namespace

std::string expand_file_name(std::string_view pattern, pid_t pid) {
  const auto fail = [&](const std::string& why) {
    throw std::runtime_error("in the file name '" + std::string(pattern) + "', " + why);
  };
  std::string name;
  for (std::string_view rest = pattern; !rest.empty();) {
    size_t used = 2;
    if (rest.front() != '%') {
      name += rest.front();
      used = 1;
    } else if (rest.starts_with("%%")) {
      name += '%';
    } else if (rest.starts_with("%p")) {
      name += std::to_string(pid);
    } else if (rest.starts_with("%h")) {
      utsname host{};
      uname(&host);
      name += host.nodename;
    } else if (const size_t end = rest.find('}'); rest.starts_with("%q{") && end != rest.npos) {
      const std::string variable(rest.substr(3, end - 3));
      if (const char* value = std::getenv(variable.c_str())) {
        name += value;
      } else {
        fail("the environment variable '" + variable + "' is not set");
      }
      used = end + 1;
    } else {
      fail("% must start %p, %h, %q{NAME} or %%");
    }
    rest.remove_prefix(used);
  }
  if (name.empty() && !pattern.empty()) fail("nothing is left after expansion");
  return name;
}

std::vector<Descriptor> reserve_standard_streams() {
  std::vector<Descriptor> reserved;
  for (;;) {
    // Writes to it fail as they do on a closed descriptor.
    Descriptor next(open("/", O_PATH | O_CLOEXEC));
    if (!next || next.get() > STDERR_FILENO) return reserved;
    reserved.push_back(std::move(next));
  }
}

Output::Output(const std::string& path, std::string content, Mode mode)
    : name_(path), content_(std::move(content)) {
  // A second opening of a standard stream would have its own offset, and overwrite the program's.
  if (path.empty() || is_open_as(path, STDERR_FILENO)) {
    name_ = "stderr";
    fd_ = STDERR_FILENO;
  } else if (path == "-" || is_open_as(path, STDOUT_FILENO)) {
    name_ = "stdout";
    fd_ = STDOUT_FILENO;
  } else {
    open_file(mode);
  }
}

void Output::open_file(Mode mode) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
  fd_ = open(name_.c_str(), kFlags | O_EXCL, 0666);
  const bool is_new = fd_ >= 0;
  if (fd_ < 0 && errno == EEXIST) fd_ = open(name_.c_str(), kFlags, 0666);
  if (fd_ < 0) throw std::runtime_error(failure(errno));
  file_ = Descriptor(fd_);
  if (!is_regular(fd_)) return;
  if (flock(fd_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw std::runtime_error("cannot write " + content_ + " to " + name_ +
                             ": another ptxprobe is writing there; put %p in the name, which gives "
                             "each run a file of its own");
  }
  try {
    const auto target = mode == Mode::Replace ? replaceable_file(name_) : std::nullopt;
    if (target) replacement_.emplace(*target);
  } catch (const std::system_error& error) {
    if (is_new) unlink(name_.c_str());
    throw std::runtime_error(failure(error.code().value()));
  }
  remove_ = is_new;
}

Output::~Output() {
  if (remove_) unlink(name_.c_str());
}

void Output::refuse_to_overwrite(const std::string& path, std::string_view what) const {
  if (file_ && is_regular(fd_) && is_open_as(path, fd_)) {
    throw std::runtime_error(content_ + " would overwrite " + std::string(what) + ", " + name_);
  }
}

std::string Output::old_start() const {
  std::string start(16, '\0');
  if (!file_ || !is_regular(fd_)) return {};
  start.resize(
      std::ifstream(name_).read(start.data(), static_cast<std::streamsize>(start.size())).gcount());
  return start;
}

void Output::begin() {
  if (replacement_) return;
  remove_ = false;
  if (file_ && is_regular(fd_) && ftruncate(fd_, 0) != 0) error_ = errno;
}

bool Output::write(std::string_view text) {
  const std::lock_guard lock(mutex_);
  const int fd = replacement_ ? replacement_->fd() : fd_;
  if (error_ == 0) error_ = has_colour_ ? write_all(fd, coloured(text)) : write_all(fd, text);
  return error_ == 0;
}

void Output::allow_colour() { has_colour_ = takes_colour(fd_); }

std::string Output::close() {
  try {
    if (replacement_ && error_ == 0) {
      replacement_->close();
      replacement_->commit();
      remove_ = false;
    }
  } catch (const std::system_error& failed) {
    error_ = failed.code().value();
  }
  if (file_ && ::close(file_.release()) != 0 && error_ == 0) error_ = errno;
  return error();
}

std::string Output::error() {
  const std::lock_guard lock(mutex_);
  return error_ == 0 ? "" : failure(error_);
}

bool Output::is_stderr() const { return fd_ == STDERR_FILENO; }

bool Output::is_terminal() const { return isatty(fd_) == 1; }

bool Output::shares_a_file_with(const Output& other) const {
  struct stat ours{};
  struct stat theirs{};
  return fstat(fd_, &ours) == 0 && fstat(other.fd_, &theirs) == 0 && !S_ISCHR(ours.st_mode) &&
         ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

std::string Output::failure(int error) const {
  return "cannot write " + content_ + " to " + name_ + ": " +
         std::generic_category().message(error);
}

}  // namespace ptxprobe
