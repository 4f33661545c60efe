#include "injector/analysis/placement.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "injector/analysis/async.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// In statements. A probe's saved operands occupy registers until it runs.
constexpr size_t kMaxOptionalSink = 64;

std::vector<size_t> first_free_points(size_t statements, const std::vector<Span>& spans) {
  std::vector<int> opened(statements + 2);
  for (const Span& span : spans) {
    ++opened[span.first + 1];
    --opened[span.last + 1];
  }
  std::vector<size_t> free(statements + 1, statements);
  int open = 0;
  for (size_t point = statements; point-- > 0;) {
    open -= opened[point + 1];
    free[point] = open == 0 ? point : free[point + 1];
  }
  return free;
}

void add_call_sequences(const FunctionView& view, const BasicBlock& block, std::vector<Span>& out) {
  std::map<std::string_view, size_t> filled;    // An argument, and the first store to it.
  std::map<std::string_view, size_t> returned;  // A result, and its call.
  for (const auto& [at, instruction] : view.instructions(block)) {
    if (const auto call = call_parts(instruction)) {
      for (const Operand& argument : call->arguments) {
        if (auto store = filled.extract(argument.name)) out.push_back({store.mapped(), at});
      }
      for (const Operand& result : call->returns) returned[result.name] = at;
    } else if (const auto access = memory_access(instruction);
               access && access->space == Space::kParam) {
      const std::string& name = instruction.operands[access->address].name;
      if (access->kind == AccessKind::kStore) {
        filled.emplace(name, at);
      } else if (const auto found = returned.find(name); found != returned.end()) {
        out.push_back({found->second, at});
      }
    }
  }
}

void add_wgmma_groups(const FunctionView& view, const BasicBlock& block, std::vector<Span>& out) {
  std::optional<size_t> previous;
  for (const auto& [at, instruction] : view.instructions(block)) {
    if (instruction.opcode != "wgmma") continue;
    if (previous) out.push_back({*previous, at});
    previous = waits_for_all_wgmma(instruction) ? std::nullopt : std::optional(at);
  }
}

void add_neighbours(const FunctionView& view, const BasicBlock& block, std::vector<Span>& out) {
  using Line = std::tuple<AccessKind, std::string_view, int64_t>;  // A base and a 16-byte chunk.
  std::map<Line, size_t> latest;
  for (const auto& [at, instruction] : view.instructions(block)) {
    if (is_call(instruction) || instruction.opcode.starts_with("bar")) latest.clear();
    const auto access = memory_access(instruction);
    if (!access || access->kind == AccessKind::kAtomic || access->space == Space::kParam ||
        instruction.has("volatile")) {
      continue;
    }
    const Operand& address = instruction.operands[access->address];
    const auto [entry, is_new] =
        latest.try_emplace({access->kind, address.name, address.value >> 4}, at);
    if (!is_new) out.push_back({std::exchange(entry->second, at), at});
  }
}

std::vector<size_t> last_free_points(const FunctionView& view, const std::vector<size_t>& free,
                                     bool (*stops)(const Instruction&)) {
  std::vector<size_t> latest(view.function.body.size());
  for (const BasicBlock& block : view.cfg.blocks()) {
    size_t last = 0;  // None yet.
    if (!block.terminator && free[block.end] == block.end) last = block.end;
    for (size_t at = block.end; at-- > block.begin;) {
      const Instruction* instruction = view.instruction(at);
      if (instruction != nullptr && stops(*instruction)) last = 0;
      if (last == 0 && free[at] == at) last = at;
      // An empty block's site is at the next block's label, and must not move.
      latest[at] = instruction != nullptr ? last : 0;
    }
  }
  return latest;
}

}  // namespace

Placement::Placement(const FunctionView& view, const std::vector<Span>& fused_pairs,
                     bool is_eager) {
  const size_t statements = view.function.body.size();
  std::vector<Span> spans;
  for (const BasicBlock& block : view.cfg.blocks()) add_call_sequences(view, block, spans);
  outside_call_ = first_free_points(statements, spans);

  spans.insert(spans.end(), fused_pairs.begin(), fused_pairs.end());
  for (const BasicBlock& block : view.cfg.blocks()) add_wgmma_groups(view, block, spans);
  safe_ = first_free_points(statements, spans);

  for (const BasicBlock& block : view.cfg.blocks()) add_neighbours(view, block, spans);
  best_ = is_eager ? safe_ : first_free_points(statements, spans);
  if (is_eager) return;
  latest_ = last_free_points(view, best_, [](const Instruction& instruction) {
    return is_call(instruction) || reconverges_lanes(instruction);
  });
  latest_by_lane_ = last_free_points(view, best_, is_call);
}

size_t Placement::sink(size_t point, bool disruptive) const {
  if (!disruptive) return outside_call_[point];
  return best_[point] - point <= kMaxOptionalSink ? best_[point] : safe_[point];
}

size_t Placement::latest(size_t statement, size_t first, bool is_by_lane) const {
  const std::vector<size_t>& points = is_by_lane ? latest_by_lane_ : latest_;
  return statement < points.size() ? std::max(first, points[statement]) : first;
}

size_t Placement::before_call(size_t statement) const {
  while (outside_call_[statement] != statement) --statement;
  return statement;
}

}  // namespace ptxprobe::injector
