// A manifest comes from a user's file, yet the agent and the collector index by what it says.
#pragma once

#include "injector/injector.h"
#include "probes/spec.h"

namespace ptxprobe::cli {

/// Throws std::runtime_error unless `rewrite` could have described a twin of `spec` in this way.
/// Whether the twin's code does as described is not checked.
void check_twin(const injector::TwinInfo& twin, const probes::Spec& spec);

}  // namespace ptxprobe::cli
