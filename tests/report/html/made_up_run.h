// Feeds the HTML format with records, rows and host events that a test makes up.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "report/formats.h"
#include "results/gatherer.h"
#include "tests/support/temp_dir.h"

namespace ptxprobe::test {

inline constexpr uint64_t kEpoch = 1'700'000'000'000'000'001;  ///< No double holds it.
inline constexpr const char* kWarpProbe =
    "{name: warps, at: warp.exit, capture: {start: time, end: time, sm: sm}}";
inline constexpr const char* kTimedAccessProbe =
    "{name: accesses, at: memory, capture: [addr, time]}";

class MadeUpRun {
 public:
  /// One spec of these inline probes.
  explicit MadeUpRun(const std::vector<std::string>& probes, bool keeps_last_events = false);

  /// An emitter that captures one unsigned word for each of its probe's captures.
  const collector::EmitterInfo* add_site(const abi::Site& site, const std::string& kernel = "k");
  /// The first `lanes` lanes fire.
  static collector::Record record(const collector::EmitterInfo* site, uint32_t lanes,
                                  const std::vector<collector::LaneWords>& columns,
                                  uint64_t launch = 0);
  void emit(const collector::EmitterInfo* site, uint32_t lanes,
            const std::vector<collector::LaneWords>& columns, uint64_t launch = 0);
  void host_event(const abi::HostEvent& event) { gatherer.add_host_event(origin, event); }

  /// Works out the findings and writes the page. Returns its path.
  std::string finish();
  /// What the finished page holds for its script.
  nlohmann::json data() const;

  TempDir dir;
  const collector::Origin origin{.pid = 7};
  const probes::Spec spec;
  Output output{dir.file("page.html")};
  std::unique_ptr<Format> format = report::make_html_format(output);
  Gatherer gatherer;
  std::shared_ptr<collector::EventSink> events = gatherer.add_spec(spec, 1);
  SpecResults spec_results;
  Results results;

 private:
  collector::TwinTables tables_;
  std::unique_ptr<collector::RecordSink> sink_;
};

}  // namespace ptxprobe::test
