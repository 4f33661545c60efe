// Where ptxas may fuse a multiply with an add. A fused pair rounds once, so probes must neither
// split one nor make one.
//
// ptxas fuses within its own basic blocks. Those are the PTX's, except where it merges some by
// unrolling a loop, or forwards a value through local memory. Probes change those decisions.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// Statements, both ends included.
struct Span {
  size_t first = 0;
  size_t last = 0;
};

struct Fusion {
  /// From a product to an add that reads it, with no branch or call between.
  std::vector<Span> pairs;
  /// Multiplies whose product may reach an add by a longer way, and adds that a fast division's may
  /// reach so. Only the assembler knows whether it fuses them.
  std::vector<size_t> distant;
  /// The statements that make a product of `pairs`, or copy or negate one. Another use of their
  /// results would keep ptxas from fusing.
  std::vector<size_t> carriers;
};

/// Whether the instruction's machine code may end in a multiply.
bool gives_product(const ptxparse::Instruction& instruction);

/// Whether it is an add or a subtraction that ptxas may fuse with a multiply.
bool takes_product(const ptxparse::Instruction& instruction);

Fusion find_fusion(const FunctionView& view);

/// Adds an explicit `.rn` to a floating-point add, subtract or multiply that has no rounding mode,
/// which keeps ptxas from fusing it. Leaves anything else alone.
void forbid_fusion(ptxparse::Instruction& instruction);
/// The same for each of its instructions.
void forbid_fusion(ptxparse::Function& function);

}  // namespace ptxprobe::injector
