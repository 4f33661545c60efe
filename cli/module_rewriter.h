// The work of `rewrite` on one PTX module: a twin of each selected kernel, and a manifest of them.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "injector/assemble/ptxas.h"
#include "injector/service/manifest.h"
#include "probes/spec.h"

namespace ptxprobe::cli {

/// What is the same for all modules.
struct RewriteSettings {
  const probes::Spec& spec;
  injector::Manifest manifest;  ///< Of `spec`, without twins.
  std::vector<probes::KernelPattern> kernels;
  std::optional<injector::Ptxas> ptxas;
  bool fuses = true;
  bool skips_trial = false;
  bool naive = false;
};

/// Returns the new text, and warns of kernels that are left unprobed. Sets the entry of `matched`
/// for each probe that has a site. Throws SourceError, or std::runtime_error for compiled code.
std::string rewrite_module(const std::string& name, const std::string& text,
                           const RewriteSettings& settings, std::vector<bool>& matched);

}  // namespace ptxprobe::cli
