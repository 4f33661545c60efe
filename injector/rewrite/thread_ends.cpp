#include "injector/rewrite/thread_ends.h"

#include <algorithm>

#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;
using When = KernelCode::When;

bool counts_in_registers(const CompiledStep& step) {
  return step.step.pass || uses_accumulators(step.action.storage);
}

/// Whether nothing in the results could tell at which of the two sites a warp has ended.
bool are_equal_warp_exits(const CompiledStep& a, const CompiledStep& b) {
  const auto is_of_any_site = [](const SnippetArg& arg) {
    return !arg.is_from_site() || arg.kind == ArgKind::Guard || arg.kind == ArgKind::Clock ||
           arg.kind == ArgKind::Time || arg.kind == ArgKind::Elapsed;
  };
  return a.action.ends_warp() && !a.action.emits && &a.snippet == &b.snippet &&
         a.step.probe == b.step.probe && a.step.group == b.step.group &&
         std::ranges::equal(a.step.targets, b.step.targets, {}, &CellRef::cell, &CellRef::cell) &&
         std::ranges::all_of(a.snippet.args, is_of_any_site);
}

}  // namespace

ThreadEnds::ThreadEnds(const KernelCode& code, size_t function)
    : code_(code), function_(function), view_(code.sites.slice().functions[function]) {
  find_last_stretches();
  find_blocks_after_counts();
}

bool ThreadEnds::ends_thread(size_t at) const {
  const bool is_kernel = view_.function.is_kernel;
  const Instruction* instruction = view_.instruction(at);
  if (instruction == nullptr) return is_kernel && at == view_.function.body.size();
  return is_exit(*instruction) || (is_return(*instruction) && is_kernel);
}

size_t ThreadEnds::destination(size_t branch) const {
  size_t at = branch_destinations(view_.function, view_.symbols, branch).front();
  while (at < view_.function.body.size() && view_.instruction(at) == nullptr) ++at;
  return at;
}

void ThreadEnds::find_last_stretches() {
  std::optional<size_t> exit;
  for (size_t at = view_.function.body.size(); at-- > 0;) {
    const Instruction* instruction = view_.instruction(at);
    const BasicBlock& block = view_.cfg.block(view_.cfg.block_of(at));
    if (instruction != nullptr && ends_thread(at) && !instruction->guard) {
      exit = at;
    } else if (exit && instruction != nullptr) {
      const bool leaves =
          ends_thread(at) || (instruction->opcode == "bra" && destination(at) == *exit);
      if (leaves && instruction->guard) {
        next_exits_[at] = *exit;
      } else if (is_terminator(*instruction) || is_call(*instruction) ||
                 is_synchronising(*instruction)) {
        exit.reset();
      }
    }
    const bool is_bare_exit = exit && view_.start_of(view_.cfg.block_of(at)) == *exit;
    if (at == block.begin && block.predecessors.size() > 1 && !is_bare_exit) exit.reset();
  }
}

void ThreadEnds::find_blocks_after_counts() {
  std::vector<BlockId> counting;
  for (const CompiledStep& step : code_.by_function[function_]) {
    if (counts_in_registers(step) && !step.site.ends_thread()) counting.push_back(step.site.block);
  }
  for (const auto& [at, callee] : view_.calls) {
    if (code_.needs_state.contains(callee)) counting.push_back(view_.cfg.block_of(at));
  }
  if (!view_.function.is_kernel) counting.push_back(0);
  after_counts_ = reachable(counting, [&](BlockId id) { return view_.cfg.block(id).successors; });
}

ThreadEnds::Path ThreadEnds::path_from(size_t at) const {
  constexpr size_t kMaxJumps = 8;
  const bool may_copy = code_.sites.slice().synchronises && !next_exits_.contains(at);
  Path path;
  bool has_code = code_.ends_threads();
  while (path.size() < kMaxJumps) {
    const Instruction* instruction = view_.instruction(at);
    if (!path.empty() && instruction != nullptr && instruction->guard) break;
    has_code |= !path.empty() && !code_.steps(function_, at, When::AtStatement).empty();
    if (ends_thread(at)) {
      path.push_back(at);
      if (has_code || !code_.steps(function_, at, When::AtThreadEnd).empty()) return path;
      break;
    }
    if (instruction == nullptr || instruction->opcode != "bra" || !may_copy) break;
    path.push_back(at);
    at = destination(at);
  }
  return {};
}

bool ThreadEnds::have_equal_code(size_t exit, size_t other) const {
  return std::ranges::equal(code_.steps(function_, exit, When::AtThreadEnd),
                            code_.steps(function_, other, When::AtThreadEnd), are_equal_warp_exits);
}

std::optional<size_t> ThreadEnds::shared_exit(size_t at) const {
  const auto next = next_exits_.find(at);
  if (next == next_exits_.end() || !ends_thread(at) ||
      view_.symbols.scope_depth(next->second) != 0 || !have_equal_code(at, next->second))
    return std::nullopt;
  // Lanes with nothing to do may as well end at once.
  if (code_.warp_end == nullptr && !needs_flush({at})) return std::nullopt;
  return next->second;
}

bool ThreadEnds::needs_flush(const Path& path) const {
  const auto has_counts = [&](size_t at, When when) {
    return std::ranges::any_of(code_.steps(function_, at, when), counts_in_registers);
  };
  const size_t first = path.front();
  return first == view_.function.body.size() || after_counts_.contains(view_.cfg.block_of(first)) ||
         has_counts(path.back(), When::AtThreadEnd) ||
         std::ranges::any_of(path, [&](size_t at) { return has_counts(at, When::AtStatement); });
}

}  // namespace ptxprobe::injector
