// Literals and constant expressions, folded as ptxas folds them. Internal to the parser.
#pragma once

#include <cstdint>
#include <string_view>

#include "ptxparse/ast.h"
#include "ptxparse/lexer.h"

namespace ptxparse {

/// The one name that is a constant.
inline constexpr std::string_view kWarpSizeName = "WARP_SZ";

/// Fails if `depth` is beyond what the recursive parts of the parser may put on the stack.
void check_nesting(const Lexer& lexer, int depth);

/// A constant expression, as a kInteger or a kFloat.
Operand parse_constant(Lexer& lexer);
/// A constant expression that must be an integer.
int64_t parse_integer_constant(Lexer& lexer);
/// The `+4`, `+-4` or `-4` after a name; 0 if there is none.
int64_t parse_offset(Lexer& lexer);
/// One integer literal, at most `limit`. `what` describes it in errors.
uint64_t parse_literal(Lexer& lexer, std::string_view what, uint64_t limit = UINT64_MAX);
/// The same, for a field of 32 bits.
uint32_t parse_literal32(Lexer& lexer, std::string_view what);

}  // namespace ptxparse
