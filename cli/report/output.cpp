#include "cli/report/output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <stdexcept>
#include <system_error>

#include "cli/report/terminal.h"
#include "cli/report/text_values.h"
#include "cli/write_all.h"

namespace ptxprobe::cli {
namespace {

bool is_open_as(const std::string& path, int fd) {
  struct stat named{};
  struct stat open{};
  return stat(path.c_str(), &named) == 0 && fstat(fd, &open) == 0 && named.st_dev == open.st_dev &&
         named.st_ino == open.st_ino;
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

void print_notice(std::string_view message) {
  const std::string line = "ptxprobe: " + harmless(message) + "\n";
  write_all(STDERR_FILENO, takes_colour(STDERR_FILENO) ? coloured(line) : line);
}

void print_lines(std::string_view lines) {
  std::string text;
  for (size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
    text += harmless(lines.substr(0, end)) + '\n';
  }
  write_all(STDERR_FILENO, text);
}

std::vector<abi::Descriptor> reserve_standard_streams() {
  std::vector<abi::Descriptor> reserved;
  for (;;) {
    // Writes to it fail as they do on a closed descriptor.
    abi::Descriptor next(open("/", O_PATH | O_CLOEXEC));
    if (!next || next.get() > STDERR_FILENO) return reserved;
    reserved.push_back(std::move(next));
  }
}

Output::Output(const std::string& path, std::string content)
    : name_(path), content_(std::move(content)) {
  // A second opening of a standard stream would have its own offset, and overwrite the program's.
  if (path.empty() || is_open_as(path, STDERR_FILENO)) {
    name_ = "stderr";
    fd_ = STDERR_FILENO;
  } else if (path == "-" || is_open_as(path, STDOUT_FILENO)) {
    name_ = "stdout";
    fd_ = STDOUT_FILENO;
  } else {
    constexpr int kFlags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    fd_ = open(path.c_str(), kFlags | O_EXCL, 0666);
    remove_ = fd_ >= 0;
    if (fd_ < 0 && errno == EEXIST) fd_ = open(path.c_str(), kFlags, 0666);
    if (fd_ < 0) throw std::runtime_error(failure(errno));
    file_ = abi::Descriptor(fd_);
  }
}

Output::~Output() {
  if (remove_) unlink(name_.c_str());
}

void Output::begin() {
  remove_ = false;
  struct stat file{};
  if (file_ && fstat(fd_, &file) == 0 && S_ISREG(file.st_mode) && ftruncate(fd_, 0) != 0) {
    error_ = errno;
  }
}

bool Output::write(std::string_view text) {
  const std::lock_guard lock(mutex_);
  if (error_ == 0) error_ = has_colour_ ? write_all(fd_, coloured(text)) : write_all(fd_, text);
  return error_ == 0;
}

void Output::allow_colour() { has_colour_ = takes_colour(fd_); }

std::string Output::close() {
  if (file_ && ::close(file_.release()) != 0 && error_ == 0) error_ = errno;
  return error();
}

std::string Output::error() {
  const std::lock_guard lock(mutex_);
  return error_ == 0 ? "" : failure(error_);
}

bool Output::is_stderr() const { return fd_ == STDERR_FILENO; }

bool Output::is_terminal() const { return isatty(fd_) == 1; }

bool Output::is_at(const std::string& path) const { return is_open_as(path, fd_); }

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

}  // namespace ptxprobe::cli
