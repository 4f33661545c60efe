// Which instructions of a function always run together, so that one count serves them all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// Each member names a stretch by one of its statements. A call, which may not return, ends all.
struct Equivalence {
  size_t lanes = 0;  ///< Each lane passes these equally often, in whichever basic blocks they lie.
  size_t warps = 0;  ///< So does each warp: it is whole, or nothing between makes it so.
  size_t mask = 0;   ///< In one block, with nothing between that brings lanes together.
};

/// By statement.
std::vector<Equivalence> find_equivalence(const FunctionView& view);

// ---- Addresses and sizes as a constant away from some base, to tell which accesses have one
// pattern.

/// Within a basic block, equal ones are equal in every lane.
struct BaseOffset {
  ptxparse::RegisterId base = ptxparse::kNoRegister;  ///< None for a plain number.
  size_t written = SIZE_MAX;  ///< The statement of the block that last wrote the base, if any did.
  uint64_t offset = 0;        ///< Its low bits hold, whatever the register's width.
};

class Bases {
 public:
  explicit Bases(const FunctionView& view);

  /// For an operand of an instruction that has an address, as it is before that instruction.
  /// Nothing unless it is a number, or a register with or without an offset.
  std::optional<BaseOffset> find(size_t statement, size_t operand) const;

 private:
  std::map<std::pair<size_t, size_t>, BaseOffset> operands_;
};

}  // namespace ptxprobe::injector
