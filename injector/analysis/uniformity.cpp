// A forward dataflow analysis. Its state has the registers that are uniform, and the party of lanes
// that can be at that point:
//
//   The whole warp is one party, at the kernel's entry and after a barrier.
//   A branch that may diverge makes a new party of each side, unless it lies in a loop.
//   Otherwise, and where two parties meet, lanes are mixed. They may have come by different paths
//   or at different times, so a register stays uniform only if one instruction wrote it for all.
#include "injector/analysis/uniformity.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string_view>

#include "injector/analysis/async.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

// These two keep the work linear.
constexpr size_t kMaxCarried = 128;  ///< Uniform registers, from one basic block to the next.
constexpr size_t kMaxVisits = 16;    ///< Of a basic block, on average.

/// Named by the edge on which it formed.
using Party = Edge;
constexpr Party kWholeWarp = {UINT32_MAX, 0};
constexpr Party kMixed = {UINT32_MAX, 1};

/// Where a register got its value: twice the statement that wrote it, or where several values meet,
/// twice the block's first statement plus 1.
using Definition = size_t;

struct State {
  Party party = kMixed;
  std::map<RegisterId, Definition> uniform;
};

/// A State on an edge, in less memory.
struct Carried {
  Party party = kMixed;
  std::vector<std::pair<RegisterId, Definition>> uniform;

  bool operator==(const Carried&) const = default;
};

bool is_uniform_special(std::string_view name) {
  return name == "%ctaid" || name == "%nctaid" || name == "%ntid" || name == "%clusterid" ||
         name == "%nclusterid" || name == "%cluster_ctaid" || name == "%cluster_ctarank";
}

class Analysis {
 public:
  explicit Analysis(const FunctionView& view) : view_(view) {}

  /// Returns false if that takes too long.
  bool solve() {
    const std::vector<BlockId>& order = view_.cfg.reverse_post_order();
    std::vector<size_t> rank(view_.cfg.size());
    for (size_t i = 0; i < order.size(); ++i) rank[order[i]] = i;
    std::set<size_t> due = {0};
    for (size_t visits = 0; !due.empty() && visits < kMaxVisits * order.size(); ++visits) {
      const BlockId id = order[due.extract(due.begin()).value()];
      State state = entering(id);
      const bool may_diverge = !run(id, state, [](auto...) {});
      for (const BlockId next : view_.cfg.block(id).successors) {
        Carried carried = along({id, next}, state, may_diverge);
        const auto [known, is_new] = edges_.try_emplace({id, next});
        if (is_new || known->second != carried) due.insert(rank[next]);
        known->second = std::move(carried);
      }
    }
    return due.empty();
  }

  /// Calls `note` with each instruction's statement, and its three answers in Uniformity.
  void report(const auto& note) const {
    for (const BlockId id : view_.cfg.reverse_post_order()) {
      State state = entering(id);
      run(id, state, note);
    }
  }

 private:
  /// What holds on all the edges into the block that have been reached so far.
  State entering(BlockId id) const {
    const BasicBlock& block = view_.cfg.block(id);
    std::vector<const Carried*> ways;
    const Carried start{view_.function.is_kernel ? kWholeWarp : kMixed};
    if (id == 0) ways.push_back(&start);
    for (const BlockId from : block.predecessors) {
      if (const auto edge = edges_.find({from, id}); edge != edges_.end())
        ways.push_back(&edge->second);
    }
    State state{ways.front()->party, {ways.front()->uniform.begin(), ways.front()->uniform.end()}};
    if (std::ranges::any_of(ways, [&](const Carried* way) { return way->party != state.party; }))
      state.party = kMixed;
    for (const Carried* way : std::span(ways).subspan(1)) {
      std::map<RegisterId, Definition> common;
      for (const auto& [own, definition] : way->uniform) {
        const auto other = state.uniform.find(own);
        if (other == state.uniform.end()) continue;
        if (other->second == definition || state.party != kMixed)
          common[own] = other->second == definition ? definition : 2 * block.begin + 1;
      }
      state.uniform = std::move(common);
    }
    return state;
  }

  /// Takes `state` to the block's end. Returns whether its lanes all leave it one way.
  bool run(BlockId id, State& state, const auto& note) const {
    bool runs_alike = true;
    bool is_carry_uniform = false;
    for (const auto& [at, instruction] : view_.instructions(view_.cfg.block(id))) {
      const auto is_uniform = [&, statement = at](const Operand& operand) {
        return this->is_uniform(operand, statement, state);
      };
      runs_alike = !instruction.guard || is_uniform_name(instruction.guard->predicate, at, state);
      if (is_indirect_branch(instruction)) runs_alike &= is_uniform(instruction.operands.at(0));
      const std::optional<MemoryAccess> access = memory_access(instruction);
      const bool has_one_address = access && is_uniform(instruction.operands[access->address]);
      note(at, runs_alike, has_one_address, state.party == kWholeWarp);

      const bool is_result_uniform =
          runs_alike &&
          (access ? has_one_address && loads_one_value(instruction, *access, at, state)
                  : computes_one_value(instruction, at, state)) &&
          (is_carry_uniform || !reads_carry(instruction));
      if (writes_carry(instruction) || is_call(instruction))
        is_carry_uniform = is_result_uniform && !instruction.guard;
      for_each_write(instruction, [&, statement = at, &writer = instruction](const Operand& own) {
        const RegisterId written = view_.symbols.register_id(own.name, statement);
        const bool may_keep = writer.guard || !own.component.empty();
        if (is_result_uniform && (!may_keep || state.uniform.contains(written))) {
          state.uniform[written] = 2 * statement;
        } else {
          state.uniform.erase(written);
        }
      });
      if (is_aligned_barrier(instruction)) state.party = kWholeWarp;
      if (is_call(instruction)) state.party = kMixed;
    }
    return runs_alike || !view_.cfg.block(id).terminator;
  }

