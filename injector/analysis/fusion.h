// Finds where ptxas may fuse a multiply and an add into an FMA. That rounds once instead of twice,
// so probes must neither prevent a fusion nor cause one.
//
// ptxas fuses within its own basic blocks. Those are the PTX's, except where it merges some by
// unrolling a loop, or forwards a value through local memory. Probes change those decisions.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// A range of statements, both ends included.
struct Span {
  size_t first = 0;
  size_t last = 0;
};

struct Fusion {
  /// From a multiply to an add that reads its product, with no branch or call between.
  std::vector<Span> pairs;
  /// Those of the adds that ptxas is likely to fuse, where that changes more than a subnormal.
  std::vector<size_t> uncertain_adds;
  /// Multiplies whose product may reach an add in another block or through memory, and adds that a
  /// fast division reaches that way. Only ptxas knows whether it fuses these.
  std::vector<size_t> cross_block;
  /// The statements that compute, copy or negate the product of one of `pairs`. If a probe read
  /// their results, ptxas would no longer fuse the pair.
  std::vector<size_t> product_writers;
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
