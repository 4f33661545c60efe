// `--trace`: a report that records all it is given, and passes on all but the probes' events.
#pragma once

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "recording/trace_writer.h"
#include "report/report.h"

namespace ptxprobe::cli {

/// Thread-safe.
class TraceRecorder : public Report, private collector::HostSink {
 public:
  /// Opens `path` as Output does. Throws std::runtime_error if that fails, or if it is a terminal,
  /// stderr, `results_output`, or a file that holds something else than a trace. `results` must
  /// outlive it.
  TraceRecorder(const std::string& path, Report& results, const Output& results_output);

  /// Empties the file. Only specs may come before it.
  void begin(const std::vector<std::string>& command);

  const Output& file() const { return file_; }

  /// A spec is defined here before it is added.
  TraceWriter& writer() { return writer_; }

  std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t number) override;
  collector::HostSink* host_sink() override { return this; }
  void write(const Sections& sections) override { results_.write(sections); }
  void write_snapshot(const Sections& sections, const Status& status) override;
  void finish(const Sections& sections, const Results& results) override;

  /// Records where the run stands, for a trace that never gets its end. Returns the bytes it took.
  uint64_t checkpoint(const std::vector<SpecResults>& specs, const Results& so_far);

  /// Says in `results` where the events went, and how many did not get there.
  void add_remarks(Results& results);

  /// As Output::close().
  std::string close() { return file_.close(); }

 private:
  class SpecRecorder;

  void take(const collector::Origin& origin, const abi::HostEvent& event) override;
  void align(const collector::Origin& origin, const abi::ClockAlignment& clock) override;

  bool append(std::string_view bytes);
  // Both return the bytes that they took.
  uint64_t record(const SpecResults& results);
  uint64_t record(const Results& results, trace::Occasion occasion, double seconds);
  double seconds() const;

  Output file_;
  Report& results_;
  TraceWriter writer_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::atomic<uint64_t> serial_ = 0;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace ptxprobe::cli
