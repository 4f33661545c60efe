// `ptxprobe report`: from trace files to results in any format.
#include <fcntl.h>
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <span>
#include <stdexcept>
#include <system_error>

#include "cli/commands.h"
#include "recording/replay.h"
#include "report/text/run_text.h"
#include "support/status_line.h"

namespace ptxprobe::cli {
namespace {

[[noreturn]] void fail_to_read(const std::string& name, int error) {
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

  bool is_stdin;
  std::string name;
  struct stat status{};
};

std::string progress_text(uint64_t bytes, std::optional<uint64_t> total) {
  if (!total) return fmt::format("read {} MiB", bytes >> 20);
  if (bytes >= *total) return "writing the report";
  return fmt::format("read {} of {} MiB, {}%", bytes >> 20, *total >> 20, bytes * 100 / *total);
}

}  // namespace

int execute(const ReportCommand& command) {
  const auto reserved = reserve_standard_streams();
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead, and says why.
  const std::vector<TraceFile> files(command.traces.begin(), command.traces.end());
  Output output(expand_file_name(command.output, getpid()), "the report", Output::Mode::Replace);
  std::vector<recording::TraceInput> inputs;
  std::optional<uint64_t> total = 0;
  for (const TraceFile& file : files) {
    const bool is_regular = S_ISREG(file.status.st_mode);
    output.refuse_to_overwrite(file.is_stdin ? "/proc/self/fd/0" : file.name, "its trace");
    inputs.push_back({file.name, [&file] { return file.open(); }, is_regular && !file.is_stdin});
    total = total && is_regular ? std::optional(*total + file.status.st_size) : std::nullopt;
  }

  const std::unique_ptr<Format> format = make_format(command.format, output, command.verbose);
  Results results;
  {
    // Of the formats that a terminal can get, only text is quiet while the traces are read.
    const bool is_busy = output.is_terminal() && command.format != report::ReportFormat::Text;
    StatusLine status_line(is_busy ? -1 : STDERR_FILENO, std::chrono::milliseconds(500));
    std::optional<StatusLine::Task> task(std::in_place, status_line, "reading");
    results = recording::replay(
        inputs, *format,
        {.begin = [&] { output.begin(); },
         .progress = [&](uint64_t bytes) { task->change(progress_text(bytes, total)); },
         .end =
             [&] {
               if (output.is_terminal()) task.reset();
             }});
  }
  if (command.format != report::ReportFormat::Text || !output.is_terminal())
    report::print_concerns(results, command.verbose);
  if (const std::string error = output.close(); !error.empty()) throw std::runtime_error(error);
  return 0;
}

}  // namespace ptxprobe::cli
