// Running DWARF line programs.
#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/source_map.h"

namespace ptxparse {
namespace {

// The DWARF opcodes that affect addresses, files and lines. The header tells how to skip the rest.
constexpr uint8_t kExtended = 0;
constexpr uint8_t kCopy = 1;
constexpr uint8_t kAdvanceAddress = 2;
constexpr uint8_t kAdvanceLine = 3;
constexpr uint8_t kSetFile = 4;
constexpr uint8_t kConstantAdvance = 8;
constexpr uint8_t kFixedAdvance = 9;

constexpr uint8_t kEndSequence = 1;
constexpr uint8_t kSetAddress = 2;
constexpr uint8_t kInlinedCall = 0x90;  // NVIDIA's. Its first operand is the caller's row.

// Limits memory, since each file's path holds a copy of its folder's.
constexpr size_t kMaxFolderBytes = 4096;
constexpr size_t kMaxFiles = 1 << 16;

void require(bool holds) {
  if (!holds) throw ImageError("the cubin is corrupt: its line table cannot be read");
}

class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }
  const char* position() const { return rest_.data(); }

  std::string_view take(uint64_t size) {
    const std::string_view part = slice(rest_, 0, size, "a line table");
    rest_.remove_prefix(size);
    return part;
  }

  template <typename T>
  T fixed() {
    return read_at<T>(take(sizeof(T)), 0, "a line table");
  }

  std::string_view string() {
    const std::string_view text = string_at(rest_, 0);
    take(text.size() + 1);
    return text;
  }

  /// A LEB128 number. A negative one comes in two's complement.
  uint64_t number(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
      require(shift < 64);
      const auto byte = fixed<uint8_t>();
      value |= uint64_t{byte & 0x7FU} << shift;
      if ((byte & 0x80) != 0) continue;
      return is_signed && (byte & 0x40) != 0 ? value | ~uint64_t{0x7F} << shift : value;
    }
  }

 private:
  std::string_view rest_;
};

struct CodeAddress {
  uint32_t section = 0;
  uint64_t offset = 0;
};

/// The target of each relocated field of a line table, keyed by a pointer to the field.
using Relocations = std::map<const char*, CodeAddress>;

Relocations relocations_of(const std::vector<ElfSection>& sections, size_t target) {
  Relocations result;
  for (const ElfSection& section : sections) {
    const Elf64_Shdr& header = section.header;
    const bool has_addend = header.sh_type == SHT_RELA;
    if ((!has_addend && header.sh_type != SHT_REL) || header.sh_info != target) continue;
    require(header.sh_link < sections.size());
    for (Cursor entries(section.bytes); !entries.done();) {
      const auto entry = entries.fixed<Elf64_Rel>();
      const std::string_view field = slice(sections[target].bytes, entry.r_offset, 4, "a field");
      const uint64_t addend =
          has_addend ? entries.fixed<uint64_t>() : read_at<uint32_t>(field, 0, "a field");
      const auto symbol =
          read_at<Elf64_Sym>(sections[header.sh_link].bytes,
                             ELF64_R_SYM(entry.r_info) * sizeof(Elf64_Sym), "a symbol");
      result[field.data()] = {symbol.st_shndx, symbol.st_value + addend};
    }
  }
  return result;
}

/// ptxas cuts a path at its last slash or backslash, even one that starts an octal escape. The
/// folder then ends in the middle of a UTF-8 character.
const char* separator_after(std::string_view folder) {
  const std::string path = unescape_path(folder);
  int continuations = 0;
  auto byte = path.rbegin();
  for (; byte != path.rend() && (*byte & 0xC0) == 0x80; ++byte) ++continuations;
  if (byte != path.rend() && std::countl_one(static_cast<uint8_t>(*byte)) > continuations + 1) {
    return "\\";
  }
  return folder.ends_with('/') ? "" : "/";
}

/// One unit: a header and the program that follows it.
class Unit {
 public:
  Unit(std::string_view bytes, const Relocations& relocations, LineTable& table)
      : program_(bytes), relocations_(relocations), table_(table) {
    const auto version = program_.fixed<uint16_t>();
    require(version == 2 || version == 3);
    Cursor header(program_.take(program_.fixed<uint32_t>()));
    address_step_ = header.fixed<uint8_t>();
    header.take(1);  // default_is_stmt
    line_base_ = header.fixed<int8_t>();
    line_range_ = header.fixed<uint8_t>();
    first_special_ = header.fixed<uint8_t>();
    require(line_range_ != 0 && first_special_ != 0);
    operand_counts_ = header.take(first_special_ - 1);
    read_files(header);
  }

