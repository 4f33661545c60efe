#include "recording/recorder.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <random>
#include <stdexcept>

#include "recording/stored_results.h"
#include "report/text_values.h"

namespace ptxprobe::cli {
namespace {

uint64_t random_run() {
  std::random_device source;
  return uint64_t{source()} << 32 | source();
}

}  // namespace

class TraceRecorder::SpecRecorder : public SpecReport {
 public:
  SpecRecorder(TraceRecorder& recorder, const probes::Spec& spec, uint32_t number)
      : recorder_(recorder), number_(number), results_(recorder.results_.add_spec(spec, number)) {}

  std::unique_ptr<collector::RecordSink> open(collector::Origin origin) override {
    return recorder_.writer_.open(number_, origin);
  }

  Sections render(const SpecResults& results) override {
    recorder_.record(results);
    return results_->render(results);
  }

 private:
  TraceRecorder& recorder_;
  uint32_t number_;
  std::unique_ptr<SpecReport> results_;
};

TraceRecorder::TraceRecorder(const std::string& path, Report& results, const Output& results_output)
    : file_(path, "the trace"),
      results_(results),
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

std::unique_ptr<SpecReport> TraceRecorder::add_spec(const probes::Spec& spec, uint32_t number) {
  return std::make_unique<SpecRecorder>(*this, spec, number);
}

void TraceRecorder::take(const collector::Origin& origin, const abi::HostEvent& event) {
  writer_.take(origin, event);
  if (collector::HostSink* sink = results_.host_sink()) sink->take(origin, event);
}

void TraceRecorder::align(const collector::Origin& origin, const abi::ClockAlignment& clock) {
  writer_.align(origin, clock);
  if (collector::HostSink* sink = results_.host_sink()) sink->align(origin, clock);
}

void TraceRecorder::write_snapshot(const Sections& sections, const Status& status) {
  record(status.so_far, trace::Occasion::Snapshot, status.seconds);
  results_.write_snapshot(sections, status);
}

void TraceRecorder::finish(const Sections& sections, const Results& results) {
  record(results, trace::Occasion::End, seconds());
  results_.finish(sections, results);
}

uint64_t TraceRecorder::checkpoint(const std::vector<SpecResults>& specs, const Results& so_far) {
  uint64_t bytes = 0;
  for (const SpecResults& spec : specs) bytes += record(spec);
  return bytes + record(so_far, trace::Occasion::Checkpoint, seconds());
}

void TraceRecorder::add_remarks(Results& results) {
  writer_.flush_host_events();
  results.trace = file_.name();
  uint64_t events = 0;
  for (const SpecSummary& spec : results.specs) {
    for (const ProbeSummary& probe : spec.probes) events += probe.unwritten;
  }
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

uint64_t TraceRecorder::record(const Results& results, trace::Occasion occasion, double seconds) {
  writer_.flush_host_events();
  writer_.repeat_definitions();
  const std::string payload = trace::encode(stored_summary(results, occasion, seconds));
  writer_.chunks().write(trace::Summary::kType, payload);
  return payload.size();
}

double TraceRecorder::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
}

}  // namespace ptxprobe::cli
