// `--trace`: a format that records everything, so that a replay gives the same results.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recording/trace_writer.h"
#include "results/format.h"
#include "support/output.h"

namespace ptxprobe::recording {

/// Thread-safe.
class TraceRecorder : public Format {
 public:
  /// Opens `path` as Output does. Throws std::runtime_error if that fails, or if it is a terminal,
  /// stderr, `results_output`, or a file that holds something else than a trace.
  TraceRecorder(const std::string& path, const Output& results_output);

  /// Empties the file. Only specs may come before it.
  void begin(const std::vector<std::string>& command);

  const Output& file() const { return file_; }

  /// A spec is defined here before it is added.
  TraceWriter& writer() { return writer_; }

  OpenSink add_spec(const probes::Spec& spec, uint32_t number,
                    const Allocations& allocations) override;
  void add_host_event(const collector::Origin& origin, const abi::HostEvent& event,
                      const std::optional<Allocation>& allocation) override;
  void add_clock(const collector::Origin& origin, const abi::ClockAlignment& clock) override;
  void add_measurement(const collector::Origin& origin,
                       const abi::Measurement& measurement) override;
  void set_rules(const RuleSet& rules) override;
  void write_replaced(const SpecResults& spec) override { record(spec); }
  void write_snapshot(const Results& so_far) override { record(so_far, trace::Occasion::Snapshot); }
  void finish(const Results& results) override { record(results, trace::Occasion::End); }

  /// Records where the run stands, for a trace that never gets its end. Returns the bytes it took.
  uint64_t checkpoint(const Results& so_far) { return record(so_far, trace::Occasion::Checkpoint); }

  /// Says in `results` where the events went, and how many did not get there.
  void add_losses(Results& results);

  /// As Output::close().
  std::string close() { return file_.close(); }

 private:
  bool append(std::string_view bytes);
  // Both return the bytes that they took.
  uint64_t record(const SpecResults& results);
  uint64_t record(const Results& results, trace::Occasion occasion);

  Output file_;

  TraceWriter writer_;

  std::atomic<uint64_t> serial_ = 0;
  std::atomic<bool> has_failed_ = false;
};

}  // namespace ptxprobe::recording
