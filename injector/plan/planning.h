// The passes that make_plan() runs. Private to this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "injector/plan/plan.h"

namespace ptxprobe::injector {

/// What the summary says of `count` instructions that a probe cannot judge.
std::string gap_message(const std::string& probe, const abi::Site& first, size_t count,
                        const std::string& cause);

/// Collects gaps: sites at which a probe cannot give a true answer, because it asks for something
/// that exists there but cannot be known. `sites` must outlive it.
class Gaps {
 public:
  explicit Gaps(const KernelSites& sites) : sites_(sites) {}

  /// At an instruction that the probe attaches to: whether it needs a field that is unknown there.
  void check_fields(const CodeSite& site, const probes::Probe& probe);
  /// At any other instruction: whether it is an access with no visible address, such as `tex`.
  void check_hidden_access(const CodeSite& site, const probes::Probe& probe);
  /// Whether the action computes with a value of unknown type.
  void check_types(const CodeSite& site, const probes::Probe& probe, const Action& action);
  /// One for each probe and cause.
  std::vector<std::string> messages() const;

  /// What an expression assumes about an operand's type, from least to most.
  enum class Reading { Bits, Number, Float };

 private:
  /// What a probe's expressions read, whatever the site.
  struct Reads {
    std::vector<const probes::Expr*> expressions;
    bool counts_conflicts = false;
    std::vector<std::pair<probes::Field, Reading>> operands;
  };

  const Reads& reads_of(const probes::Probe& probe);
  void add(const CodeSite& site, const probes::Probe& probe, const std::string& cause) {
    gaps_[{probe.name, cause}].push_back(site.id);
  }

  const KernelSites& sites_;
  std::map<const probes::Probe*, Reads> reads_;
  std::map<std::pair<std::string, std::string>, std::vector<uint32_t>>
      gaps_;  ///< Site ids, by probe and cause.
};

/// Where a region probe needs code, by site id. An instruction that does both closes first.
struct RegionEnds {
  std::vector<bool> opens;
  std::vector<bool> closes;
  /// Whether a thread can arrive with the region already open, or already closed.
  std::vector<bool> may_be_open;
  std::vector<bool> may_be_closed;
};

/// An end that names a line with no code, such as the first of a long statement, moves to the next
/// line that has some, as a debugger's breakpoint does. `warnings` then says so.
RegionEnds find_region_ends(const KernelSites& sites, const probes::Probe& probe,
                            std::vector<std::string>& warnings);

/// A step before it has been given counters.
struct Draft {
  Step step;
  std::optional<abi::Group> group;
  /// Drafts with the same class always count the same, so only the first needs code.
  std::optional<std::string> sharing_class;
  bool counts_starts = false;  ///< All that it does is count each thread or warp once.
};

/// Sets `sharing_class` and `counts_starts`.
void find_sharing(const KernelSites& sites, std::deque<Draft>& drafts);

/// Steps that update the same cells.
struct CounterSet {
  std::vector<size_t> steps;   ///< In the plan. All have the same kinds of updates.
  std::vector<size_t> groups;  ///< In the site table. Their cells are still indexes of updates.
  double frequency = 0;        ///< About how often a thread runs the steps.
  bool may_repeat = false;     ///< A thread may run one of the steps more than once.
};

/// Gives accumulators to the most frequent sets, numbers all cells, and writes the numbers into the
/// steps and the site table.
void lay_out_counters(Plan& plan, const std::vector<CounterSet>& sets);

}  // namespace ptxprobe::injector
