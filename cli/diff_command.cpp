// `ptxprobe diff`: what changed from one trace to another.
#include <csignal>

#include "cli/commands.h"
#include "cli/messages.h"
#include "cli/trace_file.h"
#include "report/formats.h"
#include "results/diff/comparison.h"

namespace ptxprobe::cli {

int execute(const DiffCommand& command) {
  const auto reserved = reserve_standard_streams();
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead, and says why.
  Output output(expand_file_name(command.output, getpid()), "the comparison",
                Output::Mode::Replace);
  report::refuse_to_overwrite_trace(output);
  const auto digest_of = [&](const std::string& trace) {
    const TraceFile file(trace);
    RunDigest digest;
    DigestFormat format(digest);
    recording::replay({file.as_input(output)}, format);
    return digest;
  };
  const RunDigest before = digest_of(command.before);
  const Comparison comparison(before, digest_of(command.after));
  output.begin();
  output.write(command.format == report::ReportFormat::Json ? report::comparison_json(comparison)
                                                            : report::comparison_text(comparison));
  if (const std::string error = output.close(); !error.empty()) throw std::runtime_error(error);
  if (!command.fail_above) return 0;
  const std::vector<std::string> failures = comparison.failures(*command.fail_above / 100);
  for (const std::string& failure : failures) print_error(failure);
  return failures.empty() ? 0 : 1;
}

}  // namespace ptxprobe::cli
