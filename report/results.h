// What a run found, apart from its events.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "probes/report.h"
#include "report/disturbance.h"
#include "runtime/abi/outcome.h"
#include "runtime/collector/collector.h"

namespace ptxprobe::cli {

/// What is remembered of a probe after its spec is gone.
struct ProbeSummary {
  std::string name;
  uint64_t sites = 0;  ///< In the kernels that were probed.
  uint64_t delivered = 0;
  uint64_t lost = 0;
  std::optional<uint64_t> limit;
  uint64_t overflow = 0;                   ///< Firings whose key found no room in the table.
  uint64_t unclosed = 0;                   ///< Threads that ended inside the region.
  uint32_t rate = 1;                       ///< Of sampling, for the next launch.
  std::vector<uint32_t> rates_used = {1};  ///< Each once, the latest last. Never empty.
  bool has_report = false;
  size_t findings_written = 0;
  size_t findings_omitted = 0;
  uint64_t unwritten = 0;  ///< Of the lost events, those that the trace could not take.
  /// Set where runs are merged, as each had the limit to itself.
  std::optional<bool> some_run_reached_limit;

  bool limit_reached() const {
    return some_run_reached_limit.value_or(limit && delivered + lost >= *limit);
  }
  bool was_sampled() const { return rates_used != std::vector<uint32_t>{1}; }
};

/// How much of the program a spec looked at while it was in force.
struct Reach {
  uint64_t examined = 0;  ///< Launches that were probed, or whose kernels have no site.
  uint64_t launches = 0;  ///< 0 if that is not known.
  bool has_gaps = false;
};

struct SpecSummary {
  uint32_t number = 1;  ///< From 1, in the order of loading.
  std::vector<std::string> sources;
  bool is_embedded = false;  ///< It came with code that `ptxprobe rewrite` made.
  bool is_replaced = false;
  std::vector<ProbeSummary> probes;
  Reach reach;
};

struct ProbeResult {
  std::vector<collector::Row> rows;
  probes::Findings findings;
  std::vector<collector::Share> shares;  ///< What `rows` add up. See spread.h.

  size_t finding_count() const { return findings.top.size() + findings.omitted; }
};

struct SpecResults {
  SpecSummary summary;
  std::vector<ProbeResult> probes;  ///< As in the spec.
  bool is_partial = false;          ///< A snapshot.
  bool is_only = true;              ///< The run has had no other spec.
};

/// Launches of one kernel that ran unprobed for one reason.
struct SkippedKernel {
  abi::Outcome outcome = abi::Outcome::NotSelected;
  std::string kernel;
  std::string detail;
  uint64_t launches = 0;
  bool was_wanted = false;  ///< A probe names it, and no filter or limit was the cause.
};

inline constexpr const char* kStoppedNotice =
    "the program was stopped after a launch that gave an event (--stop-on-event)";

/// Covers all the specs of a run.
struct Results {
  std::vector<SpecSummary> specs;  ///< But for those that were replaced before any launch.
  uint64_t launches_probed = 0;
  uint64_t launches_skipped = 0;
  uint64_t delivered = 0;
  uint64_t lost = 0;
  std::vector<SkippedKernel> skipped;  ///< By outcome, then kernel.
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;     ///< Each a reason why results may be missing.
  bool stopped = false;              ///< --stop-on-event ended the program.
  std::vector<Disturbance> kernels;  ///< How much the probes disturbed each.
  std::string trace;                 ///< The file that got the events, if the results did not.

  /// With a gap, a count of lost events is only a lower bound, and one of 0 says nothing.
  std::optional<uint64_t> known_loss(uint64_t counted) const {
    return counted == 0 && !gaps.empty() ? std::nullopt : std::optional(counted);
  }
};

/// Where a run stands.
struct Status {
  Results so_far;
  bool is_on = true;
  double seconds = 0;  ///< Since it began.
  std::vector<uint32_t> processes;
};

}  // namespace ptxprobe::cli
