#include "runtime/agent/stacks/torch_operators.h"

#include <array>
#include <atomic>
#include <cstring>
#include <optional>

#include "runtime/agent/stacks/host_stacks.h"

namespace ptxprobe::agent {
namespace {

/// Returned as the std::unique_ptr that PyTorch expects is: through memory.
struct NoObserverContext {
  void* pointer = nullptr;
  // NOLINTNEXTLINE(modernize-use-equals-default): that would return it in a register.
  ~NoObserverContext() {}
};

/// As at::RecordFunctionCallback.
struct TorchCallback {
  NoObserverContext (*start)(const void* record);
  void (*end)(const void* record, void* context);
  double sampling_probability;
  bool for_operators;
  bool for_backward_nodes;
  std::array<bool, 14> other_scopes_and_needs{};
};

constinit TorchInterface torch{};

/// The outermost operator that one Python frame has called. Those that it calls itself get none.
struct OpenOperator {
  void set_name(const char* text) {
    length = std::string_view(text).copy(name.data(), name.size());
  }

  const void* record = nullptr;
  PythonFrame caller;
  uint64_t first_node = 0;  ///< The sequence number of the next autograd node, as it began.
  const HostStack* forward = nullptr;
  size_t length = 0;
  std::array<char, 128> name{};
};

struct OpenOperators {
  OpenOperator* top() { return count != 0 ? &all[count - 1] : nullptr; }

  std::array<OpenOperator, 16> all;
  size_t count = 0;
  const HostStack* last_forward = nullptr;
};

constinit thread_local OpenOperators open_operators;

/// Where the latest autograd nodes were made. A word has a part of a node's identity, and the
/// number of a stack.
class NodeStacks {
 public:
  const HostStack* find(uint64_t thread, uint64_t node) {
    const uint64_t word = word_of(thread, node).load(std::memory_order_relaxed);
    return word >> kNumberBits == tag_of(thread, node)
               ? HostStacks::get().at(word % (1 << kNumberBits))
               : nullptr;
  }

  /// A node keeps its first, which is that of the innermost operator.
  void add(uint64_t thread, uint64_t node, const HostStack& stack) {
    std::atomic<uint64_t>& word = word_of(thread, node);
    if (word.load(std::memory_order_relaxed) >> kNumberBits == tag_of(thread, node)) return;
    word.store(tag_of(thread, node) << kNumberBits | stack.number, std::memory_order_relaxed);
  }

 private:
  static constexpr size_t kNodes = size_t{1} << 18;
  static constexpr int kNumberBits = 20;
  static_assert(HostStacks::kMostStacks < 1 << kNumberBits);

  static uint64_t tag_of(uint64_t thread, uint64_t node) {
    return (thread << 24 ^ node / kNodes) << kNumberBits >> kNumberBits;
  }
  std::atomic<uint64_t>& word_of(uint64_t thread, uint64_t node) {
    return words_[(node + thread * 0x9E3779B9) % kNodes];
  }

  std::array<std::atomic<uint64_t>, kNodes> words_{};
};

constinit NodeStacks node_stacks;

uint64_t word_in(const void* record, uint64_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, static_cast<const char*>(record) + offset, sizeof word);
  return word;
}

NoObserverContext begin_operator(const void* record) {
  OpenOperators& open = open_operators;
  const PythonFrame caller = PythonFrame::innermost();
  if (open.count == open.all.size() || (open.count != 0 && open.top()->caller == caller)) return {};
  OpenOperator& added = open.all[open.count++];
  added.record = record;
  added.caller = caller;
  added.first_node = torch.next_sequence_number();
  added.forward = nullptr;
  added.set_name(torch.name_of(record));
  return {};
}

/// The engine has opened an operator around it. That lasts while its gradients are reduced to their
/// shapes and added up, which so count for this node too.
NoObserverContext begin_node(const void* record) {
  begin_operator(record);
  OpenOperators& open = open_operators;
  const uint64_t node = word_in(record, torch.sequence_number_offset);
  // AccumulateGrad has no number, and runs right after the node that gave it its gradient.
  if (node != UINT64_MAX)
    quietly([&] {
      open.last_forward = node_stacks.find(word_in(record, torch.forward_thread_offset), node);
    });
  open.top()->forward = open.last_forward;
  open.top()->set_name(torch.name_of(record));
  return {};
}

void end_operator(const void* record, void* /*context*/) {
  OpenOperators& open = open_operators;
  if (open.count == 0 || open.top()->record != record) return;
  const uint64_t end = torch.next_sequence_number();
  if (const uint64_t first = open.top()->first_node; first < end) {
    quietly([&] {
      const HostStack& stack = HostStacks::get().take();
      for (uint64_t node = first; node < end; ++node)
        node_stacks.add(torch.this_thread(), node, stack);
    });
  }
  --open.count;
}

}  // namespace

void set_torch_interface(const TorchInterface& interface) { torch = interface; }

void follow_torch(bool is_wanted) {
  static constinit std::optional<std::array<uint64_t, 2>> handles;
  const auto add = reinterpret_cast<uint64_t (*)(TorchCallback)>(torch.add_global_callback);
  if (add == nullptr || is_wanted == handles.has_value()) return;
  if (is_wanted) {
    handles = {add({begin_operator, end_operator, 1, true, false}),
               add({begin_node, end_operator, 1, false, true})};
  } else {
    for (const uint64_t handle : *handles) torch.remove_callback(handle);
    handles.reset();
  }
}

TorchActivity torch_activity() {
  OpenOperators& open = open_operators;
  if (open.count == 0) return {};
  TorchActivity activity{{open.top()->name.data(), open.top()->length}};
  for (size_t i = open.count; i-- > 0 && activity.forward == nullptr;) {
    activity.forward = open.all[i].forward;
    if (activity.forward != nullptr) activity.backward_caller = open.all[i].caller;
  }
  return activity;
}

}  // namespace ptxprobe::agent
