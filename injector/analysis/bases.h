// Addresses and sizes as a constant away from some base, to tell which accesses have one pattern.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// Within a basic block, equal ones are equal in every lane.
struct Based {
  ptxparse::RegisterId base = ptxparse::kNoRegister;  ///< None for a plain number.
  size_t written = SIZE_MAX;  ///< The statement of the block that last wrote the base, if any did.
  uint64_t offset = 0;        ///< Its low bits hold, whatever the register's width.
};

class Bases {
 public:
  explicit Bases(const FunctionView& view);

  /// For an operand of an instruction that has an address, as it is before that instruction.
  /// Nothing unless it is a number, or a register with or without an offset.
  std::optional<Based> find(size_t statement, size_t operand) const;

 private:
  std::map<std::pair<size_t, size_t>, Based> operands_;
};

}  // namespace ptxprobe::injector
