// Places in a probe's code, and errors at them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "injector/code/nvrtc.h"
#include "probes/user_code.h"
#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// The name under which the compiler knows the code's own text. NVRTC would put the working
/// directory before a relative one.
inline constexpr const char* kCodeFile = "/ptxprobe/code";

/// Here a Position is one in the code's text, with columns in bytes, or zero for none.
inline probes::CodeError error_at(ptxparse::Position place, const std::string& message,
                                  std::string hint = {}) {
  return {place.line, place.column, message, std::move(hint)};
}

/// The line of `file` at which NVRTC's `log` has its first error; 0 if that is elsewhere.
uint32_t first_error_line(std::string_view log, std::string_view file);

/// The first error in NVRTC's `log`, at its place in the code.
probes::CodeError compiler_error(std::string_view log);

/// Where `name(` first stands outside all braces, comments and literals; zero if it never does.
ptxparse::Position find_declaration(std::string_view code, std::string_view name);

// ---- Compiles a probe's code, and gives one of its functions the convention that snippets call
// by.

struct WrappedFunction {
  probes::UserFunction signature;  ///< All but its PTX.
  ptxparse::Module module;         ///< With line information.
  std::string entry;               ///< The wrapper, whose parameters and result have 64 bits.
};

/// Throws CodeError unless the code compiles on its own.
void check_compiles(const Nvrtc& nvrtc, const std::string& code);

/// Nothing if `code`, which compiles, does not have `name`. Throws CodeError if that is no function
/// which an expression can call.
std::optional<WrappedFunction> wrap_function(const Nvrtc& nvrtc, const std::string& code,
                                             const std::string& name);

// ---- Makes one function that needs nothing outside itself from a compiled function and its
// callees.
//
// A call would not do: two halves of a warp can join inside a callee, and then leave it with other
// lanes than the probe around the call has counted on.

/// The result has register parameters, no calls and no `.loc`. It declares the tables that it
/// reads, as global variables, and no multiply in it can fuse with an add. The position of an
/// instruction is its place in the code, or `place` if the line information has none. Throws
/// CodeError for recursion, for a call of anything but the code's own functions, and for a variable
/// that is not a table.
ptxparse::Function flatten(const ptxparse::Module& module, const std::string& entry,
                           ptxparse::Position place);

// ---- What a probe's code may do: compute, read memory, and write its own local variables.

/// Throws CodeError at the first instruction of a flattened function that could change the program
/// or make it wait, or that is not known to be harmless.
void check_restrictions(const ptxparse::Function& function);

}  // namespace ptxprobe::injector
