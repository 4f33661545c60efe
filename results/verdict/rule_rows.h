// The rows that the rules of a profile look at. docs/profile.md lists their columns.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "results/results.h"

namespace ptxprobe {

/// What a rule is applied to, one at a time.
enum class RuleSubject { Kernel, Line, Call, Allocation, Device };

struct RuleRow {
  Location location;
  abi::Stack stack;
  std::map<std::string, Value> values;  ///< Floats and texts. One that is absent is null.
};

struct RuleColumns {
  std::vector<std::string> texts;
  std::vector<std::string> numbers;
};

/// A line also has the aggregates of its rule's probe.
RuleColumns columns_of(RuleSubject subject);

RuleRow kernel_row(const KernelProfile& profile);
/// The kernel's lines that `probe` has rows for, or without one those that have samples.
std::vector<RuleRow> line_rows(const KernelProfile& profile, const ProbeResults* probe);
/// For each of the user's lines, and each kind of call from it.
std::vector<RuleRow> call_rows(const Measured& measured);
std::vector<RuleRow> allocation_rows(const Measured& measured);
std::vector<RuleRow> device_rows(const Measured& measured);

/// "GPU 0", or with several processes "pid 7, GPU 0".
std::string device_name(const Measured& measured, const collector::Origin& origin);

}  // namespace ptxprobe
