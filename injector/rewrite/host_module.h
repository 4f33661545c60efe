// A module that takes twins beside its own kernels, each at a cost that does not grow with it.
#pragma once

#include <optional>

#include "injector/analysis/module_index.h"
#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

class HostModule {
 public:
  /// `module` must outlive it, and gain or lose no item behind its back.
  explicit HostModule(ptxparse::Module& module)
      : module_(module), index_(module), printed_(module.items.size()) {}

  ptxparse::Module& module() { return module_; }
  const ModuleIndex& index();

  /// As hoist_static_variables(), but it looks at each item only once.
  void hoist_static_variables();

  /// Replaces the bodies of the functions that have been added by their text, which takes a tenth
  /// of the memory. The module prints as before, but those bodies can no longer be analysed.
  void print_added_bodies();

 private:
  ptxparse::Module& module_;
  std::optional<ModuleIndex> index_;
  size_t hoisted_ = 0;  ///< The items before these places are done with.
  size_t printed_;
};

// ---- Global and constant variables that are declared inside a function. A clone of the function
// would have a second copy of them, and the driver cannot find them by name.

/// The first one in the slice, or null.
const ptxparse::Variable* find_static_variable(const Slice& slice);

/// Moves those in the module's items from `first` on to module scope, under fresh names.
void hoist_static_variables(ptxparse::Module& module, size_t first = 0);

}  // namespace ptxprobe::injector
