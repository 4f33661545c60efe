// The program's tensors and allocations: their extents for `out-of-bounds`, and who wrote each for
// `nan`.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/agent/checks/argument_words.h"
#include "runtime/agent/checks/buffer_map.h"
#include "runtime/agent/checks/places.h"

namespace ptxprobe::agent {

class Agent;

/// Set when JAX takes its arrays from a pool, in which nothing tells them apart.
inline constinit std::atomic<bool> are_jax_arrays_hidden = false;

/// What one word of a launch's arguments points into.
struct Pointee {
  uint64_t pointer = 0;
  uint32_t argument = 0;
  std::shared_ptr<Buffer> buffer;
  bool is_freed = false;
  uint32_t below = 0;  ///< As in abi::Extent.
};
using Pointees = std::vector<Pointee>;

/// What a twin's checks are told of one launch.
struct LaunchBuffers {
  std::vector<abi::BufferNote> notes;  ///< In the order of their addresses.
  std::vector<abi::Extent> extents;    ///< The empty one, then as abi::CheckNeeds::extents.
  std::vector<abi::Extent> table;      ///< Empty for abi::ExtentTable::None.
};

/// Thread-safe.
class Buffers {
 public:
  explicit Buffers(Agent& agent);

  /// Whether it notes the places that allocate, free and write. Extents are noted whenever they may
  /// be needed. Without those, it has only what the driver says of a launch's arguments.
  bool is_following() const { return is_following_; }

  // What the hooks tell it. None of these throws.

  /// `room` is what a tensor takes of its pool, with the padding.
  void add(Buffer::Kind kind, uint64_t address, uint64_t bytes, uint64_t room = 0);
  void add_variable(uint64_t address, uint64_t bytes);
  /// Precedes the call, after which another thread may be given the address.
  void free(bool is_tensor, uint64_t address, uint64_t bytes = 0);
  /// `from` is 0 for a fill.
  void note_transfer(const char* function, uint64_t to, uint64_t from);
  void note_untracked() { has_untracked_ = true; }

  // Launches. `captured` is what capture() gave, for a node of a graph; or null. These throw.

  /// A graph's tensors are freed after the capture, though its replays still own their memory.
  Pointees capture(const ArgumentWords& words);
  uint32_t place_of_launch(const Kernel& kernel, bool is_checked, const HostStack& stack);
  LaunchBuffers describe(const ArgumentWords& words, const Pointees* captured,
                         const abi::LaunchNeeds& twin);
  /// Tells ptxprobe what these checks lack.
  void warn_once(const abi::CheckNeeds& needs);
  /// `needs` is null if it is not known what the kernel stores to.
  void note_launch(const ArgumentWords& words, const Pointees* captured,
                   const abi::CheckNeeds* needs, uint32_t place, uint64_t launch);

 private:
  uint32_t place_here(abi::PlaceKind kind, const char* name);

  // These need mutex_.
  Pointee find(uint64_t pointer, const Pointees* captured) const;
  Pointees find_all(const ArgumentWords& words, const Pointees* captured) const;
  /// Also asks the driver, which knows memory that no hook has seen.
  Pointee find_surely(uint64_t pointer, const Pointees* captured);
  std::vector<Pointee> all_buffers(bool has_tensors, bool has_freed) const;
  void add_flows(const abi::BufferNote& from, uint32_t to);

  Agent& agent_;
  const bool is_following_;
  const bool notes_extents_;
  Places places_;
  std::atomic<bool>& has_untracked_;
  std::atomic<bool> has_warned_ = false;
  std::mutex& mutex_;
  BufferMap& tensors_;
  BufferMap& allocations_;
};

}  // namespace ptxprobe::agent
