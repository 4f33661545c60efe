// Puts probed functions into a module: a new one, or the one they came from.
#pragma once

#include <string>
#include <vector>

#include "injector/analysis/slice.h"
#include "injector/plan/plan.h"
#include "injector/rewrite/host_module.h"
#include "ptxparse/ast.h"
#include "runtime/abi/messages.h"

namespace ptxprobe::injector {

/// Copies of the slice's functions, the kernel first. Their calls name functions, not aliases.
std::vector<ptxparse::Function> copy_functions(const Slice& slice);

/// `functions` with all that they may refer to, to be assembled but never run.
ptxparse::Module unprobed_module(const Slice& slice, std::vector<ptxparse::Function> functions);

/// A module of `variables` and `functions` alone.
ptxparse::Module standalone_module(const Slice& slice, std::vector<ptxparse::Variable> variables,
                                   std::vector<ptxparse::Function> functions, Delivery delivery);

/// Appends `functions` to the module under fresh names, and returns the kernel's.
std::string append_clones(HostModule& host, std::vector<ptxparse::Function> functions);

// ---- Gives probed functions the device runtime's emitter (runtime/device/emit.cu).

/// Adds the emitter to `module`, which lacks it, if `function` calls it. Returns whether it did.
bool link_emitter(ptxparse::Module& module, const ptxparse::Function& function,
                  Delivery delivery = Delivery::Buffered);

/// Replaces each call of the emitter by its body. That makes far more code, and is for where ptxas
/// cannot fit a call: a callee has one register count, but `setmaxnreg` gives its callers several.
void inline_emitter(ptxparse::Function& function, Delivery delivery);

// ---- A twin in a module of its own must use the original module's variables, not copies of them.
// It finds their addresses in a table that the agent fills, and reads constants as global memory:
//
//   mov.u64 %rd1, counter;          =>   ld.const.u64 t, [table+0];  mov.u64 %rd1, t;
//   ld.const.f32 %f1, [scale+4];    =>   ld.const.u64 t, [table+8];  ld.global.nc.f32 %f1, [t+4];
//
// So the table is alone in the twin's constant bank, however full the original's is.

struct SharedVariables {
  abi::VariableTable table;
  /// What the twin's module declares: the table, shared memory and read-only literals.
  std::vector<ptxparse::Variable> declarations;
};

/// Rewrites `functions`, which are the slice's, with or without probes. Throws Refusal.
SharedVariables share_variables(std::vector<ptxparse::Function>& functions, const Slice& slice);

}  // namespace ptxprobe::injector
