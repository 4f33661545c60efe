#include "injector/checks/nan/replay.h"

#include <ranges>

namespace ptxprobe::injector {
namespace {

using namespace ptxparse;

class ReplayPlanner {
 public:
  ReplayPlanner(const std::vector<Stretch>& stretches, StretchId searching,
                const std::vector<ReplayRule>& rules, const FunctionView& view,
                const FloatFlow& flow, bool reloads_only_in_loops)
      : stretches_(stretches),
        searching_(searching),
        rules_(rules),
        view_(view),
        flow_(flow),
        reloads_only_in_loops_(reloads_only_in_loops) {
    const std::vector<StretchId> none;
    const auto earlier = [&](StretchId id) -> const auto& {
      return id == checkpoint_ ? none : stretches[id].predecessors;
    };
    for (const StretchId id : reachable<StretchId>({searching}, earlier))
      parts_[id].piece.stretch = id;
  }

  Replay plan() && {
    parts_[searching_].is_needed = true;
    for (bool grew = true; std::exchange(grew, false);) {
      find_ways();
      for (auto& [id, part] : std::views::reverse(parts_)) grew |= slice(part);
    }
    Replay replay{.first = parts_[checkpoint_].first_needed.value()};
    replay.inputs.assign(parts_[checkpoint_].live.begin(), parts_[checkpoint_].live.end());
    for (auto& [id, part] : parts_) {
      if (part.is_needed && id != searching_) replay.pieces.push_back(std::move(part.piece));
    }
    replay.pieces.push_back(std::move(parts_[searching_].piece));
    return replay;
  }

 private:
  struct Part {
    Replay::Piece piece;
    bool is_needed = false;
    std::optional<StretchId> first_needed;  ///< From its beginning on.
    std::set<RegisterId> live;              ///< At its beginning.
  };

  std::vector<StretchId> successors_of(StretchId id) const {
    std::vector<StretchId> next = stretches_[id].successors;
    std::erase_if(next, [&](StretchId own) {
      return id == searching_ || own == checkpoint_ || !parts_.contains(own);
    });
    return next;
  }

  /// Finds where each part leads, leaving out those that do nothing. One that can lead two ways is
  /// needed for its branch.
  void find_ways() {
    for (auto& [id, part] : parts_)
      part.first_needed = part.is_needed ? std::optional(id) : std::nullopt;
    for (bool changed = true; std::exchange(changed, false);) {
      for (auto& [id, part] : std::views::reverse(parts_)) {
        std::vector<StretchId>& ways = part.piece.next;
        ways.clear();
        for (const StretchId next : successors_of(id)) {
          const std::optional<StretchId>& way = parts_[next].first_needed;
          if (way && std::ranges::count(ways, *way) == 0) ways.push_back(*way);
        }
        part.is_needed |= ways.size() > 1;
        if (ways.empty() && !part.is_needed) continue;
        const StretchId first = part.is_needed ? id : ways.front();
        changed |= std::exchange(part.first_needed, first) != first;
      }
    }
  }

  /// Returns whether more has become needed.
  bool slice(Part& part) {
    const Stretch& stretch = stretches_[part.piece.stretch];
    const bool is_last = part.piece.stretch == searching_;
    std::set<RegisterId> live;
    const auto need = [&](const auto& ids) { live.insert(ids.begin(), ids.end()); };
    for (const StretchId next : successors_of(part.piece.stretch)) need(parts_[next].live);
    if (part.piece.next.size() > 1) need(rules_[stretch.branch.value()].read);
    for (const Carried& carried : stretch.carried) {
      if (is_last) live.insert(flow_.registers[carried.number.node]);
    }
    std::vector<Replay::Statement>& statements = part.piece.statements;
    statements.clear();
    for (size_t at = stretch.end; at-- > stretch.begin;) {
      const ReplayRule& rule = rules_[at];
      Replay::Statement own{
          at, rule.how, {}, is_last && std::ranges::binary_search(stretch.outputs, at)};
      const auto is_needed = [&](RegisterId id) {
        return live.contains(id) || (own.is_output && is_output_register(id, at));
      };
      std::ranges::copy_if(rule.written, std::back_inserter(own.results), is_needed);
      if (own.results.empty() && !own.is_output) continue;
      const bool can_reload =
          stretch.can_reload && (stretch.is_in_replayed_loop || !reloads_only_in_loops_);
      if (own.how == Replayed::Reloaded && !can_reload) own.how = Replayed::Kept;
      for (const RegisterId id : rule.written) {
        if (!may_keep_old_values(*view_.instruction(at))) live.erase(id);
      }
      need(own.how == Replayed::Kept ? rule.kept_read : rule.read);
      if (own.is_output) need(rule.sent);
      statements.push_back(std::move(own));
    }
    std::ranges::reverse(statements);
    const bool grew = live != part.live || (!part.is_needed && !statements.empty());
    part.is_needed |= !statements.empty();
    part.live = std::move(live);
    return grew;
  }

  bool is_output_register(RegisterId id, size_t at) const {
    return std::ranges::any_of(FloatFlow::at(flow_.steps, at), [&](const FlowStep& step) {
      return step.result.node != kNoNode && flow_.registers[step.result.node] == id;
    });
  }

  const std::vector<Stretch>& stretches_;
  const StretchId searching_;
  const StretchId checkpoint_ = stretches_[searching_].checkpoint;
  const std::vector<ReplayRule>& rules_;
  const FunctionView& view_;
  const FloatFlow& flow_;
  const bool reloads_only_in_loops_;
  std::map<StretchId, Part> parts_;  ///< Those on a way from the checkpoint to the search.
};

}  // namespace

bool Replay::has(Replayed how) const {
  return std::ranges::any_of(pieces, [&](const Piece& piece) {
    return std::ranges::count(piece.statements, how, &Statement::how) != 0;
  });
}

Replay plan_replay(const std::vector<Stretch>& stretches, StretchId searching,
                   const std::vector<ReplayRule>& rules, const FunctionView& view,
                   const FloatFlow& flow, bool has_barriers) {
  Replay replay = ReplayPlanner(stretches, searching, rules, view, flow, false).plan();
  // What many threads load, such as a pivot, is what one of them may overwrite after a barrier.
  // There are few of those, and so they can be kept.
  constexpr size_t kFew = 4;
  size_t reloaded = 0;
  for (const Replay::Piece& piece : replay.pieces) {
    for (const Replay::Statement& own : piece.statements) {
      if (own.how == Replayed::Reloaded && !stretches[piece.stretch].is_in_replayed_loop)
        reloaded += own.results.size();
    }
  }
  if (!has_barriers || reloaded == 0 || reloaded > kFew) return replay;
  return ReplayPlanner(stretches, searching, rules, view, flow, true).plan();
}

}  // namespace ptxprobe::injector
