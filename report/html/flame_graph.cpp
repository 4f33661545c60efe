#include "report/html/flame_graph.h"

#include <algorithm>
#include <map>

#include "report/html/page_json.h"
#include "results/cell_text.h"
#include "results/profile.h"

namespace ptxprobe::report {
namespace {

/// A box with less than this share of the time is left out, and so is all below it.
constexpr uint64_t kLeastShare = 5000;
constexpr size_t kMostBoxes = 100'000;

struct Box {
  uint64_t calls = 0;
  uint64_t gpu_time = 0;
  std::map<ProfileNode, Box> below;
};

const char* kind_name(const ProfileNode& node) {
  switch (node.kind) {
    case ProfileNode::Kind::Operator: return "operator";
    case ProfileNode::Kind::Kernel: return "kernel";
    case ProfileNode::Kind::Transfer: return "transfer";
    case ProfileNode::Kind::Frame: break;
  }
  return node.frame.is_device ? "line" : node.frame.is_user ? "user" : "library";
}

void add_boxes(const Box& above, size_t depth, uint64_t least_time, Json& boxes) {
  for (const auto& [node, box] : above.below) {
    if (box.gpu_time < least_time || boxes.size() == kMostBoxes) continue;
    boxes.push_back(
        {{"depth", depth},
         {"kind", kind_name(node)},
         {"name", node.frame.function},
         {"label", node.kind == ProfileNode::Kind::Kernel ? short_kernel_name(node.frame.function)
                                                          : node.frame.function},
         {"place", location_json({node.frame.file, node.frame.line})},
         {"calls", box.calls},
         {"time", box.gpu_time}});
    add_boxes(box, depth + 1, least_time, boxes);
  }
}

}  // namespace

Json flame_graph_json(const Results& results) {
  Box all;
  for (const ProfileSample& sample : profile_of(results)) {
    Box* box = &all;
    for (size_t depth = 0;; box = &box->below[sample.path[depth++]]) {
      box->calls += sample.calls;
      box->gpu_time += sample.gpu_time;
      if (depth == sample.path.size()) break;
    }
  }
  if (all.gpu_time == 0) return {};
  Json boxes = Json::array();
  add_boxes(all, 1, std::max<uint64_t>(all.gpu_time / kLeastShare, 1), boxes);
  return {{"calls", all.calls}, {"time", all.gpu_time}, {"boxes", std::move(boxes)}};
}

}  // namespace ptxprobe::report
