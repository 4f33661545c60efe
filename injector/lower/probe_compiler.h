// Compiles actions to PTX through LLVM's NVPTX back end, once for each distinct action.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "injector/lower/snippet.h"
#include "injector/plan/plan.h"

namespace ptxprobe::injector {

/// The device runtime's function (runtime/device/emit.cu), as snippets call it.
inline constexpr std::string_view kEmitFunction = "__ptxprobe_emit";

/// Snippets need no more than PTX 6.3 for sm_70, and last as long as the compiler.
class ProbeCompiler {
 public:
  ProbeCompiler();
  ~ProbeCompiler();

  const Snippet& action(const Action& action);
  /// For a gated action: sets Gate in some lane if action() may do anything, and never clears it.
  /// If the action is sampled, draw() must come first.
  const Snippet& gate(const Action& action);
  /// In place of the gates of dense actions of one probe: writes all their records, or else none
  /// and sets Gate in all lanes.
  const Snippet& records(std::span<const Action* const> actions);
  /// Moves the sampling state on.
  const Snippet& draw();
  /// Clears accumulator 0 in the lanes of Homes, unless the warp is among those sampled.
  const Snippet& thin_out();
  /// Adds the lanes' accumulator 0 to cell 0.
  const Snippet& flush(const Accumulator& accumulator);
  /// At the kernel's entry: sets WarpHash.
  const Snippet& warp_hash();
  /// Gives each thread of each launch its own sampling state.
  const Snippet& seed();
  /// At the kernel's entry: takes a WarpSlot and puts the number of lanes there.
  const Snippet& warp_start();
  /// As lanes end: takes them off that number, and sets Guard in one of the warp's last.
  const Snippet& warp_end();

 private:
  class Backend;
  std::unique_ptr<Backend> backend_;
};

}  // namespace ptxprobe::injector
