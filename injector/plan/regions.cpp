// Chooses the instructions at which a region opens and closes.
//
// A thread opens the region at a match of `from` if it is closed, and closes it at a match of `to`
// if it is open. A dataflow analysis finds the matches that a thread can reach in the opposite
// state. Only those need code: mostly just the first instruction of a source line.
#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "injector/plan/planning.h"

namespace ptxprobe::injector {
namespace {

using probes::Field;
using ptxparse::BlockId;

/// The states that a thread's region may be in, as a set of bits.
using States = uint8_t;
constexpr States kClosed = 1;
constexpr States kOpen = 2;

/// How far an end may move down from a line with no code.
constexpr uint64_t kMostLinesWithoutCode = 16;

bool holds(const probes::Expr& condition, const Facts& facts) {
  return is_constant(probes::specialise_condition(condition, facts), true);
}

std::vector<CodeSite> region_sites(const KernelSites& sites) {
  std::vector<CodeSite> instructions;
  for (const CodeSite& site : sites.all()) {
    if (site.is_instruction()) instructions.push_back(site.as(probes::AttachPoint::Region));
  }
  return instructions;
}

/// Marks the instructions that would match if they were on one of the lines with no code just above
/// their own. Returns the line of the first, or 0.
uint64_t match_after_empty_lines(const KernelSites& sites, const probes::Expr& condition,
                                 std::vector<bool>& matches) {
  const bool is_inner = !names_field(condition, Field::Line);
  const Field field = is_inner ? Field::InnerLine : Field::Line;
  if (!names_field(condition, field)) return 0;
  const auto place_of = [&](const CodeSite& site) {
    const Facts facts(sites, site);
    return std::pair(
        std::pair(site.function, facts.field(is_inner ? Field::InnerFile : Field::File).string),
        facts.field(field).bits);
  };
  const std::vector<CodeSite> instructions = region_sites(sites);
  std::map<std::pair<size_t, std::string>, std::set<uint64_t>> lines;  // By function and file.
  for (const CodeSite& site : instructions) {
    const auto [file, line] = place_of(site);
    lines[file].insert(line);
  }
  uint64_t moved_to = 0;
  for (const CodeSite& site : instructions) {
    const auto [file, line] = place_of(site);
    const std::set<uint64_t>& with_code = lines[file];
    if (line == *with_code.begin()) continue;
    for (uint64_t above = line - 1;
         !with_code.contains(above) && line - above <= kMostLinesWithoutCode; --above) {
      Facts moved(sites, site);
      moved.assume(field, probes::Fact::integer(above));
      if (!holds(condition, moved)) continue;
      matches[site.id] = true;
      if (moved_to == 0) moved_to = line;
    }
  }
  return moved_to;
}

/// By site id: whether `condition`, the probe's `key`, holds there.
std::vector<bool> find_matches(const KernelSites& sites, const probes::Probe& probe,
                               std::string_view key, const probes::Expr& condition,
                               std::vector<std::string>& warnings) {
  std::vector<bool> matches(sites.all().size());
  for (const CodeSite& site : region_sites(sites))
    matches[site.id] = holds(condition, Facts(sites, site));
  if (std::ranges::count(matches, true) != 0) return matches;
  if (const uint64_t line = match_after_empty_lines(sites, condition, matches)) {
    warnings.push_back(
        fmt::format("the `{}` of probe '{}' names a line with no code, so line {} is used", key,
                    probe.name, line));
  }
  return matches;
}

class RegionFinder {
 public:
  /// `matches` has the sites of `from` as `opens`, and those of `to` as `closes`.
  RegionFinder(const KernelSites& sites, RegionEnds matches)
      : sites_(sites), matches_(std::move(matches)) {}

  RegionEnds run() {
    for (const FunctionView& view : sites_.slice().functions) blocks_.emplace_back(view.cfg.size());
    for (const CodeSite& site : sites_.all()) {
      if (!site.is_instruction()) continue;
      callees_match_ |= site.function != 0 && (matches_.opens[site.id] || matches_.closes[site.id]);
      blocks_[site.function][site.block].push_back(&site);
    }
    if (!callees_match_) drop_late_opens();
    for (size_t function = 0; function < blocks_.size(); ++function) follow(function);
    return std::move(ends_);
  }

 private:
  std::vector<bool> none() const { return std::vector<bool>(sites_.all().size()); }

  /// Compilers schedule some of a line's instructions long after the rest. If no `to` can follow
  /// such an instruction, it must not reopen the region.
  void drop_late_opens() {
    const ptxparse::Cfg& cfg = sites_.slice().functions[0].cfg;
    std::vector<bool> useful = none();
    std::vector<bool> leads_to_close(cfg.size());
    for (bool grew = true; std::exchange(grew, false);) {
      for (BlockId id = cfg.size(); id-- > 0;) {
        bool ahead = std::ranges::any_of(cfg.block(id).successors,
                                         [&](BlockId next) { return bool{leads_to_close[next]}; });
        for (auto site = blocks_[0][id].rbegin(); site != blocks_[0][id].rend(); ++site) {
          useful[(*site)->id] = ahead && matches_.opens[(*site)->id];
          ahead = ahead || matches_.closes[(*site)->id];
        }
        grew |= ahead && !leads_to_close[id];
        leads_to_close[id] = ahead;
      }
    }
    if (std::ranges::count(useful, true) != 0) matches_.opens = std::move(useful);
  }

  void follow(size_t function) {
    const ptxparse::Cfg& cfg = sites_.slice().functions[function].cfg;
    std::vector<States> entering(cfg.size());
    entering[0] = function == 0 ? kClosed : kClosed | kOpen;
    for (bool grew = true; std::exchange(grew, false);) {
      for (const BlockId id : cfg.reverse_post_order()) {
        const States leaving = pass(blocks_[function][id], entering[id]);
        for (const BlockId next : cfg.block(id).successors) {
          grew |= (leaving & ~entering[next]) != 0;
          entering[next] |= leaving;
        }
      }
    }
  }

  States pass(std::span<const CodeSite* const> block, States states) {
    for (const CodeSite* site : block) {
      if ((states & kClosed) != 0) ends_.may_be_closed[site->id] = true;
      if (matches_.closes[site->id] && (states & kOpen) != 0) {
        ends_.closes[site->id] = true;
        states = kClosed;
      }
      if ((states & kOpen) != 0) ends_.may_be_open[site->id] = true;
      if (matches_.opens[site->id] && (states & kClosed) != 0) {
        ends_.opens[site->id] = true;
        states = kOpen;
      }
      if (callees_match_ && site->point == probes::AttachPoint::Call) states = kClosed | kOpen;
    }
    return states;
  }

  const KernelSites& sites_;
  std::vector<std::vector<std::vector<const CodeSite*>>> blocks_;  ///< By function and block.
  RegionEnds matches_;
  RegionEnds ends_{none(), none(), none(), none()};
  bool callees_match_ = false;
};

}  // namespace

RegionEnds find_region_ends(const KernelSites& sites, const probes::Probe& probe,
                            std::vector<std::string>& warnings) {
  std::vector<bool> opens = find_matches(sites, probe, "from", probe.from, warnings);
  if (std::ranges::count(opens, true) == 0) return {};
  return RegionFinder(sites, {opens, find_matches(sites, probe, "to", probe.to, warnings)}).run();
}

}  // namespace ptxprobe::injector
