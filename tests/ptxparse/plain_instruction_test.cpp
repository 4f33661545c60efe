// The parser's short cut must give what its whole grammar gives, on good text and on bad.
#include "ptxparse/plain_instruction.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/diagnostic.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxparse {
namespace {

constexpr std::array<std::string_view, 14> kPlain = {
    "ret",
    "@!%p1 bra.uni $L",
    "@p bra\tnowhere",
    "mad.lo.s32 \t%r1, %tid.x, -10, 0",
    "mov.b64 d,999999999999999999",
    "and.b64 d, 0x0, 0xFfffffffffffff0",
    "add.f32 %f1, 0f3F80000e, 0fFF800000",
    "mov.f64 d, 0dBFF000000000000a",
    "ld.L1::no_allocate.v2.u32 {%r1, %r2}, [%rd1+-8]",
    "st.v2.b32 [ %rd1 + 0 ], { a.x, 1 }",
    "st.u8 [a], v.b3210123",
    "mov.u32 _a, WARP_SZa",
    "call f",
    "x.a1d y",
};

bool is_plain(std::string_view line) {
  const std::string text = std::string(line) + ";";
  Lexer lexer(text);
  std::vector<Statement> statements;
  return PlainInstructionParser(lexer).parse(statements) != nullptr;
}

/// The tree with its places, or the error with its place. A form feed is a blank to the grammar,
/// but makes an instruction not plain.
std::string outcome(std::string_view line, char blank) {
  const std::string text =
      ".version 8.0\n.target sm_80\n.entry k() {\n$L: " + std::string(line) + blank + "; ret;\n}";
  try {
    const Module module = parse(text);
    std::string result = print(module);
    std::ranges::replace(result, '\f', ' ');  // An unknown directive keeps its blanks.
    for (const Statement& statement : module.find_function("k")->body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction == nullptr) continue;
      for (const size_t fact :
           {size_t{instruction->position.line}, size_t{instruction->position.column},
            instruction->modifiers.size()}) {
        result += ' ' + std::to_string(fact);
      }
      for (const Operand& operand : instruction->operands) {
        result += ' ' + operand.name + ':' + std::to_string(static_cast<int>(operand.kind)) +
                  (operand.plus_zero ? "+" : "");
      }
    }
    return result;
  } catch (const ParseError& error) {
    const Diagnostic& found = error.diagnostic();
    return std::to_string(found.line) + ':' + std::to_string(found.column) + found.message;
  }
}

TEST(PlainInstruction, TakesWhatCompilersWrite) {
  for (const std::string_view line : kPlain) {
    EXPECT_TRUE(is_plain(line)) << line;
    EXPECT_FALSE(is_plain(std::string(line) + '\f')) << line;
  }
}

TEST(PlainInstruction, AgreesWithTheGrammarAfterAnyOneEdit) {
  const auto check = [](const std::string& line) {
    EXPECT_EQ(outcome(line, ' '), outcome(line, '\f')) << line;
  };
  for (const std::string_view plain : kPlain) {
    const std::string line(plain);
    check(line);
    for (size_t at = 0; at <= line.size(); ++at) {
      check(std::string(line).erase(at, 1));
      for (const char c : std::string_view(" \n019aeUx_$%.:,+-!@|[]{}(\x10\xff")) {
        check(std::string(line).insert(at, 1, c));
        check(std::string(line).replace(at, 1, 1, c));
      }
    }
  }
}

// Each copy has no spare byte, so a sanitiser sees a read past its end.
TEST(PlainInstruction, TextThatIsCutShortIsAnError) {
  for (const std::string_view line : kPlain) {
    for (size_t length = 1; length <= line.size(); ++length) {
      const std::string cut = "ret;" + std::string(line.substr(0, length));
      const std::vector<char> text(cut.begin(), cut.end());
      EXPECT_THROW(parse_statements({text.data(), text.size()}), ParseError) << line;
    }
  }
}

}  // namespace
}  // namespace ptxparse
