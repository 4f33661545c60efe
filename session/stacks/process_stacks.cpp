#include "session/stacks/process_stacks.h"

#include <algorithm>

#include "probes/glob.h"
#include "session/stacks/user_code.h"

namespace ptxprobe::session {
namespace {

/// Beyond that many other lines, the first is only a guess.
constexpr size_t kMostAlternatives = 2;

const abi::Frame* user_frame_of(const FusedKernel::Operation& operation) {
  if (operation.frames.empty()) return nullptr;
  const auto own = std::ranges::find_if(operation.frames, &abi::Frame::is_user);
  return own != operation.frames.end() ? &*own : operation.frames.data();
}

/// `compiled` is the layer that was compiled, or its class if it is the whole model.
std::string layer_below(const std::string& compiled, const std::string& path) {
  const bool is_whole =
      compiled.empty() || (std::isupper(compiled[0]) != 0 && compiled.find('.') == compiled.npos);
  return is_whole ? path : compiled + '.' + path;
}

/// Continues the kernel's own frames with those of the operation that the instruction came from.
void add_source(abi::CallStack& stack, const FusedKernel& fused, const abi::InlineChain& chain,
                std::string_view opcode) {
  const std::vector<const FusedKernel::Operation*> found =
      fused.candidates(chain, opcode, stack.is_guess);
  if (found.empty()) return;
  const FusedKernel::Operation& first = *found.front();
  for (const FusedKernel::Operation* other : found) {
    const abi::Frame& line = *user_frame_of(*other);
    if (line.place() != user_frame_of(first)->place() &&
        std::ranges::count(stack.alternatives, line) == 0)
      stack.alternatives.push_back(line);
  }
  const auto is_on_that_line = [&](const FusedKernel::Operation& other) {
    return other.frames.empty() || user_frame_of(other)->place() == user_frame_of(first)->place();
  };
  if (std::ranges::all_of(fused.operations, is_on_that_line)) stack.is_guess = fused.is_uncertain;
  if (stack.alternatives.size() > kMostAlternatives) {
    stack.alternatives.resize(kMostAlternatives);
    stack.is_guess = true;
  }
  const auto is_shared = [&](std::string FusedKernel::Operation::* text) {
    return std::ranges::all_of(found,
                               [&](const auto* other) { return other->*text == first.*text; });
  };
  if (is_shared(&FusedKernel::Operation::op) && !first.op.empty()) stack.op = first.op;
  if (is_shared(&FusedKernel::Operation::module) && !first.module.empty())
    stack.module = layer_below(stack.module, first.module);
  // Those at the end are of the call that had it compiled, for which the launch has its own.
  const std::vector<const abi::Frame*> launch =
      stack.outer ? stack.outer->all_frames() : std::vector<const abi::Frame*>();
  for (const abi::Frame& frame : first.frames) {
    const auto is_same_function = [&](const abi::Frame* other) {
      return other->file == frame.file && other->function == frame.function;
    };
    if (&frame > user_frame_of(first) && std::ranges::any_of(launch, is_same_function)) break;
    stack.frames.push_back(frame);
  }
}

}  // namespace

void ProcessStacks::add(abi::AddStack added) {
  abi::CallStack stack{std::move(added.python), find(added.outer), std::move(added.op),
                       std::move(added.module)};
  const std::lock_guard lock(mutex_);
  for (abi::Frame& frame : stack.frames)
    frame.is_user = is_user_python(frame) && !compiled_.is_generated(frame.file);
  std::erase_if(stack.frames, [](const abi::Frame& frame) { return frame.file == "<ptxprobe>"; });
  if (stack.frames.empty()) stack.frames = symbolizer_.frames_of(added.native);
  by_number_[added.number] = stacks_.intern(std::move(stack));
}

void ProcessStacks::add(const abi::AddCompiled& added) {
  const std::lock_guard lock(mutex_);
  compiled_.add(added.json);
}

abi::Stack ProcessStacks::find(uint32_t number) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_number_.find(number);
  return found != by_number_.end() ? found->second : nullptr;
}

std::shared_ptr<const FusedKernel> ProcessStacks::claim(const std::string& kernel, uint64_t image) {
  const std::lock_guard lock(mutex_);
  return compiled_.claim(kernel, image);
}

collector::Attribution ProcessStacks::attribute(uint32_t number,
                                                std::shared_ptr<const FusedKernel> fused) {
  const abi::Stack launch = find(number);
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; launch && i < launch->frames.size() && !fused; ++i)
    fused = compiled_.launched_at(launch->frames[i]);
  const auto locate = [&stacks = stacks_, launch, fused, literals = compiled_.literals()](
                          const abi::InlineChain& chain, std::string_view opcode) {
    abi::CallStack stack{chain.frames, launch};
    if (launch) std::tie(stack.op, stack.module) = std::tie(launch->op, launch->module);
    for (abi::Frame& frame : stack.frames) {
      const bool is_generated = fused && probes::base_name(frame.file) == fused->file;
      frame.is_user = frame.is_user && is_user_source(frame.file) && !is_generated;
      literals->trace_back(frame);
    }
    if (std::ranges::any_of(stack.frames, &abi::Frame::is_user)) {
      stack.is_guess = chain.is_guess;
    } else if (fused) {
      add_source(stack, *fused, chain, opcode);
    }
    return stack.frames.empty() ? launch : stacks.intern(std::move(stack));
  };
  return {abi::StackTexts::of(launch), locate};
}

}  // namespace ptxprobe::session
