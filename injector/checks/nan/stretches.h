// For `nan`: where the tests are looked at, and from where each search replays the code.
//
// Basic blocks are cut into stretches, and a search runs at a stretch's end. It replays what the
// thread did since the last checkpoint, which may lie several branches, barriers and loops back.
// Numbers that are live at a checkpoint are tested before it, and their tags go to local memory.
//
// A checkpoint is needed after a store, since that may have overwritten what a replay would load;
// in a loop that can't be replayed as a whole; and where too many results are being kept.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "injector/checks/check_code.h"
#include "injector/checks/nan/replay_rules.h"

namespace ptxprobe::injector {

using StretchId = uint32_t;

/// A number that is tested at the end of a stretch, as it is then.
struct Carried {
  Number number;
  FlowNode web = 0;            ///< Its tag goes to this one's memory.
  std::optional<size_t> call;  ///< The statement that passes it to another function, if any.
};

struct Stretch {
  size_t begin = 0;  ///< Points. A block's label and its terminator lie outside.
  size_t end = 0;
  std::optional<size_t> branch;       ///< The terminator that follows.
  std::vector<StretchId> successors;  ///< A branch's target comes first.
  std::vector<StretchId> predecessors;
  StretchId checkpoint = 0;  ///< The stretch at whose beginning its replay starts.
  bool is_in_replayed_loop = false;
  /// If so, its stores can wait until after its search. Else all that it loads is kept.
  bool can_reload = true;
  std::vector<size_t> stores;
  std::vector<size_t> outputs;  ///< The statements that have such steps.
  std::vector<Carried> carried;

  bool has_search() const { return !outputs.empty() || !carried.empty(); }
};

/// In reverse post-order, without unreachable code.
std::vector<Stretch> cut_stretches(const CheckCode& code, const FloatFlow& flow,
                                   const std::vector<ReplayRule>& rules);

/// Adds the numbers that cross checkpoints to the stretches before those.
void add_carried_numbers(std::vector<Stretch>& stretches, const FunctionView& view,
                         const FloatFlow& flow, const std::vector<ReplayRule>& rules);

/// Where tags stay between searches.
struct TagSlots {
  std::map<FlowNode, uint32_t> by_web;  ///< In the block's scratch memory, or else the frame.
  uint32_t frame_bytes = 0;
};
TagSlots choose_tag_slots(const std::vector<Stretch>& stretches, const FunctionView& view,
                          const FloatFlow& flow);

}  // namespace ptxprobe::injector
