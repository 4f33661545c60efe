#include "support/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <list>
#include <optional>
#include <stdexcept>
#include <system_error>

#include "support/handles.h"
#include "support/replacement.h"
#include "support/write_all.h"

namespace ptxprobe {
namespace {

namespace fs = std::filesystem;

// A stream shows its length only by being read, so its limit is the lower.
constexpr size_t kMaxStreamBytes = size_t{256} << 20;

void check(bool succeeded) {
  if (!succeeded) throw std::system_error(errno, std::generic_category());
}

/// 0 unless it is a regular file.
size_t size_of(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? status.st_size : 0;
}

std::string read_all(int fd, const std::string& path) {
  const size_t size = size_of(fd);
  const auto check_size = [&](size_t so_far) {
    const size_t limit = size != 0 ? kMaxFileBytes : kMaxStreamBytes;
    if (so_far <= limit) return;
    throw std::runtime_error(
        fmt::format("cannot read {}: it is longer than {} MiB, the limit for {}", input_name(path),
                    limit >> 20, size != 0 ? "PTX" : "a stream; put it in a file"));
  };
  check_size(size);
  std::string bytes;
  bytes.reserve(size);
  std::array<char, 65536> buffer;
  while (const ssize_t count = read(fd, buffer.data(), buffer.size())) {
    check(count > 0 || errno == EINTR);
    if (count < 0) continue;
    check_size(bytes.size() + count);
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

void write_or_throw(int fd, std::string_view bytes) {
  if (const int error = write_all(fd, bytes))
    throw std::system_error(error, std::generic_category());
}

/// Runs `step`, and names `path` in its error.
template <class Step>
void writing(const std::string& path, const Step& step) try {
  step();
} catch (const std::system_error& error) {
  throw std::system_error(error.code(), "cannot write " + (path == "-" ? "<stdout>" : path));
}

/// Adds a replacement that is ready to commit, or else writes to what cannot be replaced.
void stage(const OutputFile& output, std::list<std::pair<std::string, Replacement>>& staged) {
  if (output.path == "-") {
    write_or_throw(STDOUT_FILENO, output.content);
  } else if (const std::optional<fs::path> target = replaceable_file(output.path)) {
    Replacement& file = staged.emplace_back(output.path, *target).second;
    std::signal(SIGXFSZ, SIG_IGN);  // A size limit must be an error, or the file would stay behind.
    write_or_throw(file.fd(), output.content);
    file.close();
  } else {
    const Descriptor file(open(output.path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    check(file.get() >= 0);
    write_or_throw(file.get(), output.content);
  }
}

}  // namespace

std::string read_input(const std::string& path) try {
  if (path == "-") return read_all(STDIN_FILENO, path);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  check(file.get() >= 0);
  return read_all(file.get(), path);
} catch (const std::system_error& error) {
  throw std::system_error(error.code(), "cannot read " + input_name(path));
}

MappedInput::MappedInput(const std::string& path) {
  // Asked by name: opening a named pipe twice would lose its writer.
  if (std::error_code ignored; path != "-" && fs::is_regular_file(path, ignored)) {
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const size_t size = size_of(file.get());
    const void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.get(), 0);
    if (start != MAP_FAILED) mapped_ = {static_cast<const char*>(start), size};
  }
  if (mapped_.empty()) read_ = read_input(path);
}

MappedInput::~MappedInput() {
  if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
}

std::string input_name(const std::string& path) { return path == "-" ? "<stdin>" : path; }

void write_output(const std::string& path, std::string_view content) {
  write_outputs({{path, std::string(content)}});
}

void write_outputs(const std::vector<OutputFile>& outputs) {
  std::list<std::pair<std::string, Replacement>> staged;
  for (const OutputFile& output : outputs) writing(output.path, [&] { stage(output, staged); });
  for (auto& file : staged) writing(file.first, [&] { file.second.commit(); });
}

fs::path install_root() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

fs::path agent_folder() {
  const fs::path in_wheel = install_root() / "libexec/ptxprobe";
  return fs::exists(in_wheel / "libptxprobe-agent.so") ? in_wheel : install_root() / "lib/ptxprobe";
}

}  // namespace ptxprobe
