// A spec as a trace holds it: its text, and an outline of what the text meant.
#pragma once

#include <string>
#include <vector>

#include "probes/spec.h"
#include "recording/format/payloads.h"

namespace ptxprobe::recording {

/// `spec` was loaded from `sources` and `overrides`. The caller numbers the result.
trace::Spec stored_spec(const std::vector<probes::SpecSource>& sources,
                        const probes::Overrides& overrides, const probes::Spec& spec);

/// Equal for specs whose results can be added up, wherever their files were.
std::string identity_of(trace::Spec stored);

struct RestoredSpec {
  probes::Spec spec;
  /// Otherwise the text no longer loads, or not as it did, and `spec` is made from the outline: its
  /// names and kinds are true, but nothing in it can be evaluated.
  bool is_compiled = false;
};

/// Needs no compiler for `code`. Throws trace::FormatError.
RestoredSpec restore(const trace::Spec& stored);

/// Throws trace::FormatError unless a twin of `spec` could have this table.
void check_sites(const abi::SiteTable& table, const probes::Spec& spec);

}  // namespace ptxprobe::recording