  void run() {
    while (!program_.done()) {
      const auto opcode = program_.fixed<uint8_t>();
      if (opcode < first_special_) {
        run_standard(opcode);
        continue;
      }
      advance((opcode - first_special_) / line_range_);
      row_.line += line_base_ + (opcode - first_special_) % line_range_;
      add_row();
    }
  }

 private:
  void read_files(Cursor& header) {
    std::vector<std::string> folders = {""};
    for (auto name = header.string(); !name.empty(); name = header.string()) {
      require(name.size() <= kMaxFolderBytes);
      folders.push_back(std::string(name) + separator_after(name));
    }
    earlier_files_ = table_.files.size() - 1;
    for (auto name = header.string(); !name.empty(); name = header.string()) {
      const uint64_t folder = header.number();
      require(folder < folders.size() && table_.files.size() <= kMaxFiles);
      table_.files.push_back(folders[name.starts_with('/') ? 0 : folder] + std::string(name));
      header.number();  // Its time
      header.number();  // and size.
    }
  }

  void run_standard(uint8_t opcode) {
    switch (opcode) {
      case kExtended: return run_extended(Cursor(program_.take(program_.number())));
      case kCopy: return add_row();
      case kAdvanceAddress: return advance(program_.number());
      case kConstantAdvance: return advance((UINT8_MAX - first_special_) / line_range_);
      case kFixedAdvance: row_.address += program_.fixed<uint16_t>(); return;
      case kAdvanceLine:
        row_.line += static_cast<uint32_t>(program_.number(/*is_signed=*/true));
        return;
      case kSetFile: row_.file = program_.number(); return;
      default:
        for (char left = operand_counts_[opcode - 1]; left > 0; --left) program_.number();
    }
  }

  void run_extended(Cursor operation) {
    const auto opcode = operation.fixed<uint8_t>();
    if (opcode == kInlinedCall) {
      row_.caller = operation.number();
    } else if (opcode == kSetAddress) {
      const auto found = relocations_.find(operation.position());
      const CodeAddress address = found == relocations_.end() ? CodeAddress{} : found->second;
      sequence_.section = address.section;
      row_.address = address.offset;
    } else if (opcode == kEndSequence) {
      sequence_.end = row_.address;
      // Code that the linker dropped keeps its rows but has no section.
      if (sequence_.section != SHN_UNDEF && !sequence_.rows.empty()) {
        require(std::ranges::is_sorted(sequence_.rows, {}, &LineRow::address));
        table_.sequences.push_back(std::move(sequence_));
      }
      sequence_ = {};
      row_ = kFirstRow;
    }
  }

  void advance(uint64_t steps) { row_.address += steps * address_step_; }

  void add_row() {
    require(row_.caller <= sequence_.rows.size() &&
            row_.file < table_.files.size() - earlier_files_);
    sequence_.rows.push_back(row_);
    if (row_.file != 0) sequence_.rows.back().file += earlier_files_;
  }

  static constexpr LineRow kFirstRow = {.file = 1, .line = 1};

  Cursor program_;
  const Relocations& relocations_;
  LineTable& table_;

  uint8_t address_step_ = 0;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  uint8_t first_special_ = 0;
  std::string_view operand_counts_;
  size_t earlier_files_ = 0;  ///< Files in the units before this one.

  LineRow row_ = kFirstRow;  ///< Its file is counted within this unit.
  LineSequence sequence_;
};

}  // namespace

LineTable read_line_table(const std::vector<ElfSection>& sections, std::string_view name) {
  LineTable table;
  const auto section = std::ranges::find(sections, name, &ElfSection::name);
  if (section == sections.end()) return table;
  const Relocations relocations = relocations_of(sections, section - sections.begin());
  for (Cursor units(section->bytes); !units.done();) {
    Unit(units.take(units.fixed<uint32_t>()), relocations, table).run();
  }
  return table;
}

std::vector<SourcePoint> frames_of(const LineSequence& sequence, const LineRow& innermost) {
  constexpr size_t kMaxFrames = 256;  // Limits the `.loc` text that a damaged table can produce.
  std::vector<SourcePoint> frames;
  for (const LineRow* row = &innermost;; row = &sequence.rows[row->caller - 1]) {
    if (row->file == 0 || frames.size() == kMaxFrames) return {};
    frames.push_back({static_cast<uint32_t>(row->file), row->line, 0});
    if (row->caller == 0) return {frames.rbegin(), frames.rend()};
  }
}

std::string as_file_string(std::string path) {
  std::ranges::replace_if(path, [](unsigned char c) { return c < ' ' || c == '"'; }, '?');
  if (path.ends_with('\\')) path.back() = '?';
  return path;
}

}  // namespace ptxparse
