// Bounds-checked reading of ELF files: sections, symbols, and the DWARF line tables that ptxas
// writes. Internal; everything throws ImageError.
#pragma once

#include <elf.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "ptxparse/ast.h"

namespace ptxparse {

/// `size` bytes at `offset`. `what` names them in the error.
std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size,
                       std::string_view what);

/// The T at `offset`, which need not be aligned.
template <typename T>
T read_at(std::string_view bytes, uint64_t offset, std::string_view what) {
  T value{};
  const std::string_view source = slice(bytes, offset, sizeof(T), what);
  std::memcpy(&value, source.data(), source.size());
  return value;
}

/// The NUL-terminated string at `offset` of a string table.
std::string_view string_at(std::string_view table, uint64_t offset);

struct ElfSection {
  Elf64_Shdr header{};
  std::string_view name;
  std::string_view bytes;
};

/// The header of a 64-bit, little-endian ELF file.
Elf64_Ehdr read_elf_header(std::string_view file);
std::vector<ElfSection> read_elf_sections(std::string_view file);

struct ElfSymbol {
  Elf64_Sym entry{};
  std::string_view name;
};

/// The entries of the file's one symbol table; empty if it has none.
std::vector<ElfSymbol> read_elf_symbols(const std::vector<ElfSection>& sections);

bool is_kernel_symbol(const ElfSymbol& symbol);

/// A record of a cubin's `.nv.info` or `.nv.compat` section.
struct NvAttribute {
  uint8_t id = 0;
  std::string_view value;
};
std::vector<NvAttribute> read_nv_attributes(std::string_view section);

struct LineRow {
  uint64_t address = 0;  ///< From the start of the sequence's code section.
  size_t file = 0;       ///< An index into the table's files.
  uint32_t line = 0;
  size_t caller = 0;  ///< Inlined code: the earlier row of its call, counted from 1. Else 0.
};

/// The rows of one run of code, in order of address. Of several at one address, the last wins.
struct LineSequence {
  uint32_t section = 0;  ///< The index of the section that holds the code.
  uint64_t end = 0;      ///< The address after it.
  std::vector<LineRow> rows;
};

/// The row's location and the calls that it was inlined through, outermost first. Empty if one of
/// them has no file, or there are too many.
std::vector<SourcePoint> frames_of(const LineSequence& sequence, const LineRow& innermost);

/// A table's path as it can stand in a `.file` directive. ptxas copies a path into its table with
/// the escapes that it had, so they are left in.
std::string as_file_string(std::string path);

struct LineTable {
  std::vector<std::string> files = {""};  ///< The first stands for no file.
  std::vector<LineSequence> sequences;
};

/// Every unit of the section `name`, with its relocations applied; empty if there is no such
/// section. Reads DWARF 2 and 3 with NVIDIA's extension for inlining. Throws ImageError.
LineTable read_line_table(const std::vector<ElfSection>& sections, std::string_view name);

}  // namespace ptxparse
