// SPECS on the command line: files, built-ins and inline probes.
#pragma once

#include <string>
#include <vector>

#include "probes/spec.h"
#include "session/spec_text.h"

namespace ptxprobe::cli {

struct SpecArgument {
  enum class Kind { File, Builtin, Inline };
  Kind kind = Kind::File;
  std::string value;
};

struct SpecArguments {
  std::vector<SpecArgument> sources;  ///< In the order given.
  probes::Overrides overrides;

  bool empty() const { return sources.empty(); }
};

/// Reads them without checking them. Throws as load() does.
session::SpecText read_specs(const SpecArguments& arguments);

/// No sources give no probes. Throws probes::SpecError, or std::runtime_error for an unknown
/// built-in.
session::CompiledSpec load(const SpecArguments& arguments);

struct Builtin {
  std::string name;
  std::string path;
  std::string summary;  ///< Its first comment line.
};

/// The specs installed with the program, by name.
std::vector<Builtin> builtins();

/// Throws std::runtime_error, naming those that exist, if there is none called `name`.
probes::SpecSource read_builtin(const std::string& name);

/// Warns of each probe whose entry in `matched` is false.
void warn_of_unmatched(const probes::Spec& spec, const std::vector<bool>& matched);

}  // namespace ptxprobe::cli
