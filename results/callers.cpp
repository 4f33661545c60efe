#include "results/callers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "probes/glob.h"

namespace ptxprobe {
namespace {

constexpr size_t kMostNamedFrames = 5;

std::string short_place(const abi::Frame& frame) { return probes::base_name(frame.place()); }

std::string operator_text(const abi::CallStack& stack) {
  if (stack.module.empty()) return stack.op;
  return (stack.op.empty() ? "in " : stack.op + " in ") + stack.module;
}

std::string list_text(const char* start, std::vector<std::string> places) {
  if (places.empty()) return {};
  places.erase(std::ranges::unique(places).begin(), places.end());  // A recursion.
  if (places.size() > kMostNamedFrames) {
    places.resize(kMostNamedFrames);
    places.emplace_back("...");
  }
  return fmt::format("{} {}", start, fmt::join(places, ", "));
}

std::string joined_parts(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, separator));
}

Json frame_json(const abi::Frame& frame) {
  const bool has_line = !frame.file.empty();
  return {{"file", has_line ? Json(frame.file) : Json()},
          {"line", has_line ? Json(frame.line) : Json()},
          {"function", frame.function.empty() ? Json() : Json(frame.function)},
          {"user", frame.is_user},
          {"device", frame.is_device}};
}

}  // namespace

std::string caller_text(const abi::Stack& stack) {
  if (!stack) return {};
  const abi::Frame* caller = stack->caller();
  return joined_parts({caller != nullptr ? short_place(*caller) : "", operator_text(*stack)}, " ");
}

std::string context_text(const abi::Stack& stack, const Location& shown) {
  if (!stack) return {};
  std::vector<std::string> inlined;
  std::vector<std::string> callers;
  bool has_passed_shown = false;
  const abi::Frame* const caller = stack->caller();
  for (const abi::Frame* frame : stack->all_frames()) {
    if (!frame->is_user && frame != caller) continue;
    const bool is_shown = frame->file == shown.file && frame->line == shown.line;
    if (is_shown && !std::exchange(has_passed_shown, true)) continue;
    (frame->is_device ? inlined : callers).push_back(short_place(*frame));
  }
  const abi::Frame* own = stack->user_frame();
  const bool is_in_kernel = own == nullptr || own->is_device || !has_passed_shown;
  return joined_parts({operator_text(*stack), list_text("inlined at", inlined),
                       list_text(is_in_kernel ? "launched from" : "called from", callers)},
                      "; ");
}

Json where_json(const abi::Stack& stack, const Location& shown) {
  Json where = {{"file", nullptr},
                {"line", nullptr},
                {"kernel", shown.kernel.empty() ? Json() : Json(shown.kernel)}};
  const abi::Frame* own = stack ? stack->user_frame() : nullptr;
  if (!shown.file.empty()) {
    where.update({{"file", shown.file}, {"line", shown.line}});
  } else if (own != nullptr) {
    where.update({{"file", own->file}, {"line", own->line}});
  }
  if (!stack) return where;
  if (stack->is_guess) where["guess"] = true;
  if (!stack->alternatives.empty())
    where["alternatives"] = json_array(stack->alternatives, frame_json);
  if (!stack->op.empty()) where["op"] = stack->op;
  if (!stack->module.empty()) where["module"] = stack->module;
  where["stack"] =
      json_array(stack->all_frames(), [](const abi::Frame* frame) { return frame_json(*frame); });
  return where;
}

}  // namespace ptxprobe
