// The result of each stage of the injector as text, for TwinOptions::dump.
#pragma once

#include <string>
#include <vector>

#include "injector/rewrite/kernel_code.h"

namespace ptxprobe::injector {

/// Every place where a probe could attach, whatever the spec.
std::string dump_sites(const KernelSites& sites);
/// What each probe does at each of its sites, and where its counters are kept.
std::string dump_plan(const KernelSites& sites, const probes::Spec& spec, const Plan& plan);
/// The PTX of each snippet that the twin uses.
std::string dump_snippets(const ProbeCompiler& compiler);
/// Where each step's code went.
std::string dump_placement(const KernelSites& sites, const probes::Spec& spec, const Plan& plan,
                           const StepPoints& points);

std::string dump_functions(const std::vector<ptxparse::Function>& functions);

}  // namespace ptxprobe::injector
