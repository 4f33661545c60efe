// The ptxas options that a twin must share with its original to compute the same results.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxprobe::injector {

struct AssemblerOptions {
  std::vector<std::string> words;  ///< For ptxas, each as "--long-name" or "--long-name=value".
  bool fuses = true;               ///< Whether multiplies and adds may be fused.

  bool operator==(const AssemblerOptions&) const = default;
};

/// Picks them out of the command line with which `module` was assembled, in any of ptxas's
/// spellings. Debug builds (-g, `.target debug`) come out as unoptimised ones.
AssemblerOptions result_options(std::string_view command_line, const ptxparse::Module& module);

}  // namespace ptxprobe::injector
