// A trace that the command line names.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <stdexcept>
#include <system_error>

#include "recording/replay.h"
#include "support/output.h"

namespace ptxprobe::cli {

[[noreturn]] inline void fail_to_read(const std::string& name, int error) {
  throw std::runtime_error("cannot read " + name + ": " + std::generic_category().message(error));
}

struct TraceFile {
  explicit TraceFile(const std::string& operand)
      : is_stdin(operand == "-"), name(is_stdin ? "stdin" : operand) {
    if ((is_stdin ? fstat(STDIN_FILENO, &status) : stat(name.c_str(), &status)) != 0) {
      fail_to_read(name, errno);
    }
    if (S_ISDIR(status.st_mode)) fail_to_read(name, EISDIR);
    // A search for the next chunk would never end in /dev/zero, or on a terminal.
    if (S_ISCHR(status.st_mode)) throw std::runtime_error(name + " is a device, not a trace");
  }

  trace::ByteSource open() const {
    const auto file = std::make_shared<Descriptor>(
        is_stdin ? dup(STDIN_FILENO) : ::open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
    if (!*file) fail_to_read(name, errno);
    return [this, file](std::span<char> buffer) -> size_t {
      const ssize_t got = TEMP_FAILURE_RETRY(read(file->get(), buffer.data(), buffer.size()));
      if (got < 0) fail_to_read(name, errno);
      return got;
    };
  }

  bool is_regular() const { return S_ISREG(status.st_mode); }

  /// This must outlive the result. Throws if `output` would overwrite the file.
  recording::TraceInput as_input(Output& output) const {
    output.refuse_to_overwrite(is_stdin ? "/proc/self/fd/0" : name, "its trace");
    return {name, [this] { return open(); }, is_regular() && !is_stdin};
  }

  bool is_stdin;
  std::string name;
  struct stat status{};
};

}  // namespace ptxprobe::cli
