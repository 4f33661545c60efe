#include "injector/checks/nan/stretches.h"

#include <bitset>
#include <unordered_map>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

/// Estimates how many registers stay live on the common path only for the sake of later searches.
class KeptRegisters {
 public:
  KeptRegisters(const FunctionView& view, const std::vector<ReplayRule>& rules)
      : view_(view), rules_(rules) {
    for (const ReplayRule& rule : rules) {
      if (rule.read.empty() && (rule.how == Replayed::Computed || rule.how == Replayed::Invariant))
        continue;
      varying_.insert(rule.written.begin(), rule.written.end());
    }
  }

  void pass_checkpoint() {
    inputs_.clear();
    own_.clear();
    weights_.clear();
    pass_search();
    bound_ = 0;
  }
  void pass_search() { outputs_.reset(); }

  void pass(size_t at, bool can_reload) {
    const ReplayRule& rule = rules_[at];
    if (!rule.is_needed) return;
    const bool is_kept =
        rule.how == Replayed::Kept || (rule.how == Replayed::Reloaded && !can_reload);
    Inputs all;
    for (const RegisterId id : is_kept ? rule.kept_read : rule.read) all |= read(id, at);
    if (rule.has_output) outputs_ |= all;
    for (const RegisterId id : rule.sent) outputs_ |= read(id, at);
    for (const RegisterId id : rule.written) {
      own_.erase(id);
      if (is_kept) {
        inputs_.erase(id);
      } else {
        inputs_[id] = may_keep_old_values(*view_.instruction(at)) ? inputs_[id] | all : all;
      }
    }
  }

  bool are_too_many(size_t point) {
    if (weights_.size() >= kMostInputs) return true;
    if (bound_ <= kMost) return false;
    Inputs needed = outputs_;
    for (const RegisterId id : view_.liveness().live_before(point)) {
      if (const auto found = inputs_.find(id); found != inputs_.end()) needed |= found->second;
    }
    bound_ = 0;
    for (size_t i = 0; i < weights_.size(); ++i) bound_ += needed[i] ? weights_[i] : 0;
    return bound_ > kMost;
  }

 private:
  static constexpr uint32_t kMost = 20;
  static constexpr size_t kMostInputs = 512;
  static constexpr uint32_t kPredicateWeight = 2;
  using Inputs = std::bitset<kMostInputs>;

  Inputs read(RegisterId id, size_t at) {
    if (id >= view_.symbols.register_count() || !varying_.contains(id)) return {};
    const auto [inputs, is_new] = inputs_.try_emplace(id);
    if (is_new && weights_.size() < kMostInputs) {
      inputs->second.set(own_[id] = weights_.size());
      weights_.push_back(0);
    }
    const auto own = own_.find(id);
    const bool dies =
        !view_.liveness().is_live_after(id, at) || std::ranges::count(rules_[at].written, id) != 0;
    if (own != own_.end() && dies && weights_[own->second] == 0) {
      const uint32_t bits = bits_of_register(view_, id);
      bound_ += weights_[own->second] = bits == 1 ? kPredicateWeight : (bits + 31) / 32;
    }
    return inputs->second;
  }

  const FunctionView& view_;
  const std::vector<ReplayRule>& rules_;
  std::set<RegisterId> varying_;  ///< The others hold constants.
  /// The values from which a replay would compute each register, and the stretch's outputs.
  std::unordered_map<RegisterId, Inputs> inputs_;
  Inputs outputs_;
  std::unordered_map<RegisterId, size_t> own_;  ///< The registers that hold one of those values.
  std::vector<uint32_t> weights_;               ///< By value; 0 while the program needs it too.
  uint32_t bound_ = 0;                          ///< The true sum is no more.
};

/// What some instructions do. No search can come between them.
struct Group {
  size_t end = 0;
  bool has_store = false;  ///< One that can wait.
  bool has_reload = false;
  bool stops_stores = false;  ///< No store may move past it.
  bool overwrites = false;    ///< It may change global memory, and can't wait.
  bool hands_over = false;    ///< Other threads or functions may read tags once it has run.
  bool has_call = false;
};

class StretchCutter {
 public:
  StretchCutter(const CheckCode& code, const FloatFlow& flow, const std::vector<ReplayRule>& rules)
      : code_(code), view_(code.view), flow_(flow), rules_(rules) {
    for (const Loop& loop : view_.loops.loops()) {
      if (std::ranges::all_of(loop.blocks, [&](BlockId id) { return can_replay_in_loop(id); }))
        replayed_.insert(loop.header);
    }
  }

