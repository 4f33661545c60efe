#include "injector/checks/race_sites.h"

#include <bit>

#include "injector/checks/loop_ends.h"
#include "injector/checks/pointers.h"
#include "injector/checks/shared_window.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

bool orders_only_some(const Instruction& instruction) {
  if (is_block_barrier(instruction)) return has_thread_count(instruction);
  return instruction.opcode == "mbarrier" ||
         (instruction.opcode == "barrier" && instruction.has("cluster")) || async_copy(instruction);
}

/// Numbers the barriers, with 0 for the entry. For each statement, those that lead to it with no
/// other between. All warps leave the same barrier, so two accesses can race only if they share
/// one.
std::vector<std::set<size_t>> find_epochs(const FunctionView& view) {
  std::vector<std::set<size_t>> at_statement(view.function.body.size());
  std::vector<std::set<size_t>> entering(view.cfg.size());
  entering[0] = {0};
  for (bool grew = true; std::exchange(grew, false);) {
    for (const BlockId id : view.cfg.reverse_post_order()) {
      std::set<size_t> epochs = entering[id];
      for (const auto& [at, instruction] : view.instructions(view.cfg.block(id))) {
        if (memory_access(instruction)) at_statement[at] = epochs;
        if (!is_block_barrier(instruction)) continue;
        if (!instruction.guard) epochs.clear();
        epochs.insert(at + 1);
      }
      for (const BlockId next : view.cfg.block(id).successors) {
        for (const size_t epoch : epochs) grew |= entering[next].insert(epoch).second;
      }
    }
  }
  return at_statement;
}

void drop_lone_reads(const FunctionView& view, std::multimap<size_t, SharedAccess>& accesses) {
  const std::vector<std::set<size_t>> epochs = find_epochs(view);
  std::set<size_t> with_writes;
  for (const auto& [at, access] : accesses) {
    if ((access.flags & abi::kRaceWrites) != 0)
      with_writes.insert(epochs[at].begin(), epochs[at].end());
  }
  std::erase_if(accesses, [&](const auto& entry) {
    return std::ranges::none_of(epochs[entry.first],
                                [&](size_t epoch) { return with_writes.contains(epoch); });
  });
}

class AccessFinder {
 public:
  AccessFinder(CheckPlan& plan, size_t function)
      : plan_(plan),
        function_(function),
        view_(plan.slice.functions[function]),
        pointers_(plan.slice, function, Pointers::Kind::Global) {
    for (const auto& [at, instruction] : view_.instructions()) {
      if (instruction.opcode == "atom" && instruction.has("cas")) swapped_.insert(place_of(at, 1));
      if (memory_use(instruction) == MemoryUse::kTensorCore && is_matrix_multiply(instruction))
        plan.add_gap(function, at, "only its descriptors know what it reads");
    }
    for (LoopId loop = 0; loop < view_.loops.loops().size(); ++loop) note_polls(loop);
  }

  void add(const CodeSite& site, std::multimap<size_t, SharedAccess>& accesses) {
    const Instruction& instruction = *site.instruction;
    if (site.copy && !site.copy->address)
      return plan_.add_gap(function_, site.origin, "only its descriptor knows its size");
    for (const size_t operand : shared_operands(site)) {
      if (site.space == Space::kGeneric && is_from_argument(site.origin, operand)) continue;
      if (site.access && site.access->is_whole_matrix) {
        plan_.add_gap(function_, site.origin,
                      "the ISA does not say which lane accesses which element");
      } else if (instruction.has("shared::cluster") &&
                 (!site.copy || site.space == Space::kShared)) {
        plan_.add_gap(function_, site.origin, "it may access another block's memory");
      } else {
        accesses.emplace(site.origin, SharedAccess{&site, operand, flags_of(site)});
      }
    }
  }

  /// Where warps poll shared memory, its strong accesses may be what orders the others.
  bool polls() const { return !polled_.empty(); }

 private:
  using Place = std::tuple<RegisterId, std::string, int64_t>;

  /// An argument never points into shared memory.
  bool is_from_argument(size_t at, size_t operand) const {
    const Roots roots = pointers_.of_address(at, operand);
    return roots.only() != nullptr && roots.has(Root::Kind::Parameter);
  }

