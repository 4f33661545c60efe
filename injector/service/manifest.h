// What `rewrite` embeds in a module, so that its twins' records can be decoded.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "injector/injector.h"
#include "probes/spec.h"

namespace ptxprobe::injector {

/// Format 1 differs only in that its text is not compressed.
inline constexpr uint32_t kManifestFormat = 2;

/// A manifest's name is this and a hash of its module, so that linked modules each keep their own.
inline constexpr std::string_view kManifestPrefix = "__ptxprobe_manifest_";

struct Manifest {
  std::vector<probes::SpecSource> sources;  ///< With `overrides`, they give the Spec back.
  probes::Overrides overrides;
  std::vector<TwinInfo> twins;
  /// The functions that each `code` in the sources defines, without their PTX.
  std::map<std::string, std::vector<probes::UserFunction>> code;
};

/// The spec whose records the twins write. It takes no NVRTC, and serves for decoding them only.
/// Throws probes::SpecError.
probes::Spec spec_of(const Manifest& manifest);

/// One JSON object, which also states kManifestFormat and abi::kVersion. Numbers are kept exactly.
std::string write_manifest(const Manifest& manifest);

/// Throws std::runtime_error if `text` is malformed, or of another format or ABI version.
Manifest read_manifest(std::string_view text);

/// Adds `text`, compressed, to the module as a `.visible .global .b8` array. `module_text` is
/// whatever tells this module from others. The array is only fit to be printed.
void embed_manifest(ptxparse::Module& module, std::string_view text, std::string_view module_text);

/// The array that embed_manifest added, or null.
const ptxparse::Variable* find_manifest(const ptxparse::Module& module);

/// The JSON in such an array. Throws std::runtime_error if that is damaged.
std::string manifest_text(const ptxparse::Variable& array);

/// The manifests in PTX text or in a cubin, which has one for each module linked into it. Throws
/// std::runtime_error if the code or a manifest cannot be read.
std::vector<Manifest> find_manifests(std::string_view code);

}  // namespace ptxprobe::injector
