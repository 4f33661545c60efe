// For `nan`: the code that runs once a stretch of arithmetic has given a NaN or an Inf. It computes
// the stretch again from saved inputs, and gives each result an abi tag that says where it came
// from. Tags that outlive the stretch go to memory, which only such code reads and writes.
#pragma once

#include "injector/checks/check_code.h"
#include "injector/checks/float_flow.h"

namespace ptxprobe::injector {

/// A function's flow, with the sites of the sources that are no steps.
struct NanFunction {
  Pointers pointers;
  FloatFlow flow;
  std::map<std::pair<size_t, abi::CheckRole>, uint32_t> sites;  ///< By statement.
};

/// The top 32 bits of the number in `holder`, with zeros after a shorter one.
ptxparse::Operand top_bits(CheckCode& code, const Number& number, const ptxparse::Operand& holder,
                           uint32_t holder_bits);

class OriginSearch {
 public:
  using Operand = ptxparse::Operand;
  /// For each web whose tag outlives a stretch and stays in the thread: its slot in `frame`.
  struct Slots {
    std::string frame;
    std::map<FlowNode, uint32_t> by_web;
  };

  /// The arguments must outlive it.
  OriginSearch(CheckCode& code, const NanFunction& function, const Slots& slots);

  /// Call these around each instruction of the stretch. They add only copies to the function.
  /// `outlives` says whether a step's result is read outside the stretch.
  void before(size_t statement, bool is_repeated);
  void after(size_t statement, bool is_repeated,
             const std::function<bool(const FlowStep&)>& outlives);
  std::vector<ptxparse::Statement> take_code() { return std::move(cold_); }

 private:
  struct Tag {
    Operand value;
    bool is_whole = true;  ///< False if it is 0 where the number came from outside the stretch.
  };
  struct Kinds {
    Operand is_nan;
    Operand is_inf;
  };

  Operand value_of(const Operand& operand, size_t statement);
  Operand bits_of(const Number& number, size_t statement);
  Kinds kinds_of(const Operand& bits, FloatType type);
  void repeat(size_t statement);
  void forget_results(size_t statement, bool is_repeated);
  void follow_edges(size_t statement);

  Operand tag_of(const Number& number, size_t statement);
  Operand recall(FlowNode web, const Kinds& kinds);
  Operand fixed_tag(const Number& number, size_t statement, const Operand& bits, const Kinds& kinds,
                    const Operand& is_needed);
  void remember(FlowNode web, const Operand& tag);
  void note_origin(uint32_t site, const Kinds& made, CheckCode::Operands values);
  Operand originate(uint32_t site, const Kinds& kinds, const Operand& input_tag,
                    const CheckCode::Operands& values);
  Operand loaded_tag(uint32_t site, const Kinds& kinds);
  Operand pointer_of(size_t load);
  Operand run(const FlowStep& step, size_t statement, const CheckCode::Operands& tags,
              const CheckCode::Operands& inputs);
  Operand sum_in_memory(const FlowStep& step, size_t statement);
  void report(const Operand& tag);

  CheckCode& code_;
  const NanFunction& function_;
  const FloatFlow& flow_ = function_.flow;
  const Slots& slots_;
  std::vector<ptxparse::Statement> cold_;
  Operand shard_;   ///< The block's part of the scratch memory.
  Operand thread_;  ///< In the grid.
  /// A tag in memory is valid if it has this, plus its web, beside it.
  Operand launch_mark_;
  Operand block_mark_;
  std::map<ptxparse::RegisterId, Operand> values_;
  std::map<FlowNode, Tag> tags_;

  // Of the statement in hand:
  std::optional<Operand> guard_;
  Operand address_;
  std::optional<Operand> selector_;
  std::map<const FlowStep*, std::pair<CheckCode::Operands, CheckCode::Operands>>
      inputs_;  ///< Tags and bits.
  bool is_typed_ = true;
};

}  // namespace ptxprobe::injector
