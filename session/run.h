// `ptxprobe run`: starts a program with the agent in it, serves the agent, and reports.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "injector/service/twin_service.h"
#include "probes/kernel_pattern.h"
#include "report/formats.h"
#include "runtime/abi/messages.h"
#include "session/spec_text.h"

namespace ptxprobe::session {

/// The status for ptxprobe's own failures.
inline constexpr int kRunFailure = 125;
/// The status after --stop-on-event has killed the program: 128 + SIGKILL.
inline constexpr int kStopped = 137;

struct RunOptions {
  std::vector<std::string> command;  ///< The program and its arguments. Not empty.
  report::ReportFormat format = report::ReportFormat::Text;
  std::string output;               ///< Empty: stderr. "-": stdout. %p, %h, %q{ENV} and %% expand.
  std::string trace;                ///< Empty: none. It expands as `output` does.
  std::vector<std::string> phases;  ///< Globs. Empty: every phase.
  std::vector<probes::KernelPattern> kernels;    ///< Empty: every kernel.
  abi::LaunchFilter filter;                      ///< `every` is at least 1.
  uint32_t ring_bytes = abi::kDefaultRingBytes;  ///< A power of two within the ABI's bounds.
  abi::Overflow overflow = abi::Overflow::Block;
  std::string assembler = "auto";  ///< As injector::TwinService takes it.
  std::optional<int> error_exitcode;
  double interval_seconds = 0;  ///< Between snapshots; 0 for none.
  double max_overhead = 0;      ///< As in abi::AgentSettings.
  std::optional<uint16_t> metrics_port;
  std::string metrics_address = "127.0.0.1";
  bool host_trace = false;
  bool stalls = false;
  std::vector<std::string> counters;  ///< By NVIDIA's names.
  std::optional<RuleSet> rules;       ///< Under `ptxprobe profile`.
  bool flight_recorder = false;
  bool naive = false;
  bool watch = false;
  bool allow_ptx_mismatch = false;
  injector::CodeChoice code = injector::CodeChoice::Auto;
  bool strict = false;
  bool stop_on_event = false;
  bool verbose = false;
  bool serves_parent = false;  ///< `command` is then only recorded. See parent.h.

  /// Whether the run uses CUPTI.
  bool measures() const { return stalls || !counters.empty(); }
  /// Whether anything shows or counts the events of a probe that is marked `detail`.
  bool reads_detail_events() const {
    return format != report::ReportFormat::Text || verbose || !trace.empty() || error_exitcode ||
           metrics_port || flight_recorder || stop_on_event;
  }
};

/// Returns the exit status. Never throws: a failure is printed on stderr and gives 125, 126 or 127.
/// Call it once, before the process has other threads: it changes how signals are handled.
int run(CompiledSpec spec, const RunOptions& options);

}  // namespace ptxprobe::session
