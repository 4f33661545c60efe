// The section table of an ELF file.
#include "ptxparse/image/elf_file.h"

#include <fmt/core.h>

#include <algorithm>

#include "ptxparse/image.h"

namespace ptxparse {
namespace {

// A relocatable cubin gives uninitialised memory types of its own in place of SHT_NOBITS.
constexpr uint32_t kCudaGlobal = SHT_LOPROC + 7;
constexpr uint32_t kCudaLocal = SHT_LOPROC + 9;
constexpr uint32_t kCudaShared = SHT_LOPROC + 10;
constexpr uint32_t kCudaReservedShared = SHT_LOPROC + 21;

bool has_file_bytes(const Elf64_Ehdr& file, const Elf64_Shdr& section) {
  const uint32_t type = section.sh_type;
  if (type == SHT_NULL || type == SHT_NOBITS || section.sh_size == 0) return false;
  return file.e_machine != EM_CUDA || (type != kCudaGlobal && type != kCudaLocal &&
                                       type != kCudaShared && type != kCudaReservedShared);
}

/// Bounds how often the same bytes are referenced. NVIDIA's tools let sections, and names, overlap,
/// so without a bound a small file could expand to any size.
class OverlapBudget {
 public:
  OverlapBudget(uint64_t size, std::string_view what) : left_(kMostUses * size), what_(what) {}

  std::string_view use(std::string_view bytes) {
    if (bytes.size() <= kFree) return bytes;
    if (bytes.size() > left_) {
      throw ImageError(fmt::format("the image is corrupt: its {} overlap more than {} times over",
                                   what_, kMostUses));
    }
    left_ -= bytes.size();
    return bytes;
  }

 private:
  static constexpr uint64_t kMostUses = 16;
  static constexpr uint64_t kFree = 64;  // Short names such as ".group" repeat freely.

  uint64_t left_;
  std::string_view what_;
};

}  // namespace

std::string_view slice(std::string_view bytes, uint64_t offset, uint64_t size,
                       std::string_view what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw ImageError(
        fmt::format("the image is truncated or corrupt: {} needs {} bytes at offset {}, but there "
                    "are {} in all",
                    what, size, offset, bytes.size()));
  }
  return bytes.substr(offset, size);
}

std::string_view string_at(std::string_view table, uint64_t offset) {
  const size_t end = table.find('\0', offset);
  if (end == std::string_view::npos) {
    throw ImageError("the image is corrupt: a name lies outside its string table");
  }
  return table.substr(offset, end - offset);
}

Elf64_Ehdr read_elf_header(std::string_view file) {
  if (!file.starts_with(ELFMAG)) throw ImageError("this is not an ELF file");
  const auto header = read_at<Elf64_Ehdr>(file, 0, "the ELF header");
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB) {
    throw ImageError("only 64-bit, little-endian ELF files are supported");
  }
  return header;
}

std::vector<ElfSection> read_elf_sections(std::string_view file) {
  const Elf64_Ehdr header = read_elf_header(file);
  if (header.e_shoff == 0) return {};
  if (header.e_shentsize != sizeof(Elf64_Shdr)) {
    throw ImageError("the image is corrupt: its ELF section headers have the wrong size");
  }
  // Numbers too large for the file's header are kept in section 0.
  const auto first = read_at<Elf64_Shdr>(file, header.e_shoff, "the ELF section table");
  const uint64_t count = header.e_shnum != 0 ? header.e_shnum : first.sh_size;
  const uint64_t names = header.e_shstrndx != SHN_XINDEX ? header.e_shstrndx : first.sh_link;
  if (count > file.size() || names >= count) {
    throw ImageError("the image is corrupt: its ELF section count is out of range");
  }
  const std::string_view table =
      slice(file, header.e_shoff, count * sizeof(Elf64_Shdr), "the ELF section table");

  std::vector<ElfSection> sections(count);
  OverlapBudget contents(file.size(), "sections");
  for (size_t i = 0; i < count; ++i) {
    ElfSection& section = sections[i];
    section.header = read_at<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr), "a section header");
    if (has_file_bytes(header, section.header)) {
      section.bytes =
          contents.use(slice(file, section.header.sh_offset, section.header.sh_size, "a section"));
    }
  }
  OverlapBudget text(sections[names].bytes.size(), "section names");
  for (ElfSection& section : sections) {
    section.name = text.use(string_at(sections[names].bytes, section.header.sh_name));
  }
  return sections;
}

std::vector<ElfSymbol> read_elf_symbols(const std::vector<ElfSection>& sections) {
  const auto table = std::ranges::find_if(
      sections, [](const ElfSection& section) { return section.header.sh_type == SHT_SYMTAB; });
  if (table == sections.end()) return {};
  if (table->header.sh_link >= sections.size()) {
    throw ImageError("the image is corrupt: its symbols have no string table");
  }
  const std::string_view names = sections[table->header.sh_link].bytes;
  OverlapBudget text(names.size(), "symbol names");
  std::vector<ElfSymbol> symbols;
  for (uint64_t at = 0; at < table->bytes.size(); at += sizeof(Elf64_Sym)) {
    const auto entry = read_at<Elf64_Sym>(table->bytes, at, "a symbol");
    symbols.push_back({entry, text.use(string_at(names, entry.st_name))});
  }
  return symbols;
}

bool is_kernel_symbol(const ElfSymbol& symbol) {
  constexpr uint8_t kKernelFlag = 0x10;
  return ELF64_ST_TYPE(symbol.entry.st_info) == STT_FUNC &&
         (symbol.entry.st_other & kKernelFlag) != 0 && symbol.entry.st_shndx != SHN_UNDEF;
}

std::vector<NvAttribute> read_nv_attributes(std::string_view section) {
  constexpr uint8_t kSizedFormat = 4;
  struct Header {
    uint8_t format;
    uint8_t id;
    uint16_t value;  ///< For kSizedFormat, the number of bytes that follow.
  };
  std::vector<NvAttribute> all;
  for (uint64_t at = 0; at < section.size();) {
    const auto header = read_at<Header>(section, at, "an attribute");
    const uint16_t size = header.format == kSizedFormat ? header.value : 0;
    all.push_back({header.id, header.format == kSizedFormat
                                  ? slice(section, at + sizeof(header), size, "an attribute")
                                  : section.substr(at + offsetof(Header, value), 2)});
    at += sizeof(header) + size;
  }
  return all;
}

}  // namespace ptxparse
