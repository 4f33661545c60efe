// Chooses the instructions at which a region opens and closes.
//
// A thread opens it at a match of `from` unless it is open, and closes it at a match of `to` if it
// is. So only matches that some thread can reach in the other state need code: of a source line's
// instructions, mostly just the first.
#pragma once

#include <string>
#include <vector>

#include "injector/plan/sites.h"
#include "probes/spec.h"

namespace ptxprobe::injector {

/// By site. An instruction that does both closes first.
struct RegionEnds {
  std::vector<bool> opens;
  std::vector<bool> closes;
  /// Some threads may come there with the region open already, or closed already.
  std::vector<bool> may_be_open;
  std::vector<bool> may_be_closed;
};

/// An end that names a line with no code, such as the first of a long statement, moves to the next
/// line that has some, as a debugger's breakpoint does. `warnings` then says so.
RegionEnds find_region_ends(const KernelSites& sites, const probes::Probe& probe,
                            std::vector<std::string>& warnings);

}  // namespace ptxprobe::injector
