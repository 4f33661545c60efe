#include "runtime/collector/stacks.h"

#include "probes/glob.h"
#include "probes/placeholders.h"

namespace ptxprobe::collector {

bool Stacks::ContentLess::operator()(const abi::Stack& a, const abi::Stack& b) const {
  const auto content = [](const abi::CallStack& x) {
    return std::tie(x.outer, x.op, x.module, x.frames, x.alternatives, x.is_guess);
  };
  return content(*a) < content(*b);
}

abi::Stack Stacks::intern(abi::CallStack stack) {
  const std::lock_guard lock(mutex_);
  stack.number = all_.size() + 1;
  return *all_.insert(std::make_shared<const abi::CallStack>(std::move(stack))).first;
}

abi::Stack Attribution::stack_at(const abi::SiteTable& table, int32_t chain,
                                 std::string_view opcode) const {
  if (!locate) return nullptr;
  return locate(chain == abi::kNoChain ? abi::InlineChain() : table.chains.at(chain), opcode);
}

abi::Value Attribution::fill(abi::Value value, Shown shown, const abi::Stack& stack) const {
  const auto* text = std::get_if<std::string>(&value);
  if (text != nullptr && probes::is_placeholder(*text)) {
    return texts.at(*text).empty() ? abi::Value() : texts.at(*text);
  }
  const abi::Frame* frame = shown != Shown::Other && stack ? stack->user_frame() : nullptr;
  if (frame == nullptr || (frame->is_device && !frame->is_user)) return value;
  if (shown == Shown::UserFile) return frame->file;
  if (shown == Shown::UserLine) return int64_t{frame->line};
  std::string location = (stack->is_guess ? "near " : "") + probes::base_name(frame->place());
  for (const abi::Frame& other : stack->alternatives)
    location += " or " + probes::base_name(other.place());
  return text != nullptr && !frame->is_device ? location + " (" + *text + ')' : location;
}

}  // namespace ptxprobe::collector
