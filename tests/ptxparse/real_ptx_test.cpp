// PTX from other projects survives parsing and printing.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "ptxparse/facts.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "ptxparse/symbols.h"
#include "tests/ptxparse/toolkit.h"
#include "tests/support/temp_dir.h"

namespace ptxparse::test {
namespace {

using ptxprobe::test::read_file;

/// Real PTX uses only opcodes that we know, and writes only registers that we can resolve.
void expect_understood(const Function& function) {
  const SymbolTable symbols(function);
  for (size_t at = 0; at < function.body.size(); ++at) {
    ASSERT_FALSE(std::holds_alternative<UnknownDirective>(function.body[at]));
    const auto* instruction = std::get_if<Instruction>(&function.body[at]);
    if (instruction == nullptr) continue;
    ASSERT_TRUE(is_known_opcode(*instruction)) << print(*instruction);
    for_each_write(*instruction, [&](const Operand& operand) {
      EXPECT_TRUE(symbols.resolve(operand.name, at)) << print(*instruction);
    });
  }
}

void expect_understood(const Module& module) {
  for (const Item& item : module.items) {
    EXPECT_FALSE(std::holds_alternative<UnknownDirective>(item));
    if (const auto* function = std::get_if<Function>(&item)) expect_understood(*function);
  }
}

TEST(Corpus, PrintedBackAssemblesToTheSameCode) {
  const std::filesystem::path corpus = PTXPROBE_TEST_INPUTS "/ptx-corpus";
  std::ifstream manifest(corpus / "MANIFEST.tsv");
  if (!manifest) GTEST_SKIP() << "no corpus at " << corpus;
  std::string row;
  std::getline(manifest, row);
  int files = 0;
  for (; std::getline(manifest, row); ++files) {
    const std::string file = row.substr(0, row.find('\t'));
    SCOPED_TRACE(file);
    std::vector<std::string> flags;
    std::istringstream words(row.substr(row.rfind('\t') + 1));
    for (std::string word; words >> word;) flags.push_back(word);
    const std::string text = read_file(corpus / file);
    expect_understood(parse(text));
    EXPECT_EQ(round_trip_difference(text, flags), "");
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace ptxparse::test
