// Compiles actions to snippets through LLVM's NVPTX back end, once for each distinct action. A
// snippet is a piece of PTX with named arguments, ready to be inlined at any number of sites.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "injector/plan/plan.h"
#include "probes/catalogue.h"

namespace llvm {
class TargetMachine;
}

namespace ptxprobe::injector {

// clang-format off
enum class ArgKind {
  // Saved at the site.
  Guard,        ///< The lane's predicate there.
  Destination,  ///< Equal in lanes that a branch sends to the same label.
  /// Element `index` of `field`, zero-extended; `offset` is the selector. If `bytes` is 4, the whole
  /// register that begins with that element.
  Operand,
  Address, SharedAddress, Size, Clock, Time, Hits, Iteration, Latency, Elapsed,
  // Constant throughout the kernel.
  Context,      ///< The `bytes` bytes at `offset` of the abi::LaunchContext.
  Param,        ///< The `bytes` bytes at `offset` of kernel parameter `index`.
  Threshold,    ///< The probe's abi::sample_threshold(), which is in the context.
  LentShards,   ///< The abi::LentShards, which are there too.
  Started,      ///< The clock at the kernel's entry.
  // Per-thread state, which snippets read and write.
  Accumulator,  ///< The accumulator of update `index`.
  BitFields,    ///< The same, if it has bit fields.
  Stripe,       ///< Stripe `offset` of the plan's Stripes `index`.
  StripeBits,   ///< The stripes of those that are kept in bits.
  StripeCells,  ///< For their pair `offset`: this warp's cell of counter 0, or -1 if it has none.
  Variable,     ///< The spec's variable `index`.
  Visits,       ///< How often the thread has been at site `index` as attach point `offset`.
  Random,       ///< The state of the generator for sampling.
  WarpHash,     ///< Picks the warp's shard, and says whether the warp is sampled.
  // Scratch space.
  Gate,  ///< A step behind the current gate may fire in this lane.
  Request,      ///< Local memory for an abi::EmitRequest and its words.
  // Immediates.
  Cell,   ///< The first cell of update `index`.
  CounterLane,   ///< The lane of an accumulator that holds update `index`.
  CounterLanes,  ///< A mask of the lanes that hold a step's updates, or all of a probe's.
  FieldUnit,     ///< The lowest bit of the step's bit field, as a mask.
  Shift,         ///< BundledAction::shift.
  EventCell, OverflowCell, ShardBytes, ShardMask, Emitter, Probe, Group, SlotBytes,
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
  uint32_t step = 0;  ///< In a snippet that serves several steps: the one that it belongs to.

  bool is_from_site() const { return kind < ArgKind::Context; }
  /// Whether it is state of the thread that changes.
  bool changes() const { return kind >= ArgKind::Accumulator && kind <= ArgKind::WarpHash; }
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
  std::vector<ptxparse::Statement> body;  ///< It has no `ret`: control falls out of its end.
  /// For each name in `body`, in the order of for_each_name(): its index in the concatenation of
  /// args, temporaries and labels, or kOwnName for a name that stays as it is.
  std::vector<uint32_t> bindings;
  static constexpr uint32_t kOwnName = UINT32_MAX;
  /// It branches, calls or writes memory, or ptxas expands part of it into code that does.
  bool is_disruptive = false;
  bool divides = false;  ///< ptxas expands a division into branches and calls.
};

/// The device runtime's functions that write a record (runtime/device/emit.cu), and a bundle.
inline constexpr std::string_view kEmitFunction = "__ptxprobe_emit";
inline constexpr std::string_view kEmitBundleFunction = "__ptxprobe_emit_bundle";

/// A `writes_inline` action, as one of a bundle (runtime/abi/bundle.h).
struct BundledAction {
  const Action* action = nullptr;
  /// An earlier one, with no base of its own. This one's `addr` is that one's plus `shift`.
  std::optional<size_t> base;
  int32_t shift = 0;  ///< An argument of the snippets, so that it may differ between their uses.
};

class WarpBuilder;

/// Snippets last as long as the compiler. Without `has_redux`, they need only PTX 6.3 for sm_70.
class ProbeCompiler {
 public:
  using Lowering = std::function<void(WarpBuilder&)>;

  ProbeCompiler();
  ~ProbeCompiler();

  /// The snippet that `lower` builds, which is called only if `key` is new. Keys that give the
  /// same code give the same snippet, as those of a load and a store often do.
  const Snippet& get(const std::string& key, const Lowering& lower);

  const Snippet& action(const Action& action);
  /// The cheap test before a gated action: sets Gate in some lane if action() may do anything, and
  /// never clears it. If the action is sampled, the snippet of lower_draw() must run first.
  const Snippet& gate(const Action& action);
  /// Replaces the actions' gates. It writes all their records, or writes none and sets Gate in all
  /// lanes.
  const Snippet& bundle(std::span<const BundledAction> actions);
  /// Has a function write them, which does not fail.
  const Snippet& bundle_call(std::span<const BundledAction> actions);
  /// For an action with a sharded row, after the entry's steps: writes its key into the lent
  /// shards.
  const Snippet& lent_key(const Action& action);
  /// Adds an accumulator to its cell.
  const Snippet& flush(const Accumulator& accumulator, bool has_redux);

  /// By key: the snippets that have been asked for since forget_uses().
  const std::map<std::string_view, const Snippet*>& uses() const { return uses_; }
  void forget_uses() { uses_.clear(); }

 private:
  Snippet compile(const Lowering& lower);

  std::unique_ptr<llvm::TargetMachine> machine_;
  std::map<std::pair<std::vector<SnippetArg>, std::string>, Snippet> by_code_;
  std::unordered_map<std::string, const Snippet*> snippets_;  ///< By key.
  std::map<std::string_view, const Snippet*> uses_;
};

// Snippets that belong to no site. Pass these to ProbeCompiler::get().

/// At the kernel's entry: seeds Random differently for each thread and launch.
void lower_seed(WarpBuilder& b);
/// Steps the generator in Random.
void lower_draw(WarpBuilder& b);
/// These set WarpHash. The first is quicker, and will do if no probe is sampled.
void lower_warp_number(WarpBuilder& b);
void lower_warp_hash(WarpBuilder& b);
/// Before the flush of a 64-bit accumulator: clears it in the lanes of CounterLanes, unless the
/// warp is sampled.
void lower_drop_unsampled(WarpBuilder& b);
/// Where lanes exit: sets Guard in the first of them if the warp has no others left.
void lower_warp_end(WarpBuilder& b);

}  // namespace ptxprobe::injector
