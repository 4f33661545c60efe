#include "runtime/agent/stacks/host_stacks.h"

#include <pthread.h>

#include <array>

#include "runtime/agent/hooks/hook_table.h"
#include "runtime/agent/stacks/native_frames.h"
#include "runtime/agent/stacks/torch_operators.h"

namespace ptxprobe::agent {
namespace {

constexpr const char* kLaterStacks = "(later stacks)";
constexpr size_t kMostNestedModules = 64;

template <class Visit>
void for_each_frame(PythonFrame frame, PythonFrame end, const Visit& visit) {
  for (size_t i = 0; frame && frame != end && i < HostStacks::kMostFrames;
       ++i, frame = frame.caller())
    visit(frame);
}

void warn_of_what_stacks_lack(Client& client) {
  if (!may_need(abi::Need::Stacks)) {
    client.send(abi::Warn{
        "results lack operators, layers and where a graph was captured, because nothing asked for "
        "stacks when the program started; start it with --watch, or with no spec"});
  }
  if (const std::string version = PythonFrame::unknown_version(); !version.empty()) {
    client.send(abi::Warn{"Python " + version +
                          " is not known, so results lack its lines; CPython 3.10 to 3.14 are"});
  }
}

}  // namespace

HostStacks::HostStacks() {
  const abi::Frame* frame = &*frames_.insert({kLaterStacks}).first;
  later_ = &stacks_.emplace_back(HostStack{1, {frame}, {}, nullptr, kLaterStacks, kLaterStacks});
  pthread_atfork([] { get().mutex_.lock(); }, [] { get().mutex_.unlock(); },
                 [] { get().mutex_.unlock(); });
}

const HostStack& HostStacks::take() {
  const TorchActivity activity = torch_activity();
  const PythonFrame innermost = PythonFrame::innermost();
  StackKey key;
  key.add(activity.forward);
  key.add(std::hash<std::string_view>()(activity.op));
  std::array<const void*, kMostNestedModules> modules;  // NOLINT(*-member-init): that takes time.
  size_t module_count = 0;
  const void* const module_call = module_call_.load(std::memory_order_relaxed);
  for_each_frame(innermost, activity.backward_caller, [&](PythonFrame frame) {
    frame.add_to(key);
    if (frame.code() == module_call && module_count < modules.size() &&
        frame.first_argument() != nullptr)
      modules[module_count++] = frame.first_argument();
  });
  std::span<const uintptr_t> native;
  if (!innermost && activity.forward == nullptr) native = return_addresses(kMostFrames);
  for (const uintptr_t address : native) key.add(address);

  const std::lock_guard lock(mutex_);
  const Layers::Name* layer =
      module_count != 0 ? &layers_.name_of({modules.data(), module_count}) : nullptr;
  if (layer != nullptr) key.add(layer->hash);
  if (const auto known = by_key_.find(key.bits()); known != by_key_.end()) return *known->second;
  if (stacks_.size() == kMostStacks) return *later_;

  HostStack stack{.number = static_cast<uint32_t>(stacks_.size() + 1),
                  .native = {native.begin(), native.end()},
                  .outer = activity.forward,
                  .op = std::string(activity.op)};
  if (activity.forward != nullptr) stack.module = activity.forward->module;
  if (layer != nullptr) stack.module = layer->text;
  for_each_frame(innermost, activity.backward_caller, [&](PythonFrame frame) {
    stack.python.push_back(&*frames_.insert(frame.describe()).first);
  });
  return *(by_key_[key.bits()] = &stacks_.emplace_back(std::move(stack)));
}

const HostStack* HostStacks::at(uint32_t number) {
  const std::lock_guard lock(mutex_);
  return number - 1 < stacks_.size() ? &stacks_[number - 1] : nullptr;
}

void StackAnnouncer::announce(const HostStack& stack, Client& client) {
  std::call_once(warns_, [&] { warn_of_what_stacks_lack(client); });
  announce_for_lines(stack, client);
}

void StackAnnouncer::announce_for_lines(const HostStack& stack, Client& client) {
  const std::lock_guard lock(mutex_);
  announce_locked(stack, client);
}

const abi::StackTexts& StackAnnouncer::texts_of(const HostStack& stack, Client& client) {
  const std::lock_guard lock(mutex_);
  std::optional<abi::StackTexts>& texts = announced_.at(stack.number);
  if (!texts) texts = client.ask(abi::DescribeStack{stack.number});
  return *texts;
}

void StackAnnouncer::announce_locked(const HostStack& stack, Client& client) {
  if (announced_.contains(stack.number)) return;
  abi::AddStack added{.number = stack.number,
                      .native = native_frames(stack.native),
                      .op = stack.op,
                      .module = stack.module};
  if (stack.outer != nullptr) {
    announce_locked(*stack.outer, client);
    added.outer = stack.outer->number;
  }
  for (const abi::Frame* frame : stack.python) added.python.push_back(*frame);
  if (&stack == &HostStacks::get().later_stacks()) {
    client.send(abi::Warn{
        "kernels were launched from too many places to keep them apart, so some "
        "results show \"(later stacks)\", and tests of `caller`, `op` and `module` may miss them"});
  }
  client.send(std::move(added));
  announced_.try_emplace(stack.number);
}

}  // namespace ptxprobe::agent
