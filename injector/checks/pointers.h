// Finds where the pointer in each address came from. That is its root: a parameter, a variable, or
// a load from memory.
//
// A pointer is followed through moves, selects and sums. Where it is in two 32-bit registers, the
// high one stands for it. An integer that is added to a pointer unscaled can look like a root too,
// so only the values at run time can tell which of several roots is the pointer.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "injector/analysis/slice.h"
#include "runtime/abi/launch_facts.h"

namespace ptxprobe::injector {

struct Root {
  enum class Kind {
    Parameter,
    Variable,
    LoadedParameter,  ///< At an offset that is known only at run time.
    Loaded,
    Driver,  ///< The address of a parameter, or memory that the driver keeps for the launch.
  };
  Kind kind = Kind::Parameter;
  abi::ParameterWord word;
  const ptxparse::Variable* variable = nullptr;

  auto operator<=>(const Root&) const = default;
};

struct Roots {
  std::set<Root> all;
  bool is_mixed = false;  ///< It may also be another value, or a difference of pointers.

  /// The root, if it is always the same one.
  const Root* only() const { return all.size() == 1 && !is_mixed ? &*all.begin() : nullptr; }
  bool has(Root::Kind kind) const { return std::ranges::count(all, kind, &Root::kind) != 0; }
};

/// How a statement gives a register its pointer.
struct PointerStep {
  struct Source {
    ptxparse::RegisterId id = ptxparse::kNoRegister;  ///< None for a number.
    bool is_subtracted = false;
  };
  ptxparse::RegisterId result = 0;
  std::optional<Root> root;
  /// Of a loaded root: the register with all of it, or those with its halves.
  std::vector<ptxparse::Operand> loaded;
  std::vector<Source> sources;  ///< They are summed, unless it selects.
  bool selects = false;         ///< By the instruction's last operand.
};

class Pointers {
 public:
  /// Global pointers have 64 bits. Those into a window, shared or local memory, may have 32, and
  /// only the variables of such spaces are their roots.
  enum class Kind { Global, Window };

  Pointers(const Slice& slice, size_t function, Kind kind);

  const Roots& of(ptxparse::RegisterId id) const { return roots_[id]; }
  Roots of_address(size_t statement, size_t operand) const;
  /// By statement. A register that a statement writes in another way has no pointer after it.
  const std::multimap<size_t, PointerStep>& steps() const { return steps_; }

 private:
  void add_steps(const ptxparse::Instruction& instruction, size_t at);
  void add_load(const ptxparse::Instruction& instruction, size_t at);
  void add_sum(const ptxparse::Instruction& instruction, size_t at);
  std::optional<Root> root_named(const ptxparse::Operand& operand, size_t at) const;
  ptxparse::RegisterId id_of(const ptxparse::Operand& operand, size_t at) const;
  uint32_t bits_of(ptxparse::RegisterId id) const;
  void spread();

  const Slice& slice_;
  const FunctionView& view_;
  const Kind kind_;
  std::multimap<size_t, PointerStep> steps_;
  std::vector<Roots> roots_;
};

}  // namespace ptxprobe::injector
