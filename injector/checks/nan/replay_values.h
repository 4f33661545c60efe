// For `nan`: the program's registers, as a search computes them again in a function of its own.
#pragma once

#include <map>
#include <set>
#include <vector>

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

  /// `frame` has the address of the frame, where the inputs start at `first_offset`. `zero` has a
  /// 0 that ptxas cannot know. The arguments must outlive it.
  ReplayValues(CodeWriter& code, const FunctionView& view, const Fusion& fusion, Operand frame,
               uint32_t first_offset, Operand zero);

  /// The register, for code that looks at it.
  Operand of(ptxparse::RegisterId id) { return shadow(id, products_.contains(id)); }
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
  /// A product that ptxas may fuse with an add has a second register for looking at, since any
  /// other use would prevent that. See ProductCopies.
  Operand shadow(ptxparse::RegisterId id, bool is_copy);
  ptxparse::Instruction renamed(ptxparse::Instruction instruction, size_t statement,
                                bool to_copies);
  void compute(size_t statement);
  void update_copies(const std::vector<ptxparse::RegisterId>& written,
                     const std::optional<ptxparse::Guard>& guard);

  CodeWriter& code_;
  const FunctionView& view_;
  const Operand frame_;
  const Operand zero_;
  std::set<size_t> product_writers_;
  std::set<size_t> fused_adds_;
  std::set<ptxparse::RegisterId> products_;
  std::map<std::pair<ptxparse::RegisterId, bool>, Operand> shadows_;
};

}  // namespace ptxprobe::injector
