// Feeds a report as a run would, and reads what it wrote.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include "report/formats.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

using Lines = std::vector<std::string>;

/// The rows of a query, each with | between its values, text in single quotes. Throws if it
/// fails.
Lines query(const std::string& database, const std::string& sql);

/// Whether `command` ends with status 0.
bool works(const std::vector<std::string>& command);

class Export {
 public:
  struct LoadedSpec {
    probes::Spec spec;
    std::unique_ptr<cli::SpecReport> report;
    cli::SpecResults results;  ///< Empty, with a place for each probe.
  };

  /// One event, of lane 0 of warp 1 of the block (2, 3, 4).
  struct Event {
    uint32_t probe = 0;
    /// Numbers and bools travel as words, text and null as constants.
    std::vector<abi::Value> captures;
    std::string kernel = "k";
    uint64_t launch = 0;
    collector::Origin origin = {.pid = 7};
  };

  explicit Export(cli::ReportFormat format);

  cli::Report& report() { return *report_; }
  LoadedSpec& load(const std::string& yaml);
  static void feed(LoadedSpec& spec, const Event& event);
  /// For what an Event cannot say. `record` gets its source here.
  static void feed(LoadedSpec& spec, const Event& event, std::vector<abi::Capture> captures,
                   collector::Record record);

  /// Renders each spec's results and finishes. Returns the file's path.
  std::string finish(cli::Results results = {});

 private:
  TempDir dir_;
  cli::Output output_;
  std::unique_ptr<cli::Report> report_;
  std::list<LoadedSpec> specs_;
};

}  // namespace ptxprobe::test
