#include "lifter/restore.h"

#include <algorithm>
#include <deque>
#include <set>

#include "lifter/values.h"

namespace ptxprobe::lifter {
namespace {

using Inputs = std::vector<Restored::Input>;

class Restorer {
 public:
  explicit Restorer(const Program& program) : program_(program), values_(program) {}

  std::map<NodeId, Restored> restored;
  std::vector<std::pair<NodeId, bool>> branches;

  void visit(NodeId call) {
    struct SlowPath {
      std::string_view name;
      std::string_view opcode;
      Inputs (Restorer::*match)(NodeId) const;
    };
    static constexpr SlowPath kSlowPaths[] = {
        {"__cuda_sm3x_div_rn_noftz_f32_slowpath", "div.rn.f32", &Restorer::quotient},
        {"__cuda_sm3x_div_rn_ftz_f32_slowpath", "div.rn.ftz.f32", &Restorer::quotient},
        {"__cuda_sm20_div_rn_f64_full", "div.rn.f64", &Restorer::quotient},
        {"__cuda_sm20_rcp_rn_f32_slowpath", "rcp.rn.f32", &Restorer::single_reciprocal},
        {"__cuda_sm20_rcp_rn_ftz_f32_slowpath", "rcp.rn.ftz.f32", &Restorer::single_reciprocal},
        {"__cuda_sm20_dblrcp_rn_slowpath_v3", "rcp.rn.f64", &Restorer::double_reciprocal},
        {"__cuda_sm20_sqrt_rn_f32_slowpath", "sqrt.rn.f32", &Restorer::root},
        {"__cuda_sm20_sqrt_rn_ftz_f32_slowpath", "sqrt.rn.ftz.f32", &Restorer::root},
        {"__cuda_sm20_dsqrt_rn_f64_mediumpath_v1", "sqrt.rn.f64", &Restorer::root}};
    const Node& node = program_.node(call);
    const SlowPath* path = std::ranges::find(kSlowPaths, node.callee, &SlowPath::name);
    if (path == std::end(kSlowPaths) || node.can_go_on) return;
    const Block& slow = program_.blocks()[node.block];
    if (slow.predecessors.size() != 1) return;
    const Block& test = program_.blocks()[slow.predecessors[0]];
    const NodeId branch = test.end - 1;
    if (test.successors.size() != 2 || program_.instruction(branch).opcode != "BRA") return;

    std::map<NodeId, Restored> found;
    for (const NodeId last : fast_results(call, slow.predecessors[0])) {
      if (!is_step(last, path->opcode.ends_with("f64") ? "DFMA" : "FFMA")) continue;
      Inputs inputs = (this->*path->match)(last);
      if (!inputs.empty()) found[last] = {path->opcode, std::move(inputs)};
    }
    if (found.empty()) return;
    restored.insert(*found.rbegin());  // Newton's earlier steps have the same shape.
    branches.emplace_back(branch, slow.begin == test.end);
  }

  /// A generic atomic may fail on shared memory, and is then done in a loop. PTX's has that built
  /// in.
  void skip_atomic_retry(NodeId id) {
    const Instruction& branch = program_.instruction(id);
    if (branch.form == nullptr || branch.opcode != "BRA" || !branch.operands[0].is_true() ||
        branch.guard.reg == kTrue || !program_.blocks()[program_.node(id).block].is_reachable) {
      return;
    }
    const std::optional<NodeId> maker = values_.maker(values_.origin(id, branch.guard, 0, {}), {});
    if (maker && program_.instruction(*maker).mnemonic() == "ATOM")
      branches.emplace_back(id, !branch.guard.inverted);
  }

