// The options of `run`, `profile`, `ctl`, `report` and `diff`.
#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>
#include <ranges>

#include "cli/option_parser.h"
#include "results/verdict/counters.h"

namespace ptxprobe::cli {
namespace {

constexpr const char* kOverview = R"(Programmable probes for CUDA kernels, in unmodified programs.

Usage: ptxprobe [run] [SPECS] [options] [--] APP [ARGS...]
       ptxprobe profile [options] [--] APP          why is it slow?
       ptxprobe ctl PID VERB                        change the probes of a running program
       ptxprobe report TRACE...                     results from what --trace recorded
       ptxprobe diff BEFORE AFTER                   what changed between two traces
       ptxprobe rewrite [SPECS] IN.ptx -o OUT.ptx   add probed kernels to a PTX file
       ptxprobe lift FILE -o OUT.ptx                turn machine code into PTX
       ptxprobe list [SPECS] [FILE]                 kernels and sites, or what a spec can name
       ptxprobe check SPECS                         validate specs
       ptxprobe doctor                              what was found, and what to fix

Example: ptxprobe -p mem-bytes ./app
Each command has its own --help. The options of `run` follow.)";

constexpr const char* kCtlHelp = R"(Usage: ptxprobe ctl PID VERB [options]

Changes the probes of a running program. PID is that of ptxprobe, or of a program it started.

  load FILE... | SPECS   replace the spec, and turn probing on
  off                    run the original code
  on                     go on with the same spec and totals
  sample PROBE N         fire in about one of N warp executions
  snapshot               write the aggregates so far to the run's results
  status                 print the specs, processes, launches and losses)";

uint32_t to_ring_bytes(const std::string& text) {
  const std::map<std::string, uint64_t> units = {
      {"", 1},           {"b", 1},        {"k", 1U << 10},  {"kb", 1U << 10},
      {"kib", 1U << 10}, {"m", 1U << 20}, {"mb", 1U << 20}, {"mib", 1U << 20}};
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::optional<uint64_t> count = to_number(text.substr(0, digits));
  std::string suffix = text.substr(digits);
  for (char& letter : suffix) letter = static_cast<char>(std::tolower(letter));
  const auto unit = units.find(suffix);
  if (count && unit != units.end() && *count <= abi::kMaxRingBytes / unit->second) {
    const uint64_t bytes = *count * unit->second;
    if (bytes >= abi::kMinRingBytes && std::has_single_bit(bytes)) return bytes;
  }
  throw UsageError(fmt::format("--ring-size takes a power of two from {}KiB to {}MiB, not '{}'",
                               abi::kMinRingBytes >> 10, abi::kMaxRingBytes >> 20, text));
}

double to_real(const std::string& name, const std::string& text, double least, double most) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && stop == end && number >= least && number <= most) return number;
  throw UsageError(
      fmt::format("{} takes a number from {} to {}, not '{}'", name, least, most, text));
}

void add_counters(const std::string& list, std::vector<std::string>& counters) {
  for (const auto part : std::views::split(list, ',')) {
    std::string word(part.begin(), part.end());
    std::erase(word, ' ');
    counters.push_back(std::move(word));
  }
  try {
    counters = metrics_of(list.empty() ? std::vector{list} : counters);
  } catch (const std::runtime_error& error) {
    throw UsageError(error.what());
  }
}

