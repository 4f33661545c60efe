// Compiles actions to PTX through LLVM's NVPTX back end, once for each distinct action.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "injector/lower/snippet.h"
#include "injector/plan/plan.h"

namespace llvm {
class TargetMachine;
}

namespace ptxprobe::injector {

/// The device runtime's function that writes a record (runtime/device/emit.cu).
inline constexpr std::string_view kEmitFunction = "__ptxprobe_emit";

class WarpBuilder;

/// Snippets need no more than PTX 6.3 for sm_70, and last as long as the compiler.
class ProbeCompiler {
 public:
  using Lowering = std::function<void(WarpBuilder&)>;

  ProbeCompiler();
  ~ProbeCompiler();

  /// The snippet that `lower` builds, which is called only if `key` is new.
  const Snippet& get(const std::string& key, const Lowering& lower);

  const Snippet& action(const Action& action);
  /// For a gated action: sets Gate in some lane if action() may do anything, and never clears it.
  /// If the action is sampled, the snippet of lower_draw() must come first.
  const Snippet& gate(const Action& action);
  /// In place of the gates of one probe's actions that write inline: writes all their records, or
  /// else none and sets Gate in all lanes.
  const Snippet& records(std::span<const Action* const> actions);
  /// Adds the lanes' accumulator 0 to cell 0.
  const Snippet& flush(const Accumulator& accumulator);

  /// By key: the snippets that have been asked for since forget_uses().
  const std::map<std::string_view, const Snippet*>& uses() const { return uses_; }
  void forget_uses() { uses_.clear(); }

 private:
  Snippet compile(const Lowering& lower);

  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unordered_map<std::string, Snippet> snippets_;
  std::map<std::string_view, const Snippet*> uses_;
};

// Snippets that belong to no site, for get().

/// At the kernel's entry: gives each thread of each launch its own Random.
void lower_seed(WarpBuilder& b);
/// Steps the generator in Random.
void lower_draw(WarpBuilder& b);
/// At the kernel's entry: sets WarpHash.
void lower_warp_hash(WarpBuilder& b);
/// Before a flush: clears accumulator 0 in the lanes of CounterLanes, unless the warp is sampled.
void lower_drop_unsampled(WarpBuilder& b);
/// At the kernel's entry: takes a WarpSlot and stores the number of lanes there.
void lower_warp_start(WarpBuilder& b);
/// As lanes end: subtracts them from that number, and sets Guard in one of the warp's last.
void lower_warp_end(WarpBuilder& b);

}  // namespace ptxprobe::injector
