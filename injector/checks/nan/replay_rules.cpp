#include "injector/checks/nan/replay_rules.h"

#include "ptxparse/names.h"

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class RuleFinder {
 public:
  RuleFinder(const Slice& slice, size_t function, const FloatFlow& flow, const Pointers& pointers,
             const Fusion& fusion)
      : slice_(slice),
        view_(slice.functions[function]),
        flow_(flow),
        pointers_(pointers),
        fusion_(fusion) {}

  std::vector<ReplayRule> find() && {
    for (const auto& [at, instruction] : view_.instructions()) describe(instruction, at);
    keep_steering_loads();
    mark_needed();
    return std::move(rules_);
  }

 private:
  RegisterId id_of(const std::string& own, size_t at) const {
    return view_.symbols.register_id(own, at);
  }

  bool is_plain_register(const std::string& own, size_t at) const {
    const RegisterId id = id_of(own, at);
    return id != kNoRegister &&
           (flow_.first_nodes[id] != kNoNode || bits_of_register(view_, id) == 1);
  }

  /// Whether the name means the same thing throughout the function.
  bool is_fixed_variable(const std::string& own, size_t at) const {
    const Symbol symbol = view_.symbols.resolve(own, at);
    if (symbol.kind == SymbolKind::kParameter) return view_.function.is_kernel;
    if (symbol.kind != SymbolKind::kVariable) return !symbol && slice_.variables.contains(own);
    return symbol.statement < view_.start_of(0) && view_.symbols.scope_depth(symbol.statement) == 0;
  }

  bool is_global_float_load(const Instruction& instruction, size_t at) const {
    if (instruction.opcode != "ld" || is_strong_access(instruction)) return false;
    const MemoryAccess access = memory_access(instruction).value();
    const Roots roots = pointers_.of_address(at, access.address);
    const bool is_global = access.space == Space::kGlobal ||
                           (access.space == Space::kGeneric && roots.only() != nullptr &&
                            roots.only()->kind == Root::Kind::Parameter);
    return is_global && std::ranges::any_of(rules_[at].written, [&](RegisterId id) {
             return std::ranges::any_of(flow_.nodes_of(id), [&](FlowNode node) {
               return flow_.sources[node].type.is_float();
             });
           });
  }

  Replayed choose(const Instruction& instruction, size_t at) {
    constexpr std::array kThreadFacts = {"%tid", "%ntid", "%ctaid", "%nctaid", "%laneid"};
    size_t facts = 0;
    size_t variables = 0;
    size_t others = 0;
    for_each_name(instruction, [&](const std::string& own, NameRole) {
      if (is_plain_register(own, at)) return;
      ++(std::ranges::count(kThreadFacts, own) != 0 ? facts
         : is_fixed_variable(own, at)               ? variables
                                                    : others);
    });
    rules_[at].names_only_registers = facts + variables + others == 0;
    // In the search's code, ptxas might choose otherwise whether to fuse an add.
    if (others != 0 || std::ranges::binary_search(fusion_.uncertain_adds, at))
      return Replayed::Kept;
    if (variables == 0 && is_arithmetic(instruction)) return Replayed::Computed;
    if (variables == 0)
      return is_global_float_load(instruction, at) ? Replayed::Reloaded : Replayed::Kept;
    const bool is_fixed =
        is_one_of(instruction, {"mov", "cvta"}) ||
        (instruction.opcode == "ld" && (instruction.has("param") || instruction.has("const")));
    return is_fixed && rules_[at].read.size() == (instruction.guard ? 1 : 0) ? Replayed::Invariant
                                                                             : Replayed::Kept;
  }

  void describe(const Instruction& instruction, size_t at) {
    ReplayRule& rule = rules_[at];
    RegisterUses uses(view_.symbols, instruction, at);
    rule.read = std::move(uses.read);
    rule.written = std::move(uses.written);
    // These write later, and their results may be copied only once a wait has passed.
    if (is_one_of(instruction, {"wgmma", "tcgen05"})) {
      late_results_.insert(rule.written.begin(), rule.written.end());
      if (instruction.has("wait_group") || instruction.has("wait::ld")) waits_.push_back(at);
    }
    rule.how = choose(instruction, at);
    if (instruction.guard) rule.kept_read = {id_of(instruction.guard->predicate, at)};
    for (const FlowStep& step : FloatFlow::at(flow_.steps, at)) {
      const bool has_result = step.result.type.bytes != 0;
      rule.has_output |= flow_.is_output(step);
      for (const Number& input : step.inputs) {
        if (input.node != kNoNode)
          (has_result ? rule.kept_read : rule.sent).push_back(flow_.registers[input.node]);
      }
      if (step.kind == FlowStep::Kind::Select)
        rule.kept_read.push_back(id_of(instruction.operands[3].name, at));
    }
    std::erase(rule.kept_read, kNoRegister);
    if (rule.how == Replayed::Computed) {
      if (reads_carry(instruction)) rule.read.push_back(view_.symbols.register_count());
      if (writes_carry(instruction)) rule.written.push_back(view_.symbols.register_count());
      return;
    }
    rule.read = rule.kept_read;
    if (rule.how != Replayed::Reloaded) return;
    const RegisterId base = id_of(instruction.operands[1].name, at);
    if (base != kNoRegister) rule.read.push_back(base);
  }

  /// The blocks that run or not as the block's branch goes; absent if there are many, or a loop.
  std::optional<std::vector<BlockId>> arms_of(BlockId block) const {
    constexpr size_t kMostBlocks = 32;
    const std::vector<BlockId>& order = view_.cfg.reverse_post_order();
    std::vector<BlockId> arms;
    std::set<size_t> ahead;
    while (true) {
      for (const BlockId next : view_.cfg.block(block).successors) {
        if (ranks_[next] <= ranks_[block] || arms.size() > kMostBlocks) return std::nullopt;
        ahead.insert(ranks_[next]);
      }
      if (ahead.size() <= 1) return arms;
      block = arms.emplace_back(order[ahead.extract(ahead.begin()).value()]);
    }
  }

  void add_dependencies(std::vector<std::vector<RegisterId>>& inputs) const {
    for (const ReplayRule& rule : rules_) {
      for (const RegisterId id : rule.written)
        inputs[id].insert(inputs[id].end(), rule.read.begin(), rule.read.end());
    }
  }

  void keep_steering_loads() {
    const std::vector<BlockId>& order = view_.cfg.reverse_post_order();
    for (size_t rank = 0; rank < order.size(); ++rank) ranks_[order[rank]] = rank;
    std::vector<std::vector<RegisterId>> inputs(view_.symbols.register_count() + 1);
    add_dependencies(inputs);
    std::vector<RegisterId> steering;
    for (const ReplayRule& rule : rules_) {
      if (rule.how == Replayed::Reloaded)
        steering.insert(steering.end(), rule.read.begin(), rule.read.end());
    }
    for (const BlockId id : order) {
      const BasicBlock& block = view_.cfg.block(id);
      if (block.successors.size() < 2 || rules_[*block.terminator].read.empty()) continue;
      const RegisterId condition = rules_[*block.terminator].read.front();
      const std::optional<std::vector<BlockId>> arms = arms_of(id);
      if (!arms) steering.push_back(condition);
      for (const BlockId arm : arms.value_or(std::vector<BlockId>())) {
        for (size_t at = view_.cfg.block(arm).begin; at < view_.cfg.block(arm).end; ++at) {
          if (rules_[at].how == Replayed::Reloaded) steering.push_back(condition);
          for (const RegisterId own : rules_[at].written) inputs[own].push_back(condition);
        }
      }
    }
    const std::set<RegisterId> all =
        reachable(steering, [&](RegisterId id) -> const auto& { return inputs[id]; });
    for (ReplayRule& rule : rules_) {
      if (rule.how != Replayed::Reloaded ||
          std::ranges::none_of(rule.written, [&](RegisterId id) { return all.contains(id); }))
        continue;
      rule.how = Replayed::Kept;
      rule.read = rule.kept_read;
    }
  }

  void mark_needed() {
    for (const size_t at : waits_) {
      std::ranges::copy_if(late_results_, std::back_inserter(rules_[at].written),
                           [&](RegisterId id) { return view_.liveness().is_live_after(id, at); });
    }
    std::vector<std::vector<RegisterId>> inputs(view_.symbols.register_count() + 1);
    add_dependencies(inputs);
    std::vector<RegisterId> wanted;
    for (const auto& [at, instruction] : view_.instructions()) {
      ReplayRule& rule = rules_[at];
      rule.is_needed = flow_.steps.contains(at) || is_branch(instruction);
      if (!rule.is_needed) continue;
      wanted.insert(wanted.end(), rule.read.begin(), rule.read.end());
      wanted.insert(wanted.end(), rule.sent.begin(), rule.sent.end());
    }
    const std::set<RegisterId> all =
        reachable(wanted, [&](RegisterId id) -> const auto& { return inputs[id]; });
    for (ReplayRule& rule : rules_)
      rule.is_needed |=
          std::ranges::any_of(rule.written, [&](auto id) { return all.contains(id); });
  }

  const Slice& slice_;
  const FunctionView& view_;
  const FloatFlow& flow_;
  const Pointers& pointers_;
  const Fusion& fusion_;
  std::vector<ReplayRule> rules_{view_.function.body.size()};
  std::vector<size_t> ranks_ = std::vector<size_t>(view_.cfg.size());  ///< In reverse post-order.
  std::set<RegisterId> late_results_;
  std::vector<size_t> waits_;
};

}  // namespace

std::vector<ReplayRule> find_replay_rules(const Slice& slice, size_t function,
                                          const FloatFlow& flow, const Pointers& pointers,
                                          const Fusion& fusion) {
  return RuleFinder(slice, function, flow, pointers, fusion).find();
}

}  // namespace ptxprobe::injector