/// `parser` may have further options.
RunCommand parse_run_options(Parser& parser, const Words& words) {
  RunCommand command;
  session::RunOptions& options = command.options;
  parser.specs(command.specs);
  parser.choice("--format", "Of the results (default: text)", options.format,
                report::report_format_names());
  parser.path("-o,--output", "FILE", "Results (default: stderr); %p, %h and %q{ENV} expand",
              options.output);
  parser.path("--trace", "FILE", "Record everything there, for `ptxprobe report`", options.trace);
  parser.flag("--host-trace", "Also record launches, copies, allocations and waits",
              options.host_trace);
  parser.flag("--stalls", "Sample where warps stall, in every kernel", options.stalls);
  parser.value("--counters", "SET,...",
               "Hardware counters: memory, compute, occupancy, or NVIDIA's names",
               [&](const std::string& list) { add_counters(list, options.counters); });
  parser.kernels(options.kernels);
  parser.value("--phase", "GLOB", "Probe only launches in these phases",
               [&](const std::string& glob) { options.phases.push_back(glob); });
  parser.number("--launch-skip", "Leave each kernel's first N launches alone", options.filter.skip,
                0);
  parser.number("--launch-count", "Probe at most N launches of each kernel", options.filter.count,
                0);
  parser.number("--launch-every", "Probe every Nth launch of each kernel", options.filter.every, 1);
  parser.choice("--overflow", "On a full ring, wait or drop and count (default: block)",
                options.overflow, {{"block", abi::Overflow::Block}, {"drop", abi::Overflow::Drop}});
  parser.value("--ring-size", "BYTES",
               fmt::format("Per warp, a power of two (default: {}KiB)", options.ring_bytes >> 10),
               [&](const std::string& text) { options.ring_bytes = to_ring_bytes(text); });
  parser.flag("--flight-recorder", "Publish each event at once, to survive a fault or a hang",
              options.flight_recorder);
  parser.number("--error-exitcode", "Exit with N if there was any event or finding",
                options.error_exitcode, 0, 255);
  parser.flag("--strict", "Exit with 125 on an unmatched probe, a skipped kernel or lost results",
              options.strict);
  parser.flag("--stop-on-event", "End the program after the first launch that gave an event",
              options.stop_on_event);
  parser.flag("--watch", "Load the spec files again when they change", options.watch);
  parser.value("--interval", "SECONDS", "Write the aggregates so far this often",
               [&](const std::string& text) {
                 options.interval_seconds = to_real("--interval", text, 0.01, 1e6);
               });
  parser.value(
      "--max-overhead", "PERCENT", "Probe fewer launches when probing costs more than this",
      [&](const std::string& text) {
        const std::string number = text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0));
        options.max_overhead = to_real("--max-overhead", number, 0.001, 1e6) / 100;
      });
  parser.number("--metrics-port", "Serve the aggregates to Prometheus; 0 picks a port",
                options.metrics_port, 0, UINT16_MAX);
  parser.path("--metrics-address", "IP", "Where to serve them (default: 127.0.0.1)",
              options.metrics_address);
  parser.flag("--naive", "Don't optimise the probes: slower, with the same answers", options.naive);
  using enum injector::CodeChoice;
  parser.choice("--code", "What probed kernels are made from (default: auto)", options.code,
                {{"auto", Auto}, {"ptx", Ptx}, {"machine", Machine}});
  parser.flag("--allow-ptx-mismatch", "Probe from PTX that the running code was not built from",
              options.allow_ptx_mismatch);
  parser.path("--assembler", "WHICH", "auto (default), driver, or the path of a ptxas",
              options.assembler);
  parser.flag("-v,--verbose", "Also show each kernel's probing, working tables and every warning",
              options.verbose);
  parser.flag("--serve-parent", "For the Python package: probe the process that runs this",
              options.serves_parent);

  options.command = parser.parse(words, true);
  if (options.format == report::ReportFormat::Pprof) options.host_trace = true;
  if (options.command.empty()) throw UsageError("no program to run: ptxprobe SPECS APP [ARGS...]");
  reject_lone_overrides(command.specs);
  if (options.flight_recorder && options.stop_on_event) {
    throw UsageError("--flight-recorder and --stop-on-event cannot be used together");
  }
  return command;
}

}  // namespace

RunCommand parse_run(const Words& words) {
  Parser parser(kOverview);
  parser.version("ptxprobe " PTXPROBE_VERSION);
  return parse_run_options(parser, words);
}

ProfileCommand parse_profile(const Words& words) {
  ProfileCommand command;
  Parser parser(
      "Usage: ptxprobe profile [SPECS] [options] [--] APP [ARGS...]\n\n"
      "Says why a program is slow, and what fixing each cause would gain. It times everything,\n"
      "samples stalls, reads hardware counters and probes a few launches, all in one run.");
  parser.value("--rules", "FILE", "More rules, which choose probes and make findings",
               [&](const std::string& path) { command.rule_files.push_back(path); });
  command.run = parse_run_options(parser, words);
  return command;
}

