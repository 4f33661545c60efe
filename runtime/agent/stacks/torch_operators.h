// Follows PyTorch's operators and autograd nodes, through the callbacks that its profiler also
// uses.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/agent/stacks/python_frames.h"

namespace ptxprobe::agent {

struct HostStack;

/// What torch_lines.py finds in libtorch. It has a structure with the same members.
struct TorchInterface {
  void* add_global_callback;
  void (*remove_callback)(uint64_t handle);
  const char* (*name_of)(const void* record);
  uint64_t (*next_sequence_number)();
  uint64_t (*this_thread)();
  /// In an at::RecordFunction.
  uint64_t sequence_number_offset;
  uint64_t forward_thread_offset;
};

/// These two need the GIL. The callbacks slow each operator down, and are there only while wanted.
void set_torch_interface(const TorchInterface& torch);
void follow_torch(bool is_wanted);

/// What the calling thread is doing for PyTorch.
struct TorchActivity {
  std::string_view op;  ///< The operator that Python called last, or the autograd node.
  /// In a backward pass: where the node's forward operator was called, if that is known, and the
  /// Python frame below the node, which only started the pass.
  const HostStack* forward = nullptr;
  PythonFrame backward_caller;
};

TorchActivity torch_activity();

}  // namespace ptxprobe::agent
