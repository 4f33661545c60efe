// Decodes a few SASS instructions, for sm_75 and later. An instruction takes 128 bits,
// of which the lowest 9 are the operation and the next 3 the kinds of its operands.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "ptxparse/facts.h"

namespace ptxparse {

/// How many floating-point adds, multiplies and fused multiply-adds some code has. Fusing a
/// multiply with an add changes these; choosing other registers, another order or another pipe
/// does not.
class ArithmeticCounts {
 public:
  /// `code` is from `.text` sections.
  explicit ArithmeticCounts(std::string_view code);

  bool operator==(const ArithmeticCounts&) const = default;

 private:
  struct Counts {
    uint32_t adds = 0;
    uint32_t multiplies = 0;
    uint32_t fused = 0;

    bool operator==(const Counts&) const = default;
  };
  Counts halves_;
  Counts singles_;
  Counts doubles_;
};

/// What an instruction does, if it is float arithmetic on singles or doubles, or accesses memory.
struct MachineOperation {
  std::string_view arithmetic;  ///< "add", "mul" or "fma".
  std::optional<AccessKind> access;
  Space space = Space::kGeneric;
  uint32_t bytes = 0;  ///< For each lane; 0 for an atomic.
};

/// From the two halves of its encoding.
MachineOperation decode_operation(uint64_t low, uint64_t high);

/// An `LDS` or an `STS`.
struct SharedAccess {
  uint32_t ptx_line = 0;  ///< Of one of the PTX instructions that it was made from.
  uint32_t bytes = 0;     ///< Per lane.
};

/// Lists them for a cubin that was assembled from one module with `-lineinfo`. Throws ImageError.
std::vector<SharedAccess> shared_accesses(std::string_view cubin);

}  // namespace ptxparse
