// Decides where each counter is kept, and numbers the cells.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "injector/plan/plan.h"

namespace ptxprobe::injector {

class CounterLayout {
 public:
  explicit CounterLayout(Plan& plan) : plan_(plan) {}

  /// The counters of that name, if a step has them already.
  std::optional<size_t> find(const std::string& name) const;
  /// Lets the plan's last step update the counters of that name. `heat` is about how often a
  /// thread runs it. Returns them, and whether they are new.
  std::pair<size_t, bool> attach_last_step(const std::string& name, double heat);
  /// Adds a group to the table, with `counters` in place of its indexes of updates.
  void add_group(abi::Group group, size_t counters);
  /// Says that `counters` count the threads that left a region open.
  void add_unclosed(uint32_t probe, size_t counters) { unclosed_.emplace(probe, counters); }

  /// Fills in the numbers of the steps and of the table.
  void finish();

 private:
  struct Counters {
    std::vector<size_t> steps;  ///< All with the same kinds of updates.
    double heat = 0;
    Storage storage = Storage::Memory;
    std::vector<Target> targets;  ///< By update.
    uint32_t group = 0;           ///< The last one to be added with them.
  };

  const Action& action_of(const Counters& counters) const;
  uint32_t probe_of(const Counters& counters) const;

  void choose_storage(Counters& counters);
  bool keep_in_threads(Counters& counters);
  bool keep_in_lanes(Counters& counters);

  void number_cells();
  void number_probe_cells(uint32_t& next);
  void number_lane_cells(CellKind kind, uint32_t& next);
  void number_shard_cells(CellKind kind, uint32_t& next);
  void lay_out_tables();
  void tell_steps(Counters& counters);

  Plan& plan_;
  std::vector<Counters> counters_;
  std::map<std::string, size_t> names_;
  std::vector<size_t> counters_of_group_;
  std::map<uint32_t, size_t> unclosed_;
};

}  // namespace ptxprobe::injector
