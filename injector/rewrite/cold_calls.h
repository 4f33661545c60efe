// Keeps the cost of calling the emitter where it is called.
//
// ptxas spills what lives across a call where it is defined, and loads it at each use, however
// seldom the call runs. So those registers are saved just before, and nothing lives across it.
#pragma once

#include <cstddef>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// Snippets in a row, which may call the emitter, behind a branch to `end`.
struct ColdCalls {
  std::vector<size_t> starts;
  size_t end = 0;
};

/// `calls` are in order, and count statements from `first`. The registers go to the end of the
/// local array `request`, since ptxas would see through any other. Those of `untouched` are left to
/// ptxas.
void save_around(ptxparse::Function& kernel, std::span<const ColdCalls> calls, size_t first,
                 const std::string& request, const std::set<std::string>& untouched);

}  // namespace ptxprobe::injector
