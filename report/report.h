// The formats in which results are written.
#pragma once

#include <memory>
#include <string>

#include "probes/spec.h"
#include "report/output.h"
#include "report/results.h"
#include "runtime/collector/host_sink.h"

namespace ptxprobe::cli {

/// The results of some specs, in a report's format.
struct Sections {
  std::string tables;
  std::string findings;

  Sections& operator+=(const Sections& more) {
    tables += more.tables;
    findings += more.findings;
    return *this;
  }
};

/// Takes one spec's events while the program runs.
class SpecReport : public collector::EventSink {
 public:
  /// Unless `results` is partial, every sink has been flushed for the last time.
  virtual Sections render(const SpecResults& results) = 0;
};

/// Thread-safe.
class Report {
 public:
  virtual ~Report() = default;

  /// `spec` must outlive what is returned.
  virtual std::unique_ptr<SpecReport> add_spec(const probes::Spec& spec, uint32_t number) = 0;

  /// Null if the format has no use for host events. It lives as long as the report.
  virtual collector::HostSink* host_sink() { return nullptr; }

  /// For a spec that has been replaced.
  virtual void write(const Sections& sections) = 0;
  virtual void write_snapshot(const Sections& sections, const Status& status) = 0;
  /// Called once, last, for the specs that are left.
  virtual void finish(const Sections& sections, const Results& results) = 0;
};

/// One object on each line; events are written as they come. `output` must outlive it.
std::unique_ptr<Report> make_json_report(Output& output);

/// Tables for people. `output` must outlive it.
std::unique_ptr<Report> make_text_report(Output& output);

/// What `ptxprobe ctl PID status` prints.
std::string json_status(const Status& status);
std::string text_status(const Status& status);

}  // namespace ptxprobe::cli
