// What a run found. A live run and a replayed trace give the same values, and formats only print
// them.
#pragma once

#include <cstdint>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "probes/report.h"
#include "probes/spec.h"
#include "results/disturbance.h"
#include "results/host/host_totals.h"
#include "results/kept_events.h"
#include "results/table.h"
#include "results/verdict/kernel_profile.h"
#include "results/verdict/verdict.h"
#include "runtime/abi/outcome.h"
#include "runtime/collector/collector.h"

namespace ptxprobe {

/// A row that met its probe's `report`.
struct Finding {
  size_t row = 0;  ///< Index in ProbeResults::rows.
  std::string message;
  std::vector<std::pair<std::string, Value>> lets;
  abi::Stack stack;  ///< Of the part of its row that the report would put first.
};

struct ProbeResults {
  std::string name;
  std::optional<uint64_t> limit;
  bool has_report = false;
  bool is_evidence = false;  ///< The rules of a profile brought it, and have its findings.

  uint64_t sites = 0;  ///< In the kernels that were probed.
  uint64_t delivered = 0;
  uint64_t lost = 0;
  uint64_t unwritten = 0;  ///< Of the lost events, those that the trace could not take.
  uint64_t overflow = 0;   ///< Firings whose key found no room in the table.
  uint64_t unclosed = 0;   ///< Threads that ended inside the region.
  bool limit_reached = false;
  uint32_t rate = 1;                       ///< Of sampling, for the next launch.
  std::vector<uint32_t> rates_used = {1};  ///< Each once, the latest last. Never empty.
  uint64_t findings_written = 0;
  uint64_t findings_omitted = 0;  ///< Beyond the report's `top`.

  // The rest is dropped once a replaced spec has been written.
  const probes::Probe* probe = nullptr;
  std::vector<collector::Row> rows;      ///< In the order of their keys.
  std::vector<collector::Share> shares;  ///< What each device of each process added to `rows`.
  std::vector<Finding> findings;
  std::vector<KeptEvent> first_events;

  /// With no results yet. `probe` must outlive what is returned.
  static ProbeResults of(const probes::Probe& probe);

  /// Runs the probe's `report` on the rows.
  void make_findings();

  /// False if it only sets variables.
  bool has_output() const { return probe->emits_events() || !probe->aggregates.empty(); }
  bool was_sampled() const { return rates_used != std::vector<uint32_t>{1}; }
  /// Nothing if there were several.
  std::optional<uint32_t> only_rate() const;
  uint64_t finding_count() const { return findings_written + findings_omitted; }
};

/// How much of the program a spec looked at while it was in force.
struct Coverage {
  uint64_t examined = 0;  ///< Launches that were probed, or in which no probe could fire.
  uint64_t launches = 0;  ///< 0 if that is not known.
  bool has_gaps = false;

  static bool examines(abi::Outcome outcome);
  void add(abi::Outcome outcome, uint64_t count);
  /// "found nothing in 3 of 5 launches; 2 ran unprobed".
  std::string found_nothing() const;
};

struct SpecResults {
  uint32_t number = 1;  ///< From 1, in the order of loading.
  std::vector<std::string> sources;
  bool is_embedded = false;  ///< It came with code that `ptxprobe rewrite` made.
  bool is_replaced = false;
  bool is_partial = false;  ///< From a snapshot, or from a trace that lacks the totals.
  bool is_only = true;      ///< The run has had no other spec.
  bool is_written = false;  ///< The formats got it when it was replaced. Only its counts are left.
  Coverage coverage;
  std::vector<ProbeResults> probes;  ///< As in the spec.
  UnfinishedWarps unfinished;        ///< Only with --flight-recorder.

  /// Frees the rest, and sets `is_written`.
  void keep_only_counts();
};

/// Launches of one kernel that ran unprobed for one reason.
struct SkippedKernel {
  abi::Outcome outcome = abi::Outcome::NotSelected;
  std::string kernel;
  std::string detail;
  uint64_t launches = 0;
  bool was_wanted = false;    ///< A probe names it, and no filter or limit was the cause.
  std::string fitted_remedy;  ///< If what compiled the kernel calls for another than the usual.

  std::string_view remedy() const {
    return fitted_remedy.empty() ? describe(outcome).remedy : fitted_remedy;
  }
};

inline constexpr const char* kStoppedNotice =
    "the program was stopped after a launch that gave an event (--stop-on-event)";

/// Of a whole run, or of a run so far.
struct Results {
  std::vector<SpecResults> specs;  ///< By number. Without those replaced before any launch.
  uint64_t launches_probed = 0;
  uint64_t launches_skipped = 0;
  std::vector<SkippedKernel> skipped;  ///< By outcome, then kernel.
  std::vector<std::string> warnings;
  std::vector<std::string> gaps;     ///< Each a reason why results may be missing.
  bool stopped = false;              ///< --stop-on-event ended the program.
  std::vector<Disturbance> kernels;  ///< How much the probes disturbed each.
  std::string trace;                 ///< The file that got the events, if the results did not.

  // Of a run that goes on.
  bool is_on = true;
  double seconds = 0;  ///< Since it began.
  std::vector<uint32_t> processes;

  Measured measured;

  // Filled in at the end.
  std::vector<KernelProfile> profiles;
  std::optional<Verdict> verdict;
  HostTotals host;
  std::vector<Table> tables;  ///< From the files in results/tables.

  /// These keep their lists in order, and add up equal entries.
  void add(SpecResults spec);
  void add(SkippedKernel kernel);
  void add(Disturbance kernel);

  /// `skipped` by reason and remedy, each group with its most launched kernel first.
  std::vector<std::vector<SkippedKernel>> skipped_groups() const;

  /// The sum of a count over all probes.
  uint64_t total(uint64_t ProbeResults::* count) const;
  uint64_t delivered() const { return total(&ProbeResults::delivered); }
  uint64_t lost() const { return total(&ProbeResults::lost); }

  /// With a gap, a count of lost events is only a lower bound, and one of 0 says nothing.
  std::optional<uint64_t> known_loss(uint64_t counted) const {
    return counted == 0 && !gaps.empty() ? std::nullopt : std::optional(counted);
  }
};

/// The specs that have not been written yet.
inline auto unwritten_specs(const Results& results) {
  return results.specs | std::views::filter([](const auto& spec) { return !spec.is_written; });
}

/// What the collector needs to know of each probe.
std::vector<collector::ProbeShape> probe_shapes(const probes::Spec& spec);

bool is_histogram(const probes::Aggregate& aggregate);

}  // namespace ptxprobe
