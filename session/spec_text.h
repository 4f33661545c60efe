// A spec as the user gave it, from which it can be loaded again or in another process.
#pragma once

#include <string>
#include <vector>

#include "probes/spec.h"

namespace ptxprobe::session {

struct SpecText {
  std::vector<probes::SpecSource> sources;
  probes::Overrides overrides;
  /// For each source, the absolute path of the user's file; empty for a built-in, an inline probe
  /// or a pipe.
  std::vector<std::string> paths;

  /// Whether both load as the same spec, wherever they came from.
  bool means_the_same_as(const SpecText& other) const;
};

struct CompiledSpec {
  /// No sources give no probes. Throws probes::SpecError.
  explicit CompiledSpec(SpecText from);
  CompiledSpec(SpecText from, probes::Spec loaded)
      : text(std::move(from)), spec(std::move(loaded)) {}

  SpecText text;
  probes::Spec spec;
};

/// What `error` says, in lines fit for a terminal: a fault in a spec starts with its place, and
/// anything else with "ptxprobe: error: ".
std::string error_text(const std::exception& error);

}  // namespace ptxprobe::session