  Place place_of(size_t at, size_t operand) const {
    const Operand& place = view_.instruction(at)->operands.at(operand);
    return {view_.symbols.register_id(place.name, at), place.name, place.value};
  }

  void note_polls(LoopId loop) {
    for (const BlockId block : view_.loops.loops()[loop].blocks) {
      for (const auto& [at, instruction] : view_.instructions(view_.cfg.block(block))) {
        if (is_block_barrier(instruction)) return;
      }
    }
    for (const size_t at : find_loop_end(view_, loop).polls) {
      const Instruction& poll = *view_.instruction(at);
      const std::optional<MemoryAccess> access = memory_access(poll);
      if (!access || (access->space != Space::kShared && access->space != Space::kGeneric))
        continue;
      if (access->space == Space::kGeneric && is_from_argument(at, access->address)) continue;
      // A lock swaps in a constant. Any other swap is an atomic that the hardware lacks.
      const bool updates = poll.has("cas") && poll.operands.back().kind != OperandKind::kInteger;
      if (updates || (poll.opcode == "ld" && swapped_.contains(place_of(at, access->address))))
        continue;
      polled_.insert(at);
      plan_.add_gap(function_, at, "it polls shared memory, and what that orders is not known");
    }
  }

  uint32_t flags_of(const CodeSite& site) const {
    if (site.copy)
      return abi::kRaceIsAsync | (site.copy->kind == AccessKind::kLoad ? abi::kRaceWrites : 0);
    const bool reads = site.access->kind == AccessKind::kLoad;
    // Machine code does not tell volatile accesses to shared memory from the others.
    const bool is_atomic =
        site.access->kind == AccessKind::kAtomic || polled_.contains(site.origin) ||
        (!plan_.sites.is_lifted() && is_strong_access(*site.instruction) &&
         !site.instruction->has("volatile")) ||
        (reads && swapped_.contains(place_of(site.origin, site.access->address)));
    return (reads ? 0 : abi::kRaceWrites) | (is_atomic ? abi::kRaceIsAtomic : 0);
  }

  CheckPlan& plan_;
  const size_t function_;
  const FunctionView& view_;
  const Pointers pointers_;
  std::set<Place> swapped_;
  std::set<size_t> polled_;
};

abi::CheckRole role_of(uint32_t flags) {
  const bool writes = (flags & abi::kRaceWrites) != 0;
  if ((flags & abi::kRaceIsAsync) != 0)
    return writes ? abi::CheckRole::AsyncWrite : abi::CheckRole::AsyncRead;
  if (!writes) return abi::CheckRole::Read;
  return (flags & abi::kRaceIsAtomic) != 0 ? abi::CheckRole::Update : abi::CheckRole::Write;
}

}  // namespace

bool is_block_barrier(const Instruction& instruction) {
  return is_one_of(instruction, {"bar", "barrier"}) && !instruction.has("warp") &&
         !instruction.has("cluster") && !instruction.operands.empty();
}

RaceSites find_race_sites(CheckPlan& plan) {
  RaceSites found{.needs_clocks = plan.slice.has(orders_only_some)};
  found.accesses.resize(plan.slice.functions.size());
  bool polls = false;
  for (size_t function = 0; function < found.accesses.size(); ++function) {
    AccessFinder finder(plan, function);
    for (const CodeSite& site : plan.sites.all()) {
      if (site.function == function && (site.access || site.copy))
        finder.add(site, found.accesses[function]);
    }
    polls |= finder.polls();
  }
  found.needs_clocks |= polls;
  if (!found.needs_clocks && found.accesses.size() == 1)
    drop_lone_reads(plan.slice.functions[0], found.accesses[0]);
  for (std::multimap<size_t, SharedAccess>& accesses : found.accesses) {
    for (auto& [at, access] : accesses) {
      const CodeSite& site = *access.site;
      access.signals = polls && site.access && is_strong_access(*site.instruction);
      if (access.signals) access.flags |= abi::kRaceIsAtomic;
      access.number = plan.add_site(site.function, at, {.role = role_of(access.flags)});
      const uint32_t bytes = site.copy ? site.copy->lane_bytes
                             : site.access->matrix_rows != 0 || site.access->size
                                 ? 0
                                 : site.access->bytes;
      found.cell_shift = std::min<uint32_t>(found.cell_shift, std::countr_zero(bytes));
    }
  }
  return found;
}

}  // namespace ptxprobe::injector
