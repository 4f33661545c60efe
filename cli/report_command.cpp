// `ptxprobe report`: from trace files to results in any format.
#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>

#include "cli/commands.h"
#include "cli/trace_file.h"
#include "report/text/run_text.h"
#include "support/status_line.h"

namespace ptxprobe::cli {
namespace {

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
    inputs.push_back(file.as_input(output));
    total = total && file.is_regular() ? std::optional(*total + file.status.st_size) : std::nullopt;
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
