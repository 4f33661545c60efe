// Validates a manifest. It comes from a user's file, and the agent and the collector use its
// indices.
#pragma once

#include "injector/injector.h"
#include "probes/spec.h"

namespace ptxprobe::session {

/// Throws std::runtime_error unless `rewrite` could have described a twin of `spec` in this way.
/// Whether the twin's code does as described is not checked.
void check_twin(const injector::TwinInfo& twin, const probes::Spec& spec);

}  // namespace ptxprobe::session
