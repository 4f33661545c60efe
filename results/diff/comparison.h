// What changed from one run to another. docs/timing.md has the rules.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "results/diff/run_digest.h"
#include "results/table.h"

namespace ptxprobe {

struct KernelChange {
  enum class Verdict { Same, Faster, Slower, Added, Removed, Unknown };

  std::string kernel;
  std::string earlier_name;  ///< If it had another.
  TimeEstimate before;
  TimeEstimate after;
  Verdict verdict = Verdict::Unknown;
  std::string_view doubt;  ///< Why it is unknown.

  /// In nanoseconds. A smaller change may be chance.
  double noise() const;
  /// 0.1 for a tenth more. Nothing without both times.
  std::optional<double> growth() const;
};

/// Of a hardware counter, by more than chance.
struct CounterChange {
  std::string kernel;
  std::string counter;
  double before = 0;
  double after = 0;
};

struct FindingChange {
  /// Unknown: only one run has it, and the other may have missed it.
  enum class Verdict { New, Gone, Remains, Unknown };

  RunDigest::Found finding;  ///< The later run's, if that has it.
  Verdict verdict = Verdict::Unknown;
};

struct Comparison {
  Comparison(const RunDigest& before, const RunDigest& after);

  /// Why `--fail-above` fails, a line for each reason. `share` is 0.1 for 10%.
  std::vector<std::string> failures(double share) const;
  std::vector<Table> tables() const;

  std::vector<KernelChange> kernels;  ///< The largest changes first. None unless both have times.
  std::vector<CounterChange> counters;
  std::vector<FindingChange> findings;
  std::vector<std::string> gaps;
};

}  // namespace ptxprobe
