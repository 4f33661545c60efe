// Finds operands that are a constant apart, within a basic block.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// A value as a register plus a constant. Within a basic block, equal ones are equal in every lane.
struct BaseOffset {
  ptxparse::RegisterId base = ptxparse::kNoRegister;  ///< None for a plain number.
  size_t written = SIZE_MAX;  ///< The statement of the block that last wrote the base, if any did.
  uint64_t offset = 0;        ///< Only as many low bits count as the register has.
};

inline constexpr size_t kGuardOperand = SIZE_MAX;
/// By statement and operand index, for the instructions that have an address, and for guards.
using Bases = std::map<std::pair<size_t, size_t>, BaseOffset>;

Bases find_bases(const FunctionView& view);

}  // namespace ptxprobe::injector
