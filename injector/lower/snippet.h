// Compiled probe code, ready to be inlined at any number of sites.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "probes/catalogue.h"
#include "ptxparse/ast.h"

namespace ptxprobe::injector {

/// A free name in a snippet, which each site binds to a register, a variable or a number.
struct Port {
  // clang-format off
  enum class Kind {
    // Saved at the site.
    Guard,    ///< pred: the lane is active there.
    Way,      ///< b32: equal in lanes that a branch sends to the same place.
    Operand,  ///< b64: element `index` of `field` with the selector `offset`, zero-extended.
    Address, SharedAddress, Size, Clock, Time, Hits, Iteration, Latency, Elapsed,  ///< b64
    // Kept by the thread throughout the kernel.
    Context,      ///< The `bytes` bytes at `offset` of the abi::LaunchContext.
    Param,        ///< b64: the `bytes` bytes at `offset` of kernel parameter `index`.
    Threshold,    ///< b32: the probe's abi::sample_threshold(), which is in the context.
    Started,      ///< b64: the clock at the kernel's entry.
    Accumulator,  ///< b64, also written: that of update `index`.
    Variable,     ///< b64, also written: variable `index`.
    Visits,       ///< b64, also written: how often it has been at site `index` as point `offset`.
    Random,       ///< b32, also written: the sampling state.
    WarpHash,     ///< b32, also written: picks its warp's shard, and says if the warp is sampled.
    WarpSlot,     ///< b32, also written: where its warp counts the lanes that have not ended.
    Gate,         ///< pred, also written: one of the gated steps in hand may fire in this lane.
    Request,      ///< Local memory for an abi::EmitRequest and its words.
    // Numbers.
    Cell,  ///< The first of update `index`.
    Home,  ///< The lane that holds update `index`.
    Homes,  ///< A mask: the lanes that hold a step's updates, or a probe's in an accumulator.
    EventCell, OverflowCell, ShardBytes, Emitter, Probe, Group, SlotBytes,
    TableOffset, ScratchOffset,  ///< b64: from the start of the twin's counters.
  };
  // clang-format on

  Kind kind{};
  uint32_t index = 0;
  uint32_t offset = 0;
  uint32_t bytes = 0;
  probes::Field field{};
  uint32_t step = 0;  ///< In a snippet for several steps: whose input or Emitter it is.

  bool is_from_site() const { return kind < Kind::Context; }
  auto operator<=>(const Port&) const = default;
};

/// The name of port `index` in a snippet's body.
inline std::string port_name(size_t index) { return "port" + std::to_string(index); }

struct Snippet {
  struct Temporary {
    std::string name;
    std::string type;
  };

  std::vector<Port> ports;
  std::vector<Temporary> temporaries;  ///< Dead before and after it.
  std::vector<std::string> labels;
  std::vector<ptxparse::Statement> body;  ///< Ends by running off its end.
  /// For each name of `body`, in the order of for_each_name(): its index among the ports, the
  /// temporaries and the labels, taken in turn; or kOwnName.
  std::vector<uint32_t> bindings;
  static constexpr uint32_t kOwnName = UINT32_MAX;
  /// It branches, calls or writes memory, or ptxas expands part of it into code that does.
  bool is_disruptive = false;
  bool divides = false;  ///< ptxas expands a division into branches and calls.
};

/// `function` takes and returns nothing.
Snippet make_snippet(const ptxparse::Function& function, std::vector<Port> ports);

}  // namespace ptxprobe::injector
