// Puts probed functions into a module: a new one, or the one that they came from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "injector/plan/plan.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// A module to which twins are added beside its own kernels, at a cost that does not grow with it.
class HostModule {
 public:
  /// `module` must outlive it. Items may be added or removed only through this.
  explicit HostModule(ptxparse::Module& module)
      : module_(module), index_(module), printed_(module.items.size()) {}

  ptxparse::Module& module() { return module_; }
  const ModuleIndex& index() {
    index_->catch_up();
    return *index_;
  }

  /// As hoist_static_variables(), but it looks at each item only once.
  void hoist_static_variables();

  /// Replaces the bodies of the functions that have been added by their text, which takes a tenth
  /// of the memory. The module prints as before, but those bodies can no longer be analysed.
  void print_added_bodies();

 private:
  ptxparse::Module& module_;
  std::optional<ModuleIndex> index_;
  size_t hoisted_ = 0;  ///< The items before these two indexes have been hoisted, or printed.
  size_t printed_;
};

/// The slice's first global or constant variable that is declared inside a function, or null. A
/// clone of the function would have a second copy of it, and the driver cannot find it by name.
const ptxparse::Variable* find_static_variable(const Slice& slice);

/// Moves such variables to module scope, under fresh names, in the items from `first` on.
void hoist_static_variables(ptxparse::Module& module, size_t first = 0);

/// Copies of the slice's functions, the kernel first. Their calls name functions, not aliases.
std::vector<ptxparse::Function> copy_functions(const Slice& slice);

/// `functions` and the declarations that they need: fit to be assembled, but not to run.
ptxparse::Module unprobed_module(const Slice& slice, std::vector<ptxparse::Function> functions);

/// A module of `variables` and `functions` alone, and the device functions that they call.
ptxparse::Module standalone_module(const Slice& slice, std::vector<ptxparse::Variable> variables,
                                   std::vector<ptxparse::Function> functions, Delivery delivery);

/// Appends `functions` to the module under fresh names, and returns the kernel's.
std::string append_clones(HostModule& host, std::vector<ptxparse::Function> functions);

/// Inlines the emitter and the checks' functions (runtime/device) at each call. That makes far more
/// code, but ptxas needs it with `setmaxnreg`: a callee has one register count, while its callers
/// have several.
void inline_device_functions(ptxparse::Function& function,
                             const std::vector<ptxparse::Function>& added, Delivery delivery);

struct SharedVariables {
  abi::VariableTable table;
  /// What the twin's module declares: the table, shared memory and read-only literals.
  std::vector<ptxparse::Variable> declarations;
};

/// Makes `functions`, the slice's, use the original module's variables. Throws Refusal.
SharedVariables share_variables(std::vector<ptxparse::Function>& functions, const Slice& slice);

/// The limit on a kernel's parameters, from PTX 8.1 and sm_70 on.
inline constexpr uint32_t kMaxParameterBytes = 32764;

/// The limit for `module`, after fit_target().
uint32_t max_parameter_bytes(const ptxparse::Module& module);

/// Raises the module to at least PTX 6.3 and sm_60, and further if a kernel's parameters now take
/// `parameter_bytes`. Probe code is in the items from `first_item` on.
void fit_target(ptxparse::Module& module, size_t first_item, uint32_t parameter_bytes);

}  // namespace ptxprobe::injector