  std::set<NodeId> earlier_steps() const {
    std::set<NodeId> steps;
    for (const auto& [last, whole] : restored) add_steps_before(last, whole.inputs, steps);
    // ptxas may share an estimate with an approximation that the source asks for.
    std::map<RegisterId, std::map<ValueId, NodeId>> estimates;
    for (const NodeId step : steps) {
      const RegisterId reg = operand(step, 0).reg;
      if (program_.instruction(step).mnemonic() == "MUFU")
        estimates[reg][values_.after(step, reg)] = step;
    }
    std::set<NodeId> unshared = steps;
    for (NodeId id = 0; id < program_.nodes().size(); ++id) {
      const Instruction& reader = program_.instruction(id);
      if (steps.contains(id) || restored.contains(id) || copied_operand(reader) != nullptr ||
          !program_.blocks()[program_.node(id).block].is_reachable) {
        continue;
      }
      for (const auto& [reg, makers] : estimates) {
        if (!reads_register(reader, reg)) continue;
        if (const auto read = makers.find(values_.before(id, reg)); read != makers.end())
          unshared.erase(read->second);
      }
    }
    return unshared;
  }

 private:
  void add_steps_before(NodeId node, const Inputs& inputs, std::set<NodeId>& steps) const {
    static const std::set<std::string_view> kSteps = {"MUFU", "FADD", "FMUL",
                                                      "FFMA", "DMUL", "DFMA"};
    const std::vector<Operand>& operands = program_.instruction(node).operands;
    // The high word of a double is the one that an estimate writes.
    const uint32_t word = program_.instruction(node).opcode.starts_with('D') ? 1 : 0;
    for (size_t i = 1; i < operands.size(); ++i) {
      if (operands[i].kind != Operand::Kind::Register) continue;
      const auto maker = values_.maker(values_.origin(node, operands[i], word, {}), {});
      const auto makes = [&](const Restored::Input& input) {
        return maker == values_.maker(values_.origin(input.node, input.operand, 0, {}), {});
      };
      if (!maker || std::ranges::any_of(inputs, makes) || restored.contains(*maker)) continue;
      if (kSteps.contains(program_.instruction(*maker).mnemonic()) && steps.insert(*maker).second)
        add_steps_before(*maker, inputs, steps);
    }
  }

  bool is_live(BlockId start, RegisterId reg) const {
    std::set<BlockId> seen = {start};
    std::deque<BlockId> work = {start};
    for (; !work.empty(); work.pop_front()) {
      const Block& block = program_.blocks()[work.front()];
      NodeId id = block.begin;
      for (; id < block.end; ++id) {
        if (reads_register(program_.instruction(id), reg)) return true;
        if (values_.after(id, reg) != values_.before(id, reg) &&
            program_.instruction(id).guard.is_true())
          break;
      }
      for (const BlockId next : block.successors) {
        if (id == block.end && seen.insert(next).second) work.push_back(next);
      }
    }
    return false;
  }

  /// The instructions of the fast path whose results are merged with those of the subroutine.
  std::set<NodeId> fast_results(NodeId call, BlockId test) const {
    const std::vector<Block>& blocks = program_.blocks();
    const BlockId slow = program_.node(call).block;
    const BlockId callee = program_.node(program_.node(call).targets[0]).block;
    BlockId join = program_.node(call + 1).block;
    BlockId last = join;
    if (!blocks[join].is_reachable) return {};
    if (!program_.block_dominates(slow, join)) {
      last = *std::ranges::max_element(blocks[join].predecessors);
    }
    for (int hops = 0; program_.block_dominates(slow, join); ++hops) {
      if (blocks[join].successors.size() != 1 || hops == 4) return {};
      last = std::exchange(join, blocks[join].successors[0]);
    }
    std::set<NodeId> results;
    for (RegisterId reg = 0; reg < kZero; ++reg) {
      const ValueId theirs = values_.origin(values_.at_end(last, reg), {}).value;
      if (theirs == kUndefined ||
          !program_.block_dominates(callee, program_.node(values_[theirs].node).block))
        continue;
      for (const BlockId fast : blocks[join].predecessors) {
        if (!program_.block_dominates(test, fast) || program_.block_dominates(slow, fast)) continue;
        const auto maker = values_.maker(values_.origin(values_.at_end(fast, reg), {}), {});
        if (maker && program_.instruction(*maker).mnemonic().ends_with("FMA") && is_live(join, reg))
          results.insert(*maker);
      }
    }
    return results;
  }

