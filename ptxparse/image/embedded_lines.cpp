// Joining a cubin's two line tables: one leads from machine code to PTX, the other to source.
//
// ptxas blanks each `.loc` line, so the instructions between two empty lines, called a group here,
// had one location. Each machine instruction votes for the location of its group. A group that left
// no code gets no `.loc`, and so continues the one before.
#include "ptxparse/image/embedded_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "ptxparse/image.h"
#include "ptxparse/image/line_table.h"
#include "ptxparse/limits.h"
#include "ptxparse/parser.h"

namespace ptxparse {
namespace {

// ptxas requires a name with each `inlined_at`. Nothing reads it, so all share an empty one.
constexpr std::string_view kFunctionName = "$L__ptxparse_inlined";
// Bounds the text that a damaged table can make.
constexpr size_t kMaxFrames = 256;

/// A location and the calls that it was inlined through, outermost first.
using Frames = std::vector<SourcePoint>;

/// Code that the compiler makes up inherits the location of whatever was scheduled before it, so
/// a row that starts at the code counts for more than any number of rows that reach into it.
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

Frames frames_of(const LineSequence& sequence, const LineRow& innermost) {
  Frames frames;
  for (const LineRow* row = &innermost;; row = &sequence.rows[row->caller - 1]) {
    if (row->file == 0 || frames.size() == kMaxFrames) return {};
    frames.push_back({static_cast<uint32_t>(row->file), row->line, 0});
    if (row->caller == 0) return {frames.rbegin(), frames.rend()};
  }
}

/// Finds the source of machine code.
class SourceIndex {
 public:
  explicit SourceIndex(const LineTable& table) {
    for (const LineSequence& sequence : table.sequences) {
      by_end_[{sequence.section, sequence.end}] = &sequence;
    }
  }

  void vote(uint32_t section, uint64_t address, Group& group) const {
    const auto found = by_end_.upper_bound({section, address});
    if (found == by_end_.end() || found->second->section != section) return;
    const LineRow* row = last_up_to(found->second->rows, address, &LineRow::address);
    if (row == nullptr) return;
    Frames frames = frames_of(*found->second, *row);
    if (frames.empty()) return;
    Votes& votes = group.votes[std::move(frames)];
    ++(row->address == address ? votes.stated : votes.inherited);
  }

 private:
  std::map<std::pair<uint32_t, uint64_t>, const LineSequence*> by_end_;
};

void collect_votes(const LineTable& to_ptx, const LineTable& to_source, std::string_view module,
                   std::vector<Group>& groups) {
  const SourceIndex index(to_source);
  for (const LineSequence& sequence : to_ptx.sequences) {
    for (const LineRow& row : sequence.rows) {
      // Only relocatable code names its PTX's section, since a link brings several together.
      if (!module.ends_with(to_ptx.files[row.file])) continue;
      if (last_up_to(sequence.rows, row.address, &LineRow::address) != &row) continue;
      Group* group = last_up_to(groups, row.line, &Group::first_line);
      if (group != nullptr && row.line <= group->last_line) {
        index.vote(sequence.section, row.address, *group);
      }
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

/// ptxas copies a path into its table with the escapes that it had, so they are left in.
std::string file_directive(uint32_t index, std::string path) {
  std::ranges::replace_if(path, [](unsigned char c) { return c < ' ' || c == '"'; }, '?');
  if (path.ends_with('\\')) path.back() = '?';
  return fmt::format(".file {} \"{}\"\n", index, path);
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
  for (const uint32_t file : used_files) text += file_directive(file, files[file]);
  if (has_inlining) text += fmt::format(".section .debug_str {{ {}: .b8 0 }}\n", kFunctionName);
  return text;
}

}  // namespace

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

}  // namespace ptxparse
