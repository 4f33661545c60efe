// The transformations that make a probe's compiled `code` fit to be inlined into a kernel.
#pragma once

#include <functional>
#include <string>
#include <string_view>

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

/// Inlines all of `entry`'s callees. A call could let other lanes reconverge with the caller's,
/// which would break the warp-wide code of the probe around it.
///
/// The result has register parameters, no calls and no `.loc`. It declares the tables that it
/// reads, as global variables, and no multiply in it can fuse with an add. The position of an
/// instruction is its place in the code, or `place` if the line information has none. Throws
/// CodeError for recursion, for a call of anything but the code's own functions, and for a variable
/// that is not a table.
ptxparse::Function flatten(const ptxparse::Module& module, const std::string& entry,
                           ptxparse::Position place);

/// A probe's code may compute, read memory, and write its own local variables. Throws CodeError at
/// the first instruction of a flattened function that is not known to do only that.
void check_restrictions(const ptxparse::Function& function);

/// The function with each of its declarations under a name of its own that starts with `stem`.
ptxparse::Function renamed(const ptxparse::Function& original, const std::string& stem);

/// The function to put in place of `call`, or null to leave the call.
using CalleeLookup = std::function<const ptxparse::Function*(const ptxparse::Instruction& call,
                                                             std::string_view callee)>;

/// Replaces calls by their callees' bodies, which ptxas does not do. A `.reg` parameter takes a
/// register or a number, and a `.param` one the caller's `.param` variable. All that a callee
/// declares is renamed, and its local and global variables are declared once, at the top of the
/// caller. Instructions with no position get the call's. Throws std::invalid_argument if a call has
/// the wrong number of operands.
void inline_calls(ptxparse::Function& caller, const CalleeLookup& lookup);

/// Turns `.param` variables into registers, or into local memory if they are used in parts. The
/// function must call nothing. Throws std::invalid_argument if that applies to its own signature.
void lower_parameters(ptxparse::Function& function);

}  // namespace ptxprobe::injector