  bool is_uniform_name(const std::string& name, size_t at, const State& state) const {
    const Symbol symbol = view_.symbols.resolve(name, at);
    if (symbol.kind == SymbolKind::kRegister) return state.uniform.contains(symbol.id);
    return symbol || !name.starts_with('%') || is_uniform_special(name);  // Or else an address.
  }

  bool is_uniform(const Operand& operand, size_t at, const State& state) const {
    return (operand.name.empty() || is_uniform_name(operand.name, at, state)) &&
           std::ranges::all_of(operand.elements,
                               [&](const Operand& part) { return is_uniform(part, at, state); });
  }

  bool computes_one_value(const Instruction& instruction, size_t at, const State& state) const {
    const std::vector<Operand>& operands = instruction.operands;
    // All lanes read one lane of the warp.
    if (instruction.opcode == "shfl" && instruction.has("idx") && converges_warp(instruction)) {
      return is_uniform(operands.at(2), at, state) &&
             operands.at(3).kind == OperandKind::kInteger && operands[3].value == 31;
    }
    if (!is_arithmetic(instruction)) return false;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operand_use(instruction, i).read && !is_uniform(operands[i], at, state)) return false;
    }
    return true;
  }

  /// From one address. Mixed lanes may have loaded at different times.
  bool loads_one_value(const Instruction& load, const MemoryAccess& access, size_t at,
                       const State& state) const {
    if (load.opcode != "ld") return false;
    if (access.space == Space::kParam) {  // Those of a call are each thread's own.
      return view_.function.is_kernel &&
             view_.symbols.resolve(load.operands[access.address].name, at).kind !=
                 SymbolKind::kVariable;
    }
    if (access.space == Space::kConst) return true;
    return state.party != kMixed && !load.has("volatile") && !load.has("relaxed") &&
           !load.has("acquire") &&
           (access.space == Space::kGlobal || access.space == Space::kShared);
  }

  Carried along(Edge edge, const State& end, bool may_diverge) const {
    const LoopInfo& loops = view_.loops;
    Carried next{end.party};
    if (may_diverge && !do_others_end(edge))
      next.party = loops.depth(edge.from) != 0 || end.party == kMixed ? kMixed : edge;
    std::optional<LoopId> left;  // The outermost loop that mixed lanes leave, at different turns.
    for (auto loop = loops.loop_of(edge.from);
         next.party == kMixed && loop && !loops.contains(*loop, edge.to);
         loop = loops.loops()[*loop].parent)
      left = loop;
    const size_t start = view_.cfg.block(edge.to).begin;
    for (const auto& [id, definition] : end.uniform) {
      if (next.uniform.size() == kMaxCarried || start == view_.function.body.size()) break;
      if (view_.liveness().is_live_before(id, start) &&
          !(left && loops.contains(*left, view_.cfg.block_of(definition / 2))))
        next.uniform.emplace_back(id, definition);
    }
    return next;
  }

  /// Whether the lanes that don't take the edge do nothing but end.
  bool do_others_end(Edge edge) const {
    return std::ranges::all_of(view_.cfg.block(edge.from).successors, [&](BlockId other) {
      const Instruction* first = view_.instruction(view_.start_of(other));
      return other == edge.to ||
             (first != nullptr && !first->guard && (is_exit(*first) || is_return(*first)));
    });
  }

  const FunctionView& view_;
  std::map<Edge, Carried> edges_;
};

bool starts_with_whole_warps(const Function& function) {
  const FunctionDirective* shape = function.directive("reqntid");
  return function.is_kernel && shape != nullptr &&
         std::reduce(shape->values.begin(), shape->values.end(), uint64_t{1}, std::multiplies()) %
                 32 ==
             0;
}

/// By block. `runs_alike` is by statement.
std::vector<bool> find_whole_warps(const FunctionView& view, const std::vector<bool>& runs_alike) {
  std::vector<BlockId> partial;
  for (BlockId id = 0; id < view.cfg.size(); ++id) {
    const BasicBlock& block = view.cfg.block(id);
    if (std::ranges::any_of(view.instructions(block),
                            [](const auto& own) { return is_call(own.second); }))
      partial.push_back(id);
    if (block.terminator && !runs_alike[*block.terminator])
      partial.insert(partial.end(), block.successors.begin(), block.successors.end());
  }
  std::vector<bool> is_whole(view.cfg.size(), true);
  for (const BlockId id :
       reachable(partial, [&](BlockId own) { return view.cfg.block(own).successors; }))
    is_whole[id] = false;
  return is_whole;
}

}  // namespace

Uniformity::Uniformity(const FunctionView& view)
    : runs_alike_(view.function.body.size()),
      has_one_address_(view.function.body.size()),
      is_converged_(view.function.body.size()),
      has_all_lanes_(view.cfg.size()) {
  Analysis analysis(view);
  if (view.loops.has_irreducible_flow() || !analysis.solve()) return;
  analysis.report([&](size_t at, bool runs_alike, bool has_one_address, bool is_converged) {
    is_converged_[at] = is_converged;
    runs_alike_[at] = runs_alike;
    has_one_address_[at] = has_one_address;
  });
  if (starts_with_whole_warps(view.function)) has_all_lanes_ = find_whole_warps(view, runs_alike_);
}

}  // namespace ptxprobe::injector
