// What ptxas records in a device ELF file.
#include <algorithm>
#include <iterator>
#include <set>
#include <sstream>
#include <utility>

#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/image/embedded_lines.h"

namespace ptxparse {
namespace {

// From this ABI version on, e_flags holds the SM in its second byte rather than its first.
constexpr uint8_t kNewAbi = 8;
constexpr uint32_t kOldSpecificFlag = 0x800;
constexpr uint32_t kNewSpecificFlag = 0x8;  // CUDA 13 uses an attribute in .nv.compat instead.
constexpr uint8_t kSpecificAttribute = 9;
constexpr uint8_t kSizedAttributeFormat = 4;

constexpr uint8_t kKernelSymbol = 0x10;  // In st_other.
constexpr uint32_t kToolNote = 2000;

struct CompatAttribute {
  uint8_t format;
  uint8_t id;
  uint16_t value;  ///< For kSizedAttributeFormat, the number of bytes that follow.
};

/// Offsets into the strings that follow it.
struct ToolNote {
  uint32_t version;
  uint32_t object_name;
  uint32_t tool_name;
  uint32_t tool_version;
  uint32_t tool_branch;
  uint32_t options;
};

uint64_t padded(uint64_t size) { return (size + 3) / 4 * 4; }

std::string_view section_named(const std::vector<ElfSection>& sections, std::string_view name) {
  const auto found = std::ranges::find(sections, name, &ElfSection::name);
  return found == sections.end() ? std::string_view() : found->bytes;
}

bool has_specific_attribute(std::string_view compat) {
  for (uint64_t at = 0; at < compat.size();) {
    const auto attribute = read_at<CompatAttribute>(compat, at, "a .nv.compat attribute");
    if (attribute.id == kSpecificAttribute) return (attribute.value & 0xFF) != 0;
    at += sizeof(attribute) + (attribute.format == kSizedAttributeFormat ? attribute.value : 0);
  }
  return false;
}

std::string_view ptxas_command_line(std::string_view notes) {
  for (uint64_t at = 0; at < notes.size();) {
    const auto header = read_at<Elf64_Nhdr>(notes, at, "a note");
    at += sizeof(header) + padded(header.n_namesz);
    const std::string_view body = slice(notes, at, header.n_descsz, "a note");
    at += padded(header.n_descsz);
    if (header.n_type != kToolNote) continue;
    const auto note = read_at<ToolNote>(body, 0, "the tool's note");
    const std::string_view strings = body.substr(sizeof(note));
    if (string_at(strings, note.tool_name) != "nvlink") return string_at(strings, note.options);
  }
  return {};
}

/// ptxas stores each line without its indentation and ends it with a NUL. It empties `.loc`,
/// `.file` and data lines, which leaves debug sections of bare labels and a `debug` target that
/// nothing backs; ptxas would refuse those, so they go too.
std::string restore_ptx(std::string_view stored) {
  std::string text;
  text.reserve(stored.size() + 1);
  bool in_section = false;
  while (!stored.empty()) {
    const size_t end = std::min(stored.find('\0'), stored.size());
    const std::string_view line = stored.substr(0, end);
    stored.remove_prefix(std::min(end + 1, stored.size()));
    in_section = in_section || line.starts_with(".section");
    if (in_section) {
      in_section = line.substr(0, line.find("//")).find('}') == std::string_view::npos;
    } else if (const size_t debug = line.starts_with(".target") ? line.find("debug") : 0;
               debug != 0 && debug != std::string_view::npos) {
      text += line.substr(0, line.rfind(',', debug));
      text += line.substr(debug + std::string_view("debug").size());
    } else {
      text += line;
    }
    text += '\n';
  }
  return text;
}

}  // namespace

Cubin::Cubin(std::string_view bytes) : bytes_(bytes) {
  if (read_elf_header(bytes).e_machine != EM_CUDA) {
    throw ImageError("this ELF file is not a cubin");
  }
}

Architecture Cubin::architecture() const {
  const Elf64_Ehdr header = read_elf_header(bytes_);
  if (header.e_ident[EI_ABIVERSION] < kNewAbi) {
    return {header.e_flags & 0xFF, (header.e_flags & kOldSpecificFlag) != 0 ? 'a' : '\0'};
  }
  const uint32_t sm = (header.e_flags >> 8) & 0xFF;
  if ((header.e_flags & kNewSpecificFlag) != 0 ||
      has_specific_attribute(section_named(read_elf_sections(bytes_), ".nv.compat"))) {
    return {sm, 'a'};
  }
  // Only the command line tells a family target from a plain one.
  const Architecture family{sm, 'f'};
  const std::vector<std::string> options = assembler_options();
  return std::ranges::find(options, family.name()) != options.end() ? family : Architecture{sm};
}

std::vector<std::string> Cubin::kernels() const {
  std::vector<std::string> names;
  for (const auto& [symbol, name] : read_elf_symbols(read_elf_sections(bytes_))) {
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & kKernelSymbol) != 0 &&
        symbol.st_shndx != SHN_UNDEF) {
      names.emplace_back(name);
    }
  }
  return names;
}

std::optional<std::string_view> Cubin::code(std::string_view function) const {
  const std::string wanted = ".text." + std::string(function);
  for (const ElfSection& section : read_elf_sections(bytes_)) {
    if (section.name == wanted) return section.bytes;
  }
  return std::nullopt;
}

std::vector<Cubin::Section> Cubin::sections() const {
  std::vector<Section> result;
  for (const ElfSection& section : read_elf_sections(bytes_)) {
    result.push_back({section.name, section.bytes});
  }
  return result;
}

std::vector<std::string> Cubin::assembler_options() const {
  std::istringstream line{
      std::string(ptxas_command_line(section_named(read_elf_sections(bytes_), ".note.nv.tkinfo")))};
  return {std::istream_iterator<std::string>(line), {}};
}

std::vector<std::string> Cubin::embedded_modules() const {
  const std::vector<ElfSection> all = read_elf_sections(bytes_);
  std::set<std::string_view> seen;
  std::vector<std::string> modules;
  for (const ElfSection& section : all) {
    if (section.name.find("nv_debug_ptx_txt") == std::string_view::npos) continue;
    if (!seen.insert(section.bytes).second) continue;
    std::string text = restore_ptx(section.bytes);
    if (identify(text) == ImageKind::kPtx) {
      modules.push_back(with_source_lines(std::move(text), section.name, all));
    }
  }
  return modules;
}

std::optional<std::string> Cubin::embedded_ptx() const {
  std::vector<std::string> modules = embedded_modules();
  if (modules.empty()) return std::nullopt;
  return std::move(modules.front());
}

}  // namespace ptxparse
