// Where a block's shared memory begins and ends.
#pragma once

#include "injector/checks/check_code.h"

namespace ptxprobe::injector {

/// The shared variables that the kernel reaches. Nothing if it cannot name them all at its entry.
std::optional<std::vector<const ptxparse::Variable*>> shared_variables(const Slice& slice);

/// The bytes of a variable, in 32 bits. Those of dynamic shared memory are the launch's.
ptxparse::Operand bytes_of_variable(CheckCode& code, const ptxparse::Variable& variable);

/// The first point at which the kernel has declared the variables that it begins with.
size_t first_code_point(const FunctionView& view);

/// At the kernel's entry: sets CheckVariable::SharedWindow to the first address of the variables,
/// and above 32 bits to the bytes from there to the last.
void find_shared_window(CheckCode& code, const std::vector<const ptxparse::Variable*>& variables);

/// The operand of an access or a copy that is, or may be, an address in shared memory.
std::vector<size_t> shared_operands(const CodeSite& site);

}  // namespace ptxprobe::injector
