// Compiled probe code, ready to be inlined at any number of sites.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/catalogue.h"
#include "ptxparse/ast.h"

namespace ptxprobe::injector {

// clang-format off
enum class ArgKind {
  // Saved at the site.
  Guard,    ///< The lane is active there.
  Way,      ///< Equal in lanes that a branch sends to the same place.
  Operand,  ///< Element `index` of `field` with the selector `offset`, zero-extended.
  Address, SharedAddress, Size, Clock, Time, Hits, Iteration, Latency, Elapsed,
  // Kept by the thread throughout the kernel.
  Context,      ///< The `bytes` bytes at `offset` of the abi::LaunchContext.
  Param,        ///< The `bytes` bytes at `offset` of kernel parameter `index`.
  Threshold,    ///< The probe's abi::sample_threshold(), which is in the context.
  Started,      ///< The clock at the kernel's entry.
  // The same, but snippets write them too.
  Accumulator,  ///< That of update `index`.
  Variable,     ///< Variable `index`.
  Visits,       ///< How often the thread has been at site `index` as attach point `offset`.
  Random,       ///< The state of the generator for sampling.
  WarpHash,     ///< Picks the warp's shard, and says whether the warp is sampled.
  WarpSlot,     ///< Where the warp counts its lanes that have not ended.
  // Scratch space.
  Gate,         ///< One of the steps behind the current gate may fire in this lane.
  Request,      ///< Local memory for an abi::EmitRequest and its words.
  // Immediates.
  Cell,   ///< The first cell of update `index`.
  CounterLane,   ///< The lane of an accumulator that holds update `index`.
  CounterLanes,  ///< A mask of the lanes that hold a step's updates, or all of a probe's.
  EventCell, OverflowCell, ShardBytes, Emitter, Probe, Group, SlotBytes,
  TableOffset, ScratchOffset,  ///< From the start of the twin's counters.
};
// clang-format on

/// An argument of a snippet: a free name in its PTX, which is replaced by a register, a variable or
/// an immediate wherever the snippet is inlined.
struct SnippetArg {
  ArgKind kind{};
  uint32_t index = 0;
  uint32_t offset = 0;
  uint32_t bytes = 0;
  probes::Field field{};
  uint32_t step = 0;  ///< In a snippet for several steps: whose input or Emitter it is.

  bool is_from_site() const { return kind < ArgKind::Context; }
  /// Whether it is state of the thread that changes.
  bool changes() const { return kind >= ArgKind::Accumulator && kind <= ArgKind::WarpSlot; }
  /// 1 for a predicate.
  uint32_t bits() const;
  auto operator<=>(const SnippetArg&) const = default;
};

/// For dumps: "address", "cell 1", "context +8".
std::string to_string(const SnippetArg& arg);

/// The name of argument `index` in a snippet's body.
inline std::string arg_name(size_t index) { return "arg" + std::to_string(index); }

struct Snippet {
  struct Temporary {
    std::string name;
    std::string type;
  };

  std::vector<SnippetArg> args;
  std::vector<Temporary> temporaries;  ///< Dead before and after it.
  std::vector<std::string> labels;
  std::vector<ptxparse::Statement> body;  ///< Ends by running off its end.
  /// For each name of `body`, in the order of for_each_name(): its index among the args, the
  /// temporaries and the labels, taken in turn; or kOwnName.
  std::vector<uint32_t> bindings;
  static constexpr uint32_t kOwnName = UINT32_MAX;
  /// It branches, calls or writes memory, or ptxas expands part of it into code that does.
  bool is_disruptive = false;
  bool divides = false;  ///< ptxas expands a division into branches and calls.
};

}  // namespace ptxprobe::injector
