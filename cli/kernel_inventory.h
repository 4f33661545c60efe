// The kernels of one module in a file, whatever forms it was compiled to.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/image.h"

namespace ptxprobe::cli {

struct KernelForms {
  std::string name;                       ///< Mangled.
  std::vector<std::string> ptx;           ///< Targets: "sm_90".
  std::vector<std::string> machine_code;  ///< Architectures.
  /// The PTX for the newest target; null if there is none that parses.
  std::shared_ptr<const ptxparse::Module> module;
  std::string module_name;            ///< As diagnostics name it.
  std::vector<std::string> embedded;  ///< The probes in the twins that `rewrite` gave it.
};

struct Inventory {
  std::vector<KernelForms> kernels;  ///< In the file's order, without generated twins.
  std::vector<std::string> errors;   ///< One rendered diagnostic for each part that cannot be read.
};

/// `file` is for diagnostics, which add the target unless `is_ptx_file`. Throws ImageError.
Inventory take_inventory(const ptxparse::Fatbin& fatbin, const std::string& file, bool is_ptx_file);

/// Whether the file is one of NVIDIA's closed libraries, by its name or by the name that it gives
/// itself.
bool is_closed_file(const std::string& path, std::string_view bytes);

/// The kernels that `module` defines, in its order.
std::vector<std::string> defined_kernels(const ptxparse::Module& module);

}  // namespace ptxprobe::cli
