#include "runtime/abi/call_stack.h"

namespace ptxprobe::abi {
namespace {

const Frame* best_frame(const CallStack& stack, bool takes_device) {
  const Frame* innermost = nullptr;
  for (const CallStack* part = &stack; part != nullptr; part = part->outer.get()) {
    for (const Frame& frame : part->frames) {
      if (frame.file.empty() || (frame.is_device && !takes_device)) continue;
      if (frame.is_user) return &frame;
      if (innermost == nullptr) innermost = &frame;
    }
  }
  return innermost;
}

}  // namespace

std::vector<const Frame*> CallStack::all_frames() const {
  std::vector<const Frame*> all;
  for (const CallStack* part = this; part != nullptr; part = part->outer.get()) {
    for (const Frame& frame : part->frames) all.push_back(&frame);
  }
  return all;
}

const Frame* CallStack::user_frame() const { return best_frame(*this, true); }
const Frame* CallStack::caller() const { return best_frame(*this, false); }

StackTexts StackTexts::of(const Stack& stack) {
  if (!stack) return {};
  const Frame* frame = stack->caller();
  return {frame != nullptr ? frame->place() : "", stack->op, stack->module};
}

const std::string& StackTexts::at(std::string_view placeholder) const {
  static const std::string kNull;
  const std::string_view field = placeholder.substr(1);
  return field == "caller" ? caller : field == "op" ? op : field == "module" ? module : kNull;
}

}  // namespace ptxprobe::abi
