// For `nan`: how floating-point numbers flow through a function, from where a NaN or an Inf can
// start to where it leaves the kernel.
//
// Compilers pack, unpack and move numbers as plain bits. So a number is followed by its top byte,
// which has its sign and most of its exponent: each byte of each register is a node. Instructions
// that only move a number are edges between nodes, and those that compute with it are steps.
#pragma once

#include <map>
#include <optional>
#include <ranges>
#include <vector>

#include "injector/checks/check.h"
#include "injector/checks/pointers.h"

namespace ptxprobe::injector {

using FlowNode = uint32_t;
inline constexpr FlowNode kNoNode = UINT32_MAX;

struct FloatType {
  abi::NumberFormat format = abi::NumberFormat::F32;
  uint32_t bytes = 0;  ///< 0 if it is not known.

  bool is_float() const { return bytes != 0 && format < abi::NumberFormat::Signed; }
  /// The least of the top 32 bits, less the sign, that is no finite number.
  uint32_t exponent_mask() const;
  auto operator<=>(const FloatType&) const = default;
};

/// One number in an operand.
struct Number {
  ptxparse::Operand holder;  ///< A register or an immediate.
  uint32_t top = 0;          ///< Its top byte in that.
  FloatType type;
  FlowNode node = kNoNode;  ///< None for an immediate.
};

struct FlowStep {
  enum class Kind {
    Make,    ///< Arithmetic that can give a NaN or an Inf from finite inputs.
    Pass,    ///< Arithmetic that cannot.
    Select,  ///< Between its two inputs.
    Load,    ///< One whose address must be kept, since its root does not say which buffer it reads.
    Send,    ///< To where another thread or function reads it.
    Escape,  ///< A store that the host or a later kernel can see.
    Atomic,  ///< The sum in memory, which is its result.
  };
  Kind kind = Kind::Make;
  std::vector<Number> inputs;
  Number result;         ///< For Send, only the node of the memory.
  uint32_t site = 0;     ///< Where it can be an origin. For Select, only if a constant is one.
  bool is_typed = true;  ///< False if its input may be no float at all.
};

/// Where a value can come from other than from a step. These are statements.
struct FixedSources {
  std::optional<size_t> load;
  bool has_other_load = false;  ///< Of another buffer.
  std::optional<size_t> argument;
  std::optional<size_t> product;
  std::map<uint16_t, size_t> constants;  ///< By their top 16 bits. They may not be finite.
  std::optional<size_t> mask;            ///< A constant -inf that arithmetic may have passed on.
  bool has_step = false;
  FloatType type;

  bool any() const { return load || argument || product || has_step; }
};

/// The nodes that edges connect share one tag in memory: they form a web.
struct FloatFlow {
  /// Webs of memory, which are the same in all functions. Each shuffle has another.
  enum Memory : FlowNode { kShared, kLocal, kCalls, kFirstRegister };

  struct Edge {
    FlowNode from = 0;
    FlowNode to = 0;
    /// The number is in another thread after it, or a step stands for it: only its type follows it.
    bool is_cut = false;
    bool changes_type = false;
  };

  std::vector<FlowNode> first_nodes;            ///< By register; kNoNode if it holds no numbers.
  std::vector<ptxparse::RegisterId> registers;  ///< By node; kNoRegister for memory.
  std::multimap<size_t, Edge> edges;            ///< By statement.
  std::multimap<size_t, FlowStep> steps;  ///< By statement. Only those that can reach an escape.
  std::vector<FixedSources> sources;      ///< By node.
  std::vector<FlowNode> webs;             ///< By node: one of its web's.
  std::vector<bool> traced;  ///< By node: it may pass one step's tag on to another step.
  /// Bytes that an instruction treats as part of an integer, or as a lower byte of a float.
  std::vector<FlowNode> plain_bytes;
  std::set<FlowNode> block_webs;  ///< Those that threads share.
  bool hides_values = false;      ///< It stores something unchecked that may be a float.

  /// A statement's entries of `edges` or `steps`.
  static auto at(const auto& all, size_t statement) {
    const auto [first, last] = all.equal_range(statement);
    return std::views::values(std::ranges::subrange(first, last));
  }
  auto nodes_of(ptxparse::RegisterId id) const {
    const FlowNode first = id < first_nodes.size() ? first_nodes[id] : kNoNode;
    FlowNode end = first;
    while (end < registers.size() && registers[end] == id) ++end;
    return std::views::iota(first, end);
  }
  /// Whether the step's result leaves the thread's registers: its tag is needed at once.
  bool is_output(const FlowStep& step) const {
    return step.result.node == kNoNode || block_webs.contains(webs[step.result.node]);
  }
};

/// The registers and immediates of a scalar or a vector.
std::vector<ptxparse::Operand> holders_of(const ptxparse::Operand& operand);

/// Whether the top 16 bits of a number of that type are those of a NaN or an Inf.
inline bool is_non_finite(uint16_t top, FloatType type) {
  return (uint32_t{top} << 16 & INT32_MAX) >= type.exponent_mask();
}

/// Reads the function's instructions into edges, sources and steps.
FloatFlow read_float_flow(const CheckPlan& plan, size_t function, const Pointers& pointers);
/// Spreads types and sources along the edges, settles the steps, and forms the webs.
void solve_float_flow(FloatFlow& flow, const CheckPlan& plan, size_t function,
                      const Pointers& pointers);

}  // namespace ptxprobe::injector
