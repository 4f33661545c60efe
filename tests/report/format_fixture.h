// Feeds a format as a run would, and reads what it wrote.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "report/formats.h"
#include "results/gatherer.h"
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
    std::shared_ptr<collector::EventSink> events;
    SpecResults results;  ///< Empty, with a place for each probe.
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

  explicit Export(report::ReportFormat format);

  Gatherer& gatherer() { return gatherer_; }
  LoadedSpec& load(const std::string& yaml);
  static void feed(LoadedSpec& spec, const Event& event);
  /// For what an Event cannot say. `record` gets its source here.
  static void feed(LoadedSpec& spec, const Event& event, std::vector<abi::Capture> captures,
                   collector::Record record);

  /// Adds each spec's results, and finishes. Returns the file's path.
  std::string finish(Results results = {});

 private:
  TempDir dir_;
  Output output_;
  std::unique_ptr<Format> format_;
  Gatherer gatherer_{{format_.get()}};
  std::list<LoadedSpec> specs_;
};

}  // namespace ptxprobe::test
