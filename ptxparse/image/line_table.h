// DWARF line tables, as ptxas writes them. Internal.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/image/elf_file.h"

namespace ptxparse {

struct LineRow {
  uint64_t address = 0;  ///< From the start of the sequence's code section.
  size_t file = 0;       ///< An index into the table's files.
  uint32_t line = 0;
  size_t caller = 0;  ///< Inlined code: the earlier row of its call, counted from 1. Else 0.
};

/// The rows of one run of code, in order of address. Of several at one address, the last holds.
struct LineSequence {
  uint32_t section = 0;  ///< The index of the section that holds the code.
  uint64_t end = 0;      ///< The address after it.
  std::vector<LineRow> rows;
};

struct LineTable {
  std::vector<std::string> files = {""};  ///< The first stands for no file.
  std::vector<LineSequence> sequences;
};

/// Every unit of the section `name`, with its relocations applied; empty if there is no such
/// section. Reads DWARF 2 and 3 with NVIDIA's extension for inlining. Throws ImageError.
LineTable read_line_table(const std::vector<ElfSection>& sections, std::string_view name);

}  // namespace ptxparse