  std::vector<Stretch> cut() && {
    do {
      all_.clear();
      ends_.assign(view_.cfg.size(), std::nullopt);
      for (const BlockId block : view_.cfg.reverse_post_order()) cut_block(block);
      link_blocks();
    } while (give_up_broken_loops());
    return std::move(all_);
  }

 private:
  /// These bound the code of one search, and how often the same code is replayed.
  static constexpr uint32_t kMostSteps = 3000;
  static constexpr uint32_t kMostSearches = 16;

  struct BlockEnds {
    StretchId first = 0;
    StretchId last = 0;
    bool needs_checkpoint = false;  ///< After it.
  };

  Group group_of(size_t begin, size_t end) const {
    Group group{end};
    for (const auto& [at, instruction] : instructions_of(view_.function, begin, end)) {
      const ReplayRule& rule = rules_[at];
      const std::optional<MemoryAccess> access = memory_access(instruction);
      const std::optional<AsyncCopy> copy = async_copy(instruction);
      const bool writes = access && access->kind != AccessKind::kLoad &&
                          (access->space == Space::kGlobal || access->space == Space::kGeneric);
      const bool can_wait = writes && instruction.opcode == "st" && rule.names_only_registers;
      const bool stops = !can_wait && rule.how != Replayed::Computed &&
                         rule.how != Replayed::Invariant && instruction.opcode != "createpolicy";
      group.has_call |= is_call(instruction);
      // A call among wgmma instructions in flight would serialise them.
      group.overwrites |= (writes && !can_wait) || (stops && group.has_store) ||
                          (copy && copy->kind != AccessKind::kLoad) ||
                          is_one_of(instruction, {"call", "wgmma", "setmaxnreg"});
      group.hands_over |= is_one_of(instruction, {"bar", "barrier", "mbarrier", "fence", "membar",
                                                  "call", "wgmma", "setmaxnreg"});
      group.has_store |= can_wait;
      group.has_reload |= rule.how == Replayed::Reloaded;
      group.stops_stores |= stops;
    }
    return group;
  }

  bool can_replay_in_loop(BlockId id) const {
    const BasicBlock& block = view_.cfg.block(id);
    const Group group = group_of(block.begin, block.end);
    return !group.has_store && !group.overwrites &&
           std::ranges::none_of(view_.instructions(block), [&](const auto& entry) {
             const ReplayRule& rule = rules_[entry.first];
             return rule.has_output || is_indirect_branch(entry.second) ||
                    (rule.is_needed && rule.how == Replayed::Kept && !rule.written.empty());
           });
  }

  bool is_in_replayed_loop(BlockId block) const {
    const std::optional<LoopId> loop = view_.loops.loop_of(block);
    return loop && replayed_.contains(view_.loops.loops()[*loop].header);
  }

  /// The checkpoint that all ways into the block have passed last, if it needs none of its own.
  std::optional<StretchId> inherited_checkpoint(BlockId block) const {
    std::set<StretchId> checkpoints;
    for (const BlockId from : view_.cfg.block(block).predecessors) {
      if (!view_.cfg.is_reachable(from)) continue;
      const std::optional<LoopId> loop = view_.loops.loop_of(from);
      const std::optional<BlockEnds>& ends = ends_[from];
      if (!ends) {
        if (replayed_.contains(block) && view_.loops.dominators().dominates(block, from)) continue;
        return std::nullopt;
      }
      if (ends->needs_checkpoint ||
          (loop && !is_in_replayed_loop(from) && !view_.loops.contains(*loop, block)))
        return std::nullopt;
      checkpoints.insert(all_[ends->last].checkpoint);
    }
    return checkpoints.size() == 1 && block != 0 ? std::optional(*checkpoints.begin())
                                                 : std::nullopt;
  }

  void open(size_t point, std::optional<StretchId> checkpoint, bool is_in_loop) {
    if (!all_.empty() && !all_.back().outputs.empty()) ++searches_;
    kept_.pass_search();
    if (!checkpoint || checkpoint != all_.back().checkpoint) {
      kept_.pass_checkpoint();
      steps_ = searches_ = 0;
    }
    all_.push_back({.begin = point,
                    .end = point,
                    .checkpoint = checkpoint.value_or(all_.size()),
                    .is_in_replayed_loop = is_in_loop});
  }

  static bool needs_checkpoint_after(const Stretch& stretch) {
    return !stretch.stores.empty() || !stretch.can_reload;
  }