  const Operand& operand(NodeId node, size_t index) const {
    return program_.instruction(node).operands[index];
  }
  Origin origin(NodeId node, size_t index) const {
    return values_.origin(node, operand(node, index), 0, {});
  }
  bool is_plain(NodeId node, size_t index) const {
    return !operand(node, index).minus && !operand(node, index).absolute;
  }
  bool is_step(NodeId node, std::string_view opcode) const {
    const Instruction& instruction = program_.instruction(node);
    const std::string_view own =
        std::string_view(instruction.opcode).substr(instruction.opcode.starts_with('U') ? 1 : 0);
    if (opcode.starts_with('U')) opcode.remove_prefix(1);
    return instruction.form != nullptr && (own == opcode || own == std::string(opcode) + ".FTZ");
  }
  /// Whether both are the same register value, apart from a minus.
  bool is_same(NodeId a, size_t i, NodeId b, size_t j) const {
    return origin(a, i) != Origin() && origin(a, i) == origin(b, j) && !operand(a, i).absolute &&
           !operand(b, j).absolute;
  }

  /// Matches `last = factor * (target - other * estimate) + estimate`. Gives target and other.
  Inputs correction(NodeId last) const {
    for (const size_t i : {1, 2}) {
      const std::optional<NodeId> residual = values_.maker(origin(last, i), {});
      if (!residual || !is_plain(last, i) || !is_plain(last, 3) ||
          !is_step(*residual, program_.instruction(last).mnemonic())) {
        continue;
      }
      for (const size_t j : {1, 2}) {
        if (!is_same(*residual, j, last, 3)) continue;
        Operand other = operand(*residual, 3 - j);
        other.minus = other.minus == operand(*residual, j).minus;
        return {{*residual, operand(*residual, 3)}, {*residual, other}};
      }
    }
    return {};
  }

  Inputs quotient(NodeId last) const { return correction(last); }

  Inputs double_reciprocal(NodeId last) const {
    constexpr int64_t kOne = 0x3FF00000;
    const Inputs inputs = correction(last);
    if (inputs.empty() || inputs[0].operand.kind != Operand::Kind::Float ||
        inputs[0].operand.value != kOne)
      return {};
    return {inputs[1]};
  }

  Inputs root(NodeId last) const {
    const Inputs inputs = correction(last);
    if (inputs.empty() || inputs[1].operand.minus || !is_same(inputs[0].node, 1, inputs[0].node, 2))
      return {};
    return {inputs[0]};
  }

  /// `last = estimate * error + estimate`, where the estimate is a `MUFU.RCP`.
  Inputs single_reciprocal(NodeId last) const {
    const std::optional<NodeId> estimate = values_.maker(origin(last, 3), {});
    if (!estimate || !is_step(*estimate, "MUFU.RCP") || !is_plain(last, 3) ||
        (!is_same(last, 1, last, 3) && !is_same(last, 2, last, 3))) {
      return {};
    }
    return {{*estimate, operand(*estimate, 1)}};
  }

  const Program& program_;
  const Values values_;
};

}  // namespace

Expansions restore_operations(Program& program) {
  const auto has_slow_path = [](const Node& node) {
    return !node.callee.empty() || node.instruction->mnemonic() == "ATOM";
  };
  if (std::ranges::none_of(program.nodes(), has_slow_path)) return {};
  Restorer restorer(program);
  for (NodeId id = 0; id < program.nodes().size(); ++id) {
    if (!program.node(id).callee.empty()) restorer.visit(id);
    restorer.skip_atomic_retry(id);
  }
  Expansions expansions{restorer.restored, restorer.earlier_steps()};
  program.fix_branches(restorer.branches);
  return expansions;
}

}  // namespace ptxprobe::lifter
