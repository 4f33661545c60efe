// Instructions, their operands, and initialisers. Internal to the parser.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/lexer.h"

namespace ptxparse {

/// One instance serves a module, so that instructions with equal modifiers share one list.
class InstructionParser {
 public:
  /// Parses what follows the opcode, through the `;`. Returns where the last operand begins.
  Position parse_after_opcode(Lexer& lexer, Instruction& instruction);

 private:
  CompactVector<std::string> parse_modifiers(Lexer& lexer);

  std::unordered_map<std::string_view, CompactVector<std::string>> modifiers_;  ///< By their text.
  std::vector<Operand> operands_;  ///< Scratch, so that each instruction allocates once.
};

/// What follows a declaration's `=`, or an element of that at `depth`.
Operand parse_initializer(Lexer& lexer, int depth = 0);

}  // namespace ptxparse
