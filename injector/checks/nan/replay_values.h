// For `nan`: the program's registers, as a search computes them again in a function of its own.
#pragma once

#include <map>

#include "injector/checks/nan/replay.h"

namespace ptxprobe::injector {

/// What the caller of a search puts into the frame for it.
struct SearchInput {
  enum class Kind {
    Register,   ///< As it was at the point `at`.
    Address,    ///< Of the access there.
    Invariant,  ///< A result of the statement.
    Parameter,  ///< 32 bits of the kernel's parameter `id`, at the offset `at`.
  };
  Kind kind = Kind::Register;
  size_t at = 0;
  ptxparse::RegisterId id = 0;
  uint32_t bits = 0;  ///< A predicate has 1, and takes 32 in the frame.

  auto operator<=>(const SearchInput&) const = default;
};

class ReplayValues {
 public:
  using Operand = ptxparse::Operand;

  /// `frame` has the address of the frame, where the inputs start at `first_offset`. The arguments
  /// must outlive it.
  ReplayValues(CodeWriter& code, const FunctionView& view, Operand frame, uint32_t first_offset)
      : frame_bytes(first_offset), code_(code), view_(view), frame_(std::move(frame)) {}

  /// The register that stands for the program's.
  Operand of(ptxparse::RegisterId id);
  Operand of(const Operand& operand, size_t statement);
  /// A copy of the statement's guard, if it has one.
  std::optional<Operand> guard_of(size_t statement);
  Operand address_of(const Replay::Statement& statement);
  Operand input(const SearchInput& input);

  void take(const SearchInput& input, const std::optional<ptxparse::Guard>& guard = {});
  void run(const Replay::Statement& statement, const std::optional<ptxparse::Guard>& guard);

  std::map<SearchInput, uint32_t> offsets;
  uint32_t frame_bytes;

 private:
  void add_renamed(ptxparse::Instruction instruction, size_t statement);

  CodeWriter& code_;
  const FunctionView& view_;
  const Operand frame_;
  std::map<ptxparse::RegisterId, Operand> registers_;
};

}  // namespace ptxprobe::injector
