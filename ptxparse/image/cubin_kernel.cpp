#include "ptxparse/cubin_kernel.h"

#include <algorithm>
#include <array>

#include "ptxparse/image/elf_file.h"

namespace ptxparse {
namespace {

/// The records of `.nv.info` sections. NVIDIA's tools print them as EIATTR_*.
// clang-format off
enum InfoId : uint8_t {
  kMaxThreads = 0x05, kParameterBank = 0x0a, kRequiredThreads = 0x10, kMinStackSize = 0x12,
  kParameterInfo = 0x17, kMemberMaskOffsets = 0x28, kMemberMaskRegisters = 0x29,
  kRegisterCount = 0x2f, kBranchTargets = 0x34, kClusterSize = 0x3d, kExplicitCluster = 0x3e,
  kMaxClusterRank = 0x3f, kLargeParameterInfo = 0x45,
};
/// Lists of instructions for debuggers, workarounds, and resources that ptxas works out anew.
constexpr auto kHarmlessInfo = std::to_array<uint8_t>({
    0x04, 0x0f, 0x19, 0x1b, 0x1c, 0x1d, 0x1e, 0x25, 0x27, 0x2a, 0x2b, 0x2d, 0x2e, 0x30, 0x31, 0x35,
    0x36, 0x37, 0x38, 0x39, 0x44, 0x46, 0x4a, 0x4c, 0x50, 0x54, 0x55, 0x5f});
// clang-format on

constexpr uint8_t kManagedSymbol = 0x04;  // In st_other.
constexpr uint8_t kCudaObject = 13;       // The type of a variable's symbol before linking.

uint32_t word_at(std::string_view bytes, uint64_t index) {
  return read_at<uint32_t>(bytes, 4 * index, "a kernel's attribute");
}

class KernelReader {
 public:
  KernelReader(std::string_view cubin, std::string_view name)
      : sections_(read_elf_sections(cubin)), symbols_(read_elf_symbols(sections_)) {
    kernel_.name = name;
    kernel_.architecture = Cubin(cubin).architecture();
  }

  std::optional<CubinKernel> read() {
    const auto symbol = std::ranges::find_if(symbols_, [&](const ElfSymbol& each) {
      return each.name == kernel_.name && is_kernel_symbol(each);
    });
    if (symbol == symbols_.end()) return std::nullopt;
    const uint32_t text = symbol->entry.st_shndx;
    kernel_.code = section(text).bytes;
    kernel_.has_code_relocations = !relocations(text).empty();
    if (const ElfSection* shared = find(".nv.shared." + kernel_.name)) {
      kernel_.shared_bytes = std::min<uint64_t>(shared->header.sh_size, UINT32_MAX);
    }
    if (const ElfSection* bank = find(".nv.constant2." + kernel_.name))
      kernel_.literals = bank->bytes;
    if (const ElfSection* bank = find(".nv.constant4")) {
      kernel_.addresses = relocations(bank - sections_.data());
    }
    read_resources(symbol - symbols_.begin());
    read_attributes();
    read_symbols(text);
    read_lines(text);
    return std::move(kernel_);
  }

 private:
  const ElfSection& section(uint32_t index) const {
    if (index >= sections_.size()) throw ImageError("a symbol lies in no section");
    return sections_[index];
  }

  const ElfSection* find(std::string_view name) const {
    const auto found = std::ranges::find(sections_, name, &ElfSection::name);
    return found == sections_.end() ? nullptr : &*found;
  }

  std::string_view required(const std::string& name) const {
    if (const ElfSection* found = find(name)) return found->bytes;
    throw ImageError("the cubin lacks a kernel's attributes");
  }

  std::map<uint64_t, CubinKernel::Relocation> relocations(uint32_t target) const {
    std::map<uint64_t, CubinKernel::Relocation> all;
    for (const ElfSection& table : sections_) {
      const bool has_addends = table.header.sh_type == SHT_RELA;
      if (table.header.sh_info != target || (!has_addends && table.header.sh_type != SHT_REL))
        continue;
      const size_t step = has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
      for (uint64_t at = 0; at < table.bytes.size(); at += step) {
        const auto entry = read_at<Elf64_Rel>(table.bytes, at, "a relocation");
        const uint32_t symbol = ELF64_R_SYM(entry.r_info);
        if (symbol >= symbols_.size()) throw ImageError("a relocation names no symbol");
        all[entry.r_offset] = {
            symbol, has_addends
                        ? read_at<Elf64_Rela>(table.bytes, at, "a relocation").r_addend
                        : read_at<int64_t>(section(target).bytes, entry.r_offset, "an addend")};
      }
    }
    return all;
  }

  /// The module's own records each start with the index of a function's symbol.
  void read_resources(uint32_t symbol) {
    for (const auto& [id, value] : read_nv_attributes(required(".nv.info"))) {
      if ((id != kRegisterCount && id != kMinStackSize) || word_at(value, 0) != symbol) continue;
      (id == kRegisterCount ? kernel_.registers : kernel_.stack_bytes) = word_at(value, 1);
    }
  }

