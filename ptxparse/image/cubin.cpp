// Reads what ptxas records in a cubin: architecture, kernels, options, and the PTX with its lines.
#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <sstream>
#include <utility>

#include "ptxparse/image.h"
#include "ptxparse/image/elf_file.h"
#include "ptxparse/limits.h"
#include "ptxparse/parser.h"

namespace ptxparse {
namespace {

// From this ABI version on, e_flags holds the SM in its second byte rather than its first.
constexpr uint8_t kNewAbi = 8;
constexpr uint32_t kOldSpecificFlag = 0x800;
constexpr uint32_t kNewSpecificFlag = 0x8;  // CUDA 13 uses an attribute in .nv.compat instead.
constexpr uint8_t kSpecificAttribute = 9;

constexpr uint32_t kToolNote = 2000;

/// The body of a `.note.nv.tkinfo` note. The fields are offsets into the strings that follow it.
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
  for (const auto& [id, value] : read_nv_attributes(compat)) {
    if (id == kSpecificAttribute) return read_at<uint8_t>(value, 0, "a .nv.compat attribute") != 0;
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
/// `.file` and data lines, which leaves debug sections of bare labels and a `debug` target with no
/// debug information. ptxas would reject both, so they are removed.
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

// Source lines are recovered by joining a cubin's two line tables, which map machine code to PTX
// and to source. ptxas blanks each `.loc` line, so the instructions between two empty lines, called
// a group here, had one location. Each machine instruction votes for the location of its group. A
// group that left no code gets no `.loc`, and so continues the one before.

// ptxas requires a name with each `inlined_at`. Nothing reads it, so all share an empty one.
constexpr std::string_view kFunctionName = "$L__ptxparse_inlined";

/// A location and the calls that it was inlined through, outermost first.
using Frames = std::vector<SourcePoint>;

/// Compiler-generated code inherits the location of the instruction scheduled before it. So a row
/// that starts at an instruction (`stated`) outweighs any number that merely cover one.
struct Votes {
  uint32_t stated = 0;
  uint32_t inherited = 0;

  auto operator<=>(const Votes&) const = default;
};

struct Group {
  uint32_t first_line = 0;
  uint32_t last_line = 0;
  size_t offset = 0;  ///< Of its first instruction in the text.
  std::map<Frames, Votes> votes;
};

std::vector<Group> find_groups(std::string_view ptx) {
  std::vector<size_t> starts = {0, 0};  // By line number.
  for (size_t at = ptx.find('\n'); at != std::string_view::npos; at = ptx.find('\n', at + 1)) {
    starts.push_back(at + 1);
  }
  const auto has_empty_line = [&](uint32_t from, uint32_t to) {
    return ptx.substr(starts[from], starts[to] - starts[from]).find("\n\n") != std::string::npos;
  };

  std::vector<Group> groups;
  for (const Item& item : parse(ptx).items) {
    const auto* function = std::get_if<Function>(&item);
    if (function == nullptr) continue;
    bool is_first = true;
    for (const Statement& statement : function->body) {
      const auto* instruction = std::get_if<Instruction>(&statement);
      if (instruction == nullptr) continue;
      const auto [line, column] = instruction->position;
      if (is_first || has_empty_line(groups.back().last_line, line)) {
        // The prologue's code is attributed to the function's opening brace.
        groups.push_back({.first_line = is_first ? function->position.line : line,
                          .offset = starts[line] + column - 1});
      }
      groups.back().last_line = line;
      is_first = false;
    }
  }
  return groups;
}

/// The last element of `sorted` whose key is at most `key`, or null.
template <typename Range, typename Key, typename Projection>
auto* last_up_to(Range& sorted, Key key, Projection projection) {
  const auto after = std::ranges::upper_bound(sorted, key, {}, projection);
  return after == sorted.begin() ? nullptr : &*std::prev(after);
}

void collect_votes(const LineTable& to_ptx, const LineTable& to_source, std::string_view module,
                   std::vector<Group>& groups) {
  std::map<std::pair<uint32_t, uint64_t>, const LineSequence*> by_end;
  for (const LineSequence& sequence : to_source.sequences) {
    by_end[{sequence.section, sequence.end}] = &sequence;
  }
  for (const LineSequence& sequence : to_ptx.sequences) {
    for (const LineRow& row : sequence.rows) {
      // Only relocatable code names its PTX's section, since a link brings several together.
      if (!module.ends_with(to_ptx.files[row.file])) continue;
      if (last_up_to(sequence.rows, row.address, &LineRow::address) != &row) continue;
      Group* group = last_up_to(groups, row.line, &Group::first_line);
      if (group == nullptr || row.line > group->last_line) continue;
      const auto found = by_end.upper_bound({sequence.section, row.address});
      if (found == by_end.end() || found->second->section != sequence.section) continue;
      const LineRow* source = last_up_to(found->second->rows, row.address, &LineRow::address);
      Frames frames = source != nullptr ? frames_of(*found->second, *source) : Frames();
      if (frames.empty()) continue;
      Votes& votes = group->votes[std::move(frames)];
      ++(source->address == row.address ? votes.stated : votes.inherited);
    }
  }
}

std::string loc_directives(const Frames& frames) {
  std::string text;
  for (size_t i = 0; i < frames.size(); ++i) {
    text += fmt::format(".loc {} {} 0", frames[i].file, frames[i].line);
    if (i > 0) {
      text += fmt::format(", function_name {}, inlined_at {} {} 0", kFunctionName,
                          frames[i - 1].file, frames[i - 1].line);
    }
    text += ' ';
  }
  return text;
}

// A `.loc` goes on its instruction's own line: an empty line can lie inside a statement.
std::string annotate(std::string_view ptx, const std::vector<Group>& groups,
                     const std::vector<std::string>& files) {
  std::string text;
  size_t copied = 0;
  std::set<uint32_t> used_files;
  bool has_inlining = false;
  for (const Group& group : groups) {
    if (group.votes.empty()) continue;
    const Frames& frames = std::ranges::max_element(group.votes, {}, [](const auto& each) {
                             return each.second;
                           })->first;
    text += ptx.substr(copied, group.offset - copied);
    copied = group.offset;
    text += loc_directives(frames);
    if (text.size() + ptx.size() - copied > kMaxPtxBytes) return std::string(ptx);
    for (const SourcePoint& frame : frames) used_files.insert(frame.file);
    has_inlining = has_inlining || frames.size() > 1;
  }
  text += ptx.substr(copied);
  for (const uint32_t file : used_files)
    text += fmt::format(".file {} \"{}\"\n", file, as_file_string(files[file]));
  if (has_inlining) text += fmt::format(".section .debug_str {{ {}: .b8 0 }}\n", kFunctionName);
  return text;
}

/// `ptx`, which came from the section `name`, with `.loc` and `.file` directives worked out from
/// the line tables in `sections`. Every statement stays on its line. If the tables are absent or
/// damaged, or `ptx` doesn't parse, it is returned as it is.
std::string with_source_lines(std::string ptx, std::string_view name,
                              const std::vector<ElfSection>& sections) {
  try {
    const LineTable to_source = read_line_table(sections, ".debug_line");
    if (to_source.sequences.empty()) return ptx;
    std::vector<Group> groups = find_groups(ptx);
    collect_votes(read_line_table(sections, ".nv_debug_line_sass"), to_source, name, groups);
    return annotate(ptx, groups, to_source.files);
  } catch (const ImageError&) {
    return ptx;
  } catch (const ParseError&) {
    return ptx;
  }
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
  for (const ElfSymbol& symbol : read_elf_symbols(read_elf_sections(bytes_))) {
    if (is_kernel_symbol(symbol)) names.emplace_back(symbol.name);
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
