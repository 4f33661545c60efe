#include "recording/recorder.h"

#include <fmt/core.h>
#include <fmt/format.h>
#include <sys/utsname.h>

#include <chrono>
#include <random>
#include <stdexcept>

#include "recording/stored_results.h"
#include "support/terminal.h"
#include "support/text.h"

namespace ptxprobe::recording {
namespace {

uint64_t random_run() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

}  // namespace

TraceRecorder::TraceRecorder(const std::string& path, const Output& results_output)
    : file_(path, "the trace"),

      writer_(random_run(), [this](std::string_view bytes) { return append(bytes); }) {
  if (file_.is_terminal() || file_.is_stderr()) {
    throw std::runtime_error("a trace is not written to a terminal or stderr: give --trace a file");
  }
  if (results_output.shares_a_file_with(file_)) {
    throw std::runtime_error("the trace and the results cannot both go to " + file_.name());
  }
  if (const std::string old = file_.old_start(); !old.empty() && !trace::starts_a_trace(old)) {
    throw std::runtime_error("the trace would overwrite " + file_.name() +
                             ", which is not a trace; give --trace another name, or remove it");
  }
}

void TraceRecorder::begin(const std::vector<std::string>& command) {
  file_.begin();
  utsname host{};
  uname(&host);
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  writer_.begin(
      {"ptxprobe " PTXPROBE_VERSION, host.nodename, static_cast<uint64_t>(now.count()), command});
}

bool TraceRecorder::append(std::string_view bytes) {
  if (file_.write(bytes)) return true;
  if (!has_failed_.exchange(true)) {
    print_notice("warning: " + file_.error() + "; the program goes on, and its events are lost");
  }
  return false;
}

Format::OpenSink TraceRecorder::add_spec(const probes::Spec& /*spec*/, uint32_t number,
                                         const Allocations& /*allocations*/) {
  return [this, number](const collector::Origin& origin) { return writer_.open(number, origin); };
}

void TraceRecorder::add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                                   const std::optional<Allocation>& /*allocation*/) {
  writer_.add({origin.pid, origin.device, event});
}

void TraceRecorder::add_clock(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  writer_.add({origin.pid, origin.device, std::nullopt, clock});
}

void TraceRecorder::add_measurement(const collector::Origin& origin,
                                    const abi::Measurement& measurement) {
  writer_.add({origin.pid, origin.device, std::nullopt, std::nullopt, measurement});
}

void TraceRecorder::set_rules(const RuleSet& rules) {
  trace::Rules stored{.own_probes = rules.own_probes};
  for (const probes::SpecSource& source : rules.sources)
    stored.sources.push_back({source.name, source.text});
  writer_.define(stored);
}

void TraceRecorder::add_losses(Results& results) {
  writer_.flush_host_events();
  results.trace = file_.name();
  const uint64_t events = results.total(&ProbeResults::unwritten);
  const std::string cause =
      has_failed_ ? file_.error() : "the trace has no room for so large a site table or name";
  if (events != 0) {
    results.warnings.push_back(
        fmt::format("{} lost: {}", counted(events, "event was", "events were"), cause));
  }
  if (const uint64_t host_events = writer_.unwritten_host_events()) {
    results.warnings.push_back(fmt::format(
        "{} lost: {}", counted(host_events, "host event was", "host events were"), cause));
  }
}

uint64_t TraceRecorder::record(const SpecResults& results) {
  writer_.flush_host_events();
  for (const ProbeResults& probe : results.probes) {
    for (const collector::Row& row : probe.rows) {
      for (const collector::Row::Part& part : row.parts) writer_.define(part.stack);
    }
  }
  trace::Totals totals = stored_totals(results);
  totals.serial = ++serial_;
  const std::vector<std::string> rows = stored_rows(results, totals.serial);
  totals.row_chunks = rows.size();
  // Before the rows, for a trace that is cut among them; and after, in case that one is damaged.
  const std::string counts = trace::encode(totals);
  uint64_t bytes = 2 * counts.size();
  writer_.chunks().write(trace::Totals::kType, counts);
  for (const std::string& payload : rows) {
    writer_.chunks().write(trace::Rows::kType, payload);
    bytes += payload.size();
  }
  writer_.chunks().write(trace::Totals::kType, counts);
  return bytes;
}

uint64_t TraceRecorder::record(const Results& results, trace::Occasion occasion) {
  uint64_t bytes = 0;
  for (const SpecResults& spec : unwritten_specs(results)) bytes += record(spec);
  writer_.flush_host_events();
  writer_.repeat_definitions();
  const std::string payload = trace::encode(stored_summary(results, occasion));
  writer_.chunks().write(trace::Summary::kType, payload);
  return bytes + payload.size();
}

}  // namespace ptxprobe::recording
