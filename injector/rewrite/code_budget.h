// Decides which steps get no copy of their snippet, in kernels that have too many for one each.
// Those that probably run most often always keep theirs.
#pragma once

#include <set>

#include "injector/lower/probe_compiler.h"

namespace ptxprobe::injector {

/// Their snippets become functions, or one writes their bundles.
std::set<const Step*> choose_called_steps(const KernelSites& sites, const Plan& plan,
                                          ProbeCompiler& compiler);

/// Where several of these run together, one copy or call in a loop serves them all.
std::set<const Step*> choose_looped_steps(const KernelSites& sites, const Plan& plan,
                                          ProbeCompiler& compiler);

}  // namespace ptxprobe::injector
