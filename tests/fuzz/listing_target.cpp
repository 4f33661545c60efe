#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "lifter/lifter.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"
#include "tests/fuzz/targets.h"

namespace ptxprobe::fuzz {

void listing(std::string_view input) try {
  std::string text;
  size_t count = 0;
  for (; !input.empty(); ++count) {
    const std::string_view line = input.substr(0, input.find('\n'));
    input.remove_prefix(std::min(line.size() + 1, input.size()));
    text += fmt::format("/*{:04x}*/ {} ;\n", count * lifter::kInstructionBytes, line);
  }
  const std::string code(count * lifter::kInstructionBytes, '\0');
  const ptxparse::CubinKernel kernel{
      .name = "k",
      .architecture = {90},
      .code = code,
      .subroutines = {{0x100, "__cuda_sm3x_div_rn_noftz_f32_slowpath"}, {0x200, "other"}},
      .parameter_base = 0x210,
      .parameters = {{0, 8}, {8, 1}, {12, 20}},
      .stack_bytes = 16,
      .shared_bytes = 2048,
      .member_masks = {{0x30, UINT32_MAX}, {0x50, 0x05000002}},
      .jump_tables = {{0x40, {0x50, 0x60}}},
      .literals = {"\x50\0\0\0\x60\0\0\0", 8},
      .addresses = {{0, {0}}, {8, {1}}},
      .symbols = {{ptxparse::CubinKernel::SymbolKind::kGlobal, "g", 0, 8},
                  {ptxparse::CubinKernel::SymbolKind::kExternalFunction, "vprintf"},
                  {ptxparse::CubinKernel::SymbolKind::kConstant, "c", 0, 16}}};
  std::string_view rest = text;
  const lifter::LiftedKernel lifted =
      lifter::lift(kernel, lifter::take_instructions(rest, code, 0));
  ptxparse::parse(ptxparse::print(lifted.module));
} catch (const lifter::Unliftable& error) {
  require(*error.what() != '\0', "a refusal gives its reason");
}

}  // namespace ptxprobe::fuzz
