#include "injector/analysis/merged_accesses.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <vector>

#include "ptxparse/facts.h"
#include "ptxparse/machine_code.h"
#include "ptxparse/parser.h"
#include "ptxparse/printer.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using Kind = MachineAccess::Kind;

struct AssembledAccess {
  const Instruction* instruction = nullptr;
  MemoryAccess written;
  uint32_t line = 0;               ///< In the text that was assembled.
  std::multiset<uint32_t> widths;  ///< Of the machine instructions on that line.

  const Operand& address() const { return instruction->operands[written.address]; }
  bool is_removed() const { return widths.empty(); }
  bool is_widened() const { return !is_removed() && *widths.rbegin() > written.bytes; }
  bool has_several_widths() const { return !is_removed() && *widths.begin() != *widths.rbegin(); }
};

/// The loads, or the stores, of one basic block.
using Neighbours = std::vector<AssembledAccess>;

/// `printed` has the same instructions as the slice, in the same order.
std::vector<Neighbours> groups_of(const Slice& slice, const Module& printed) {
  std::vector<Neighbours> all;
  for (const FunctionView& view : slice.functions) {
    std::map<std::tuple<BlockId, AccessKind>, Neighbours> groups;
    auto copy = printed.find_function(view.function.name)->body.begin();
    for (const auto& [at, instruction] : view.instructions()) {
      while (!std::holds_alternative<Instruction>(*copy)) ++copy;
      const uint32_t line = std::get<Instruction>(*copy++).position.line;
      const std::optional<MemoryAccess> access = memory_access(instruction);
      if ((instruction.opcode != "ld" && instruction.opcode != "st") || !access || access->size ||
          (access->space != Space::kShared && access->space != Space::kGeneric)) {
        continue;
      }
      groups[{view.cfg.block_of(at), access->kind}].push_back({&instruction, *access, line});
    }
    for (auto& [key, group] : groups) all.push_back(std::move(group));
  }
  return all;
}

/// Whether the removed accesses account for the widened ones. If not, ptxas has probably unrolled a
/// loop and merged an access with its own later iterations.
bool merges_are_explained(const Neighbours& group) {
  uint64_t written = 0;
  uint64_t running = 0;
  for (const AssembledAccess& access : group) {
    if (access.has_several_widths()) return false;
    if (access.is_widened()) running += *access.widths.begin();
    if (access.is_widened() || access.is_removed()) written += access.written.bytes;
  }
  return running < 2 * written;  // Three neighbours may be loaded as four.
}

void classify(const Neighbours& group, MachineAccesses& result) {
  const bool has_merges = std::ranges::any_of(group, &AssembledAccess::is_widened);
  const bool is_understood = !has_merges || merges_are_explained(group);
  for (const AssembledAccess& access : group) {
    if (!is_understood) {
      result[access.instruction] = {Kind::Unknown};
    } else if (access.is_removed()) {
      if (has_merges && access.written.space == Space::kShared) {
        result[access.instruction] = {Kind::Merged};
      }
    } else if (access.is_widened() || access.widths.size() == 1) {
      result[access.instruction] = {Kind::Runs, *access.widths.begin()};
    }
  }
}

/// Without ptxas, assume that any two neighbours may be merged.
void mark_neighbours_unknown(Neighbours group, MachineAccesses& result) {
  std::ranges::sort(group, {}, [](const AssembledAccess& access) {
    return std::tie(access.address().name, access.address().value);
  });
  for (size_t i = 1; i < group.size(); ++i) {
    const Operand& earlier = group[i - 1].address();
    const int64_t distance = group[i].address().value - earlier.value;
    if (earlier.name == group[i].address().name && distance > 0 && distance < kWidestAccess &&
        !group[i].instruction->has("volatile")) {
      result[group[i - 1].instruction] = result[group[i].instruction] = {Kind::Unknown};
    }
  }
}

}  // namespace

MachineAccesses find_machine_accesses(const Slice& slice, const Module& unprobed,
                                      const AssembleWithLines& assemble) {
  const std::string text = print(unprobed);
  const std::optional<std::string> cubin = assemble ? assemble(text) : std::nullopt;
  std::map<uint32_t, std::multiset<uint32_t>> widths;
  if (cubin) {
    for (const SharedAccess& access : shared_accesses(*cubin)) {
      widths[access.ptx_line].insert(access.bytes);
    }
  }
  MachineAccesses result;
  for (Neighbours& group : groups_of(slice, parse(text))) {
    for (AssembledAccess& access : group) access.widths = widths[access.line];
    cubin ? classify(group, result) : mark_neighbours_unknown(std::move(group), result);
  }
  return result;
}

}  // namespace ptxprobe::injector