CtlCommand parse_ctl(const Words& words) {
  using Verb = session::ControlRequest::Verb;
  CtlCommand command;
  session::ControlRequest& request = command.request;
  Parser parser(kCtlHelp);
  parser.specs(command.specs);
  parser.format(request.format);
  const Words operands = parser.parse(words);
  if (operands.size() < 2)
    throw UsageError("give a process id and a verb: ptxprobe ctl PID status");
  command.pid = static_cast<pid_t>(to_number("PID", operands[0], 1, INT32_MAX));
  const std::map<std::string, Verb> verbs = {
      {"load", Verb::Load},     {"off", Verb::Off},           {"on", Verb::On},
      {"sample", Verb::Sample}, {"snapshot", Verb::Snapshot}, {"status", Verb::Status}};
  if (!verbs.contains(operands[1])) throw UsageError("unknown verb '" + operands[1] + "'");
  request.verb = verbs.at(operands[1]);
  reject_lone_overrides(command.specs);

  if (request.verb == Verb::Load) {
    for (size_t i = 2; i < operands.size(); ++i) {
      command.specs.sources.push_back({SpecArgument::Kind::File, operands[i]});
    }
    if (command.specs.empty())
      throw UsageError("nothing to load: give FILE, -p BUILTIN or -e 'PROBE'");
    return command;
  }
  if (!command.specs.empty()) throw UsageError("only `load` takes specs");
  reject_extra(operands, request.verb == Verb::Sample ? 4 : 2);
  if (request.verb == Verb::Sample) {
    if (operands.size() < 4) throw UsageError("`sample` needs a probe and a rate");
    request.probe = operands[2];
    request.rate = to_number("`sample`", operands[3], 1, UINT32_MAX);
  }
  return command;
}

ReportCommand parse_report(const Words& words) {
  ReportCommand command;
  Parser parser(
      "Usage: ptxprobe report TRACE... [options]\n\n"
      "Writes the results of what --trace recorded, with no GPU. Several traces are merged.\n"
      "TRACE may be -, for stdin.");
  parser.choice("--format", "Of the results (default: text)", command.format,
                report::report_format_names());
  parser.path("-o,--output", "FILE", "Results (default: stdout)", command.output);
  parser.flag("-v,--verbose", "Also show working tables, and every warning", command.verbose);
  command.traces = parser.parse(words);
  if (command.traces.empty()) throw UsageError("no trace: give a file that --trace wrote");
  if (std::ranges::count(command.traces, "-") > 1) throw UsageError("stdin can be read only once");
  return command;
}

DiffCommand parse_diff(const Words& words) {
  DiffCommand command;
  Parser parser(
      "Usage: ptxprobe diff BEFORE.trace AFTER.trace [options]\n\n"
      "Shows what changed in each kernel's GPU time, and in the findings. Times need "
      "--host-trace.");
  parser.value("--fail-above", "PERCENT",
               "Exit with 1 if a kernel's GPU time grew by more, beyond noise",
               [&](std::string_view text) {
                 double percent = -1;
                 const auto end = std::from_chars(text.begin(), text.end(), percent).ptr;
                 const std::string_view rest(end, text.end());
                 if (!std::isfinite(percent) || percent < 0 || (!rest.empty() && rest != "%")) {
                   throw UsageError("--fail-above takes a percentage such as 5 or 2.5, not '" +
                                    std::string(text) + "'");
                 }
                 command.fail_above = percent;
               });
  parser.format(command.format);
  parser.path("-o,--output", "FILE", "The comparison (default: stdout)", command.output);
  const Words traces = parser.parse(words);
  if (traces.size() < 2) throw UsageError("give two files that --trace wrote");
  reject_extra(traces, 2);
  if (std::ranges::count(traces, "-") > 1) throw UsageError("stdin can be read only once");
  command.before = traces[0];
  command.after = traces[1];
  return command;
}

}  // namespace ptxprobe::cli
