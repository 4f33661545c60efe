// Puts a function's body in place of its calls, which ptxas does not do.
//
//   @p call (r), f, (a);   becomes   { .reg x, y;  @!p bra end;  mov x, a;
//                                      f's body, with `bra done` for `ret`
//                                      done:  mov r, y;  end: }
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// The function with each of its declarations under a name of its own that starts with `stem`.
ptxparse::Function renamed(const ptxparse::Function& original, const std::string& stem);

/// The function to put in place of `call`, or null to leave the call.
using CalleeLookup = std::function<const ptxparse::Function*(const ptxparse::Instruction& call,
                                                             std::string_view callee)>;

/// A `.reg` parameter takes a register or a number, and a `.param` one the caller's `.param`
/// variable. All that a callee declares gets a name that the caller does not use. Its local and
/// global variables are declared once, at the top of the caller. Instructions with no position get
/// the call's. Throws std::invalid_argument if a call has the wrong number of operands.
void inline_calls(ptxparse::Function& caller, const CalleeLookup& lookup);

// ---- Takes the `.param` space out of a function, which needs it no more once calls are inlined.
//
//   .param .b64 x;  ld.param.f64 d, [x];        becomes   .reg .b64 x;  mov.f64 d, x;
//   .param .b8 s[16];  ld.param.u32 r, [s+8];   becomes   .local .b8 s[16];  ld.local.u32 r, [s+8];

/// The function must call nothing. Its own parameters and results become registers; throws
/// std::invalid_argument if one of those is not always read or written whole.
void lower_parameters(ptxparse::Function& function);

}  // namespace ptxprobe::injector