  /// Ends the stretch in hand before the group, if it must.
  void cut_before(const Group& group, size_t point) {
    Stretch& own = all_.back();
    if (own.is_in_replayed_loop) return;
    const bool is_fresh =
        own.checkpoint == all_.size() - 1 && own.begin == point && !group.has_call;
    const bool needs_checkpoint =
        (group.overwrites && (own.can_reload || group.hands_over) && !is_fresh) ||
        (group.stops_stores && own.can_reload && !own.stores.empty()) ||
        (!own.can_reload && (group.has_reload || follows_call_)) || steps_ > kMostSteps ||
        searches_ > kMostSearches || kept_.are_too_many(point);
    if (!needs_checkpoint && (!group.hands_over || own.outputs.empty())) return;
    const StretchId id = all_.size() - 1;
    own.successors = {id + 1};
    open(point,
         needs_checkpoint || needs_checkpoint_after(own) ? std::nullopt
                                                         : std::optional(own.checkpoint),
         false);
  }

  /// The arguments of a call and the results of a function are tested before they are passed.
  void send_early(size_t at, Stretch& stretch) {
    for (const FlowStep& step : FloatFlow::at(flow_.steps, at)) {
      const Number& input = step.inputs.front();
      if (view_.symbols.is_visible(flow_.registers[input.node], stretch.end))
        stretch.carried.push_back({input, flow_.webs[step.result.node], at});
    }
  }

  void add_group(const Group& group, size_t begin) {
    Stretch& own = all_.back();
    own.can_reload &= !group.overwrites;
    own.end = group.end;
    follows_call_ = group.has_call || (group.overwrites && group.hands_over);
    for (const auto& [at, instruction] : instructions_of(view_.function, begin, group.end)) {
      const bool is_argument =
          is_call(instruction) || (instruction.opcode == "st" && instruction.has("param"));
      if (group.has_call && is_argument) {
        send_early(at, all_[all_.size() - 2]);
        continue;
      }
      if (rules_[at].has_output) own.outputs.push_back(at);
      if (group.has_store && group_of(at, at + 1).has_store) own.stores.push_back(at);
      kept_.pass(at, own.can_reload);
      steps_ += flow_.steps.count(at);
    }
  }

  void cut_block(BlockId id) {
    const BasicBlock& block = view_.cfg.block(id);
    const size_t end = block.terminator.value_or(block.end);
    const bool has_label =
        block.begin < end && std::holds_alternative<Label>(view_.function.body[block.begin]);
    const StretchId first = all_.size();
    open(block.begin + (has_label ? 1 : 0), inherited_checkpoint(id), is_in_replayed_loop(id));
    for (size_t at = all_.back().begin; at < end;) {
      const Group group = group_of(at, std::min(code_.fast_point(at + 1), end));
      cut_before(group, at);
      add_group(group, std::exchange(at, group.end));
    }
    Stretch& last = all_.back();
    last.branch = block.terminator;
    if (block.terminator) {
      kept_.pass(end, true);
      send_early(end, last);
    }
    const bool is_indirect = block.terminator && is_indirect_branch(*view_.instruction(end));
    ends_[id] = {first, static_cast<StretchId>(all_.size() - 1),
                 is_indirect || needs_checkpoint_after(last)};
  }

  void link_blocks() {
    for (const BlockId id : view_.cfg.reverse_post_order()) {
      for (const BlockId next : view_.cfg.block(id).successors)
        all_[ends_[id].value().last].successors.push_back(ends_[next].value().first);
    }
    for (StretchId id = 0; id < all_.size(); ++id) {
      for (const StretchId next : all_[id].successors) all_[next].predecessors.push_back(id);
    }
  }

  /// A loop that leads straight to a checkpoint has a search inside, so it needs a checkpoint too.
  bool give_up_broken_loops() {
    const size_t before = replayed_.size();
    for (const BlockId id : view_.cfg.reverse_post_order()) {
      const Stretch& own = all_[ends_[id].value().last];
      if (std::ranges::none_of(own.successors,
                               [&](StretchId next) { return all_[next].checkpoint == next; }))
        continue;
      for (auto loop = view_.loops.loop_of(id); loop; loop = view_.loops.loops()[*loop].parent)
        replayed_.erase(view_.loops.loops()[*loop].header);
    }
    return replayed_.size() != before;
  }

  const CheckCode& code_;
  const FunctionView& view_;
  const FloatFlow& flow_;
  const std::vector<ReplayRule>& rules_;
  std::set<BlockId> replayed_;  ///< The headers of the loops that have no checkpoint.
  std::vector<Stretch> all_;
  std::vector<std::optional<BlockEnds>> ends_;
  // Since the last checkpoint:
  KeptRegisters kept_{view_, rules_};
  uint32_t steps_ = 0;
  uint32_t searches_ = 0;
  bool follows_call_ = false;
};

}  // namespace

std::vector<Stretch> cut_stretches(const CheckCode& code, const FloatFlow& flow,
                                   const std::vector<ReplayRule>& rules) {
  return StretchCutter(code, flow, rules).cut();
}

}  // namespace ptxprobe::injector