  void read_attributes() {
    std::string mask_offsets;
    std::string mask_registers;
    for (const auto& [id, value] : read_nv_attributes(required(".nv.info." + kernel_.name))) {
      switch (id) {
        case kMaxThreads: add_directive("maxntid", value); break;
        case kRequiredThreads: add_directive("reqntid", value); break;
        case kClusterSize: add_directive("reqnctapercluster", value); break;
        case kExplicitCluster: add_directive("explicitcluster", {}); break;
        case kMaxClusterRank: add_directive("maxclusterrank", value); break;
        case kParameterBank: kernel_.parameter_base = word_at(value, 1) & 0xFFFF; break;
        case kParameterInfo:
          kernel_.parameters.push_back({word_at(value, 1) >> 16, word_at(value, 2) >> 18});
          break;
        case kLargeParameterInfo:
          kernel_.parameters.push_back({word_at(value, 1) >> 16, word_at(value, 2) & 0xFFFF});
          break;
        case kMemberMaskOffsets: mask_offsets += value; break;
        case kMemberMaskRegisters: mask_registers += value; break;
        case kBranchTargets: read_jump_tables(value); break;
        default:
          if (std::ranges::count(kHarmlessInfo, id) == 0) kernel_.unknown_attributes.push_back(id);
      }
    }
    std::ranges::sort(kernel_.parameters, {}, &CubinKernel::Parameter::offset);
    for (size_t i = 0; i < mask_offsets.size() / 4; ++i) {
      kernel_.member_masks[word_at(mask_offsets, i)] = word_at(mask_registers, i);
    }
  }

  void add_directive(const char* name, std::string_view words) {
    FunctionDirective& directive = kernel_.directives.emplace_back(FunctionDirective{name});
    for (size_t i = 0; i < words.size() / 4; ++i) directive.values.push_back(word_at(words, i));
  }

  /// Each is the branch's offset, an unused word, a count, and that many targets.
  void read_jump_tables(std::string_view words) {
    for (uint64_t at = 0; at < words.size() / 4;) {
      std::vector<uint32_t>& targets = kernel_.jump_tables[word_at(words, at)];
      const uint64_t end = at + 3 + word_at(words, at + 2);
      for (at += 3; at < end; ++at) targets.push_back(word_at(words, at));
    }
  }

  void read_symbols(uint32_t text) {
    using Kind = CubinKernel::SymbolKind;
    std::map<uint32_t, std::map<uint64_t, CubinKernel::Relocation>> addresses;  // By section.
    for (const auto& [entry, name] : symbols_) {
      CubinKernel::Symbol& symbol = kernel_.symbols.emplace_back();
      symbol.name = name;
      const uint8_t type = ELF64_ST_TYPE(entry.st_info);
      if (type == STT_FUNC && entry.st_shndx == SHN_UNDEF) symbol.kind = Kind::kExternalFunction;
      if (type == STT_FUNC && entry.st_shndx == text && entry.st_value != 0) {
        kernel_.subroutines[entry.st_value] = name.substr(name.rfind('$') + 1);
      }
      if ((type != STT_OBJECT && type != kCudaObject) || entry.st_shndx >= sections_.size())
        continue;
      const ElfSection& home = sections_[entry.st_shndx];
      if (!home.name.starts_with(".nv.global") && home.name != ".nv.constant3") continue;
      symbol.kind = home.name == ".nv.constant3" ? Kind::kConstant : Kind::kGlobal;
      symbol.offset = entry.st_value;
      symbol.bytes = entry.st_size;
      symbol.is_managed = (entry.st_other & kManagedSymbol) != 0;
      if (home.bytes.empty()) continue;
      symbol.initial = slice(home.bytes, entry.st_value, entry.st_size, "a variable");
      const auto [inside, is_new] = addresses.try_emplace(entry.st_shndx);
      if (is_new) inside->second = relocations(entry.st_shndx);
      // Each relocation moves to one variable, so overlapping ones cannot multiply them.
      auto& left = inside->second;
      for (auto each = left.lower_bound(symbol.offset);
           each != left.end() && each->first < symbol.offset + symbol.bytes;
           each = left.erase(each)) {
        symbol.addresses[each->first - symbol.offset] = each->second;
      }
    }
  }

  void read_lines(uint32_t text) {
    LineTable table = read_line_table(sections_, ".debug_line");
    for (const LineSequence& sequence : table.sequences) {
      if (sequence.section != text) continue;
      for (const LineRow& row : sequence.rows)
        kernel_.lines[row.address] = frames_of(sequence, row);
    }
    for (std::string& path : table.files) kernel_.files.push_back(as_file_string(std::move(path)));
  }

  const std::vector<ElfSection> sections_;
  const std::vector<ElfSymbol> symbols_;
  CubinKernel kernel_;
};

}  // namespace

std::optional<CubinKernel> read_cubin_kernel(std::string_view cubin, std::string_view kernel) {
  return KernelReader(cubin, kernel).read();
}

}  // namespace ptxparse
