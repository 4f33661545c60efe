// Puts lifted kernels, each with its own declarations, into one module.
#pragma once

#include <map>
#include <string>

#include "ptxparse/ast.h"

namespace ptxprobe::lifter {

class JoinedModule {
 public:
  /// Kernels from one cubin have the same `cubin` number, and share their variables. A variable of
  /// another cubin with the same name gets a new name. A kernel that is there already is left out.
  void add(ptxparse::Module module, size_t cubin);

  const ptxparse::Module& module() const { return joined_; }

 private:
  ptxparse::Module joined_;
  std::map<std::string, size_t> owners_;  ///< The cubin that each name was declared for.
  std::map<std::string, uint32_t> files_;
};

}  // namespace ptxprobe::lifter
