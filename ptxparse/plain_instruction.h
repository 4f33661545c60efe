// A short cut through the parser, for the instructions that make up nearly all of a compiler's PTX.
// Internal to the parser.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"
#include "ptxparse/lexer.h"

namespace ptxparse {

/// Reads characters rather than tokens. An instruction is plain if it lies on one line, without
/// comments, and its operands are names, single numbers, vectors of those, or `[name+number]`. The
/// node is the one that InstructionParser would make, to which all else, and every error, is left.
class PlainInstructionParser {
 public:
  explicit PlainInstructionParser(Lexer& lexer);

  /// If the lexer is at a plain instruction, appends it, moves past it and returns it. Else null.
  const Instruction* parse(std::vector<Statement>& statements);
  /// Where the last operand parsed begins.
  Position last_operand_position() const { return last_operand_; }

 private:
  /// An opcode with its modifiers.
  struct Mnemonic {
    std::string_view text;
    std::string_view opcode;
    CompactVector<std::string> modifiers;
  };
  /// An operand that is yet to be built. A vector's elements follow it.
  struct Piece {
    OperandKind kind = OperandKind::kName;
    uint8_t width = 0;
    bool plus_zero = false;
    Component component;
    size_t elements = 0;
    int64_t value = 0;
    std::string_view name;
  };

  // Each returns the place after what it read, or null if that is not plain.
  static const char* read_named(const char* at, Piece& piece);
  static const char* read_number(const char* at, Piece& piece);
  static const char* read_value(const char* at, Piece& piece);
  static const char* read_address(const char* at, Piece& piece);
  const char* read_vector(const char* at);
  const char* read_operand(const char* at);

  const Mnemonic* find_mnemonic(std::string_view text);
  /// Of `count` operands, from `piece`, which moves past them.
  static std::vector<Operand> build(const Piece*& piece, size_t count);

  Lexer& lexer_;
  const char* last_semicolon_;       ///< Every scan stops at a `;`, so none checks for the end.
  std::vector<Mnemonic> mnemonics_;  ///< The last one seen of each hash.
  std::vector<Piece> pieces_;
  Position last_operand_;
};

}  // namespace ptxparse
