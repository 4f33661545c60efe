#include "injector/assemble/stack_growth.h"

#include <algorithm>
#include <map>
#include <vector>

#include "injector/analysis/slice.h"
#include "ptxparse/facts.h"

namespace ptxprobe::injector {
namespace {

/// A frame that holds only a return address.
constexpr uint32_t kSmallestFrame = 8;

using CallGraph = std::map<std::string_view, std::set<std::string_view>>;

bool reaches_itself(const CallGraph& graph, std::string_view start) {
  std::set<std::string_view> seen;
  for (std::vector<std::string_view> pending = {start}; !pending.empty();) {
    const auto caller = graph.find(pending.back());
    pending.pop_back();
    if (caller == graph.end()) continue;
    for (const std::string_view callee : caller->second) {
      if (callee == start) return true;
      if (seen.insert(callee).second) pending.push_back(callee);
    }
  }
  return false;
}

uint32_t frame_of(const FrameSizes& frames, std::string_view function) {
  const auto found = frames.find(function);
  return found != frames.end() ? found->second : 0;
}

uint32_t ratio_rounded_up(uint32_t grown, uint32_t base) { return (grown + base - 1) / base; }

}  // namespace

StackUse stack_use(const ptxparse::Module& module) {
  StackUse use;
  CallGraph graph;
  for (const ptxparse::Item& item : module.items) {
    const auto* function = std::get_if<ptxparse::Function>(&item);
    if (function == nullptr) continue;
    for (const auto& [at, instruction] : instructions_of(*function)) {
      use.allocates |= instruction.opcode == "alloca";
      if (const auto call = call_parts(instruction)) graph[function->name].insert(call->callee);
    }
  }
  for (const auto& [function, callees] : graph) {
    if (reaches_itself(graph, function)) use.recursive.emplace(function);
  }
  return use;
}

abi::StackGrowth stack_growth(const StackUse& use, const FrameSizes& original,
                              const FrameSizes& twin) {
  abi::StackGrowth growth{.factor = 1};
  // Of recursive functions that the original inlines. They may come with each level of the others.
  uint32_t new_frames = 0;
  for (const auto& [function, bytes] : twin) {
    const uint32_t before = frame_of(original, function);
    if (!use.recursive.contains(function)) {
      growth.extra_bytes += bytes - std::min(bytes, before);
    } else if (before == 0) {
      new_frames += bytes;
    }
  }
  bool has_base = false;
  for (const std::string& function : use.recursive) {
    const uint32_t before = frame_of(original, function);
    if (before == 0) continue;
    has_base = true;
    growth.factor =
        std::max(growth.factor, ratio_rounded_up(frame_of(twin, function) + new_frames, before));
  }
  if (!has_base) growth.factor = std::max(1U, ratio_rounded_up(new_frames, kSmallestFrame));
  growth.extra_bytes += new_frames;  // The deepest level may have only these.
  return growth;
}

}  // namespace ptxprobe::injector
