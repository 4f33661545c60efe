// The passes that make_plan() runs. Private to this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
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
  /// If all that it does is count a warp's passes: like `sharing_class`, but among all probes.
  std::optional<std::string> pass_class;
  bool is_derived = false;  ///< Others count for it.
  Passes passes = Passes::All;
  /// Unless that is All: what a pass adds, for each of the counters.
  std::vector<abi::Group> cases;
};

/// Sets `values_in_word`, `is_noted` and `address_base`, which say how a step's inputs wait for it.
void plan_inputs(const KernelSites& sites, std::deque<Draft>& drafts);

/// Sets `passes` and `cases` in the drafts whose values are constants in those cases.
void find_cases(const KernelSites& sites, const probes::Spec& spec, std::deque<Draft>& drafts);

/// Adds what `later` counts to `earlier`, a draft of the same probe, if they would share a counter
/// and a row. Returns whether it did. So most instructions of a large kernel need no draft.
bool absorb_count(const KernelSites& sites, Draft& earlier, const Draft& later);

/// Sets `sharing_class`, `counts_starts` and `pass_class`.
void find_sharing(const KernelSites& sites, std::deque<Draft>& drafts);

/// Follows that. Removes the counts of a warp's passes that follow from those of later blocks.
void derive_passes(const KernelSites& sites, std::deque<Draft>& drafts);

/// Adds the group to the table and to `owned`, or merges it with the last of those.
void add_group(abi::SiteTable& table, std::vector<size_t>& owned, abi::Group group);

/// Groups the plan's pass counters, once they are numbered, into runs.
void find_runs(const KernelSites& sites, Plan& plan);

/// Gives drafts their counters in stripes.
class StripePlanner {
 public:
  /// `sites` and `plan` must outlive it.
  StripePlanner(const KernelSites& sites, const std::deque<Draft>& drafts, Plan& plan);

  /// Takes the group of a draft that counts in stripes, and says whether its step needs code. If
  /// so, that must be the plan's next step. Call it for each draft, in order.
  bool add(Draft& draft);
  /// Decides where the stripes are kept, and gives them the plan's first cells.
  void finish();

 private:
  struct Counter {
    size_t step = 0;
    uint32_t loop_depth = 0;  ///< 0 if a thread passes it at most once.
    /// By probe, and by distance from the counter, which is 1 for the second of Passes::ByWay.
    std::map<std::pair<uint32_t, uint32_t>, std::vector<size_t>> groups;
  };
  /// What becomes one Stripes.
  struct Family {
    std::vector<Counter> counters;
    std::unordered_map<std::string, size_t> by_class;
    std::set<uint32_t> probes;
  };

  /// One that may lack lanes there.
  bool is_counted_in_loop(const Draft& draft) const;
  /// Drafts with equal names share a counter. Empty for one that does not count in stripes.
  std::string name_of(const Draft& draft) const;
  PassCounter& pass_of(const Counter& counter) { return plan_.steps[counter.step].pass.value(); }
  void number(Stripes& stripes, std::vector<Counter>& counters);
  void give_cells(Stripes& stripes, const Family& family);

  const KernelSites& sites_;
  Plan& plan_;
  std::map<uint32_t, uint32_t> family_of_;    ///< By probe.
  std::set<uint32_t> keep_loops_in_threads_;  ///< Probes.
  std::vector<Family> families_;
  uint32_t registers_ = 0;
  uint32_t bit_registers_ = 0;
};

/// Steps that update the same cells.
struct CounterSet {
  std::vector<size_t> steps;   ///< In the plan. All have the same kinds of updates.
  std::vector<size_t> groups;  ///< In the site table. Their cells are still indexes of updates.
  double frequency = 0;        ///< About how often a thread runs the steps.
  bool may_repeat = false;     ///< A thread may run one of the steps more than once.
};

/// Gives accumulators to the most frequent sets, numbers all cells, and writes the numbers into the
/// steps and the site table.
void lay_out_counters(Plan& plan, const probes::Spec& spec, const std::vector<CounterSet>& sets);

/// Follows that. Makes the busiest row that all warps of a launch share the abi::ShardedRow.
void choose_sharded_row(Plan& plan, const std::vector<CounterSet>& sets);

}  // namespace ptxprobe::injector
