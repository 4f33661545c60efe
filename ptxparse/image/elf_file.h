// Bounds-checked reading of bytes and of ELF files. Internal; everything throws ImageError.
#pragma once

#include <elf.h>

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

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

/// Those of the symbol table, of which ELF allows one; none if there is none.
std::vector<ElfSymbol> read_elf_symbols(const std::vector<ElfSection>& sections);

}  // namespace ptxparse
