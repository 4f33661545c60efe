// For `nan`: the PTX that makes, passes on, stores and reports tags.
#pragma once

#include "injector/checks/nan/origin_search.h"

namespace ptxprobe::injector {

class TagCode {
 public:
  using Operand = ptxparse::Operand;
  struct Kinds {
    Operand is_nan;
    Operand is_inf;
  };

  /// `request` and `frame` hold addresses in local memory. The arguments must outlive it.
  TagCode(CodeWriter& code, ReplayValues& values, const NanFunction& function,
          const FunctionView& view, const TagSlots& slots, Operand request, Operand frame);

  /// A tag is a register, or the number 0.
  static bool is_zero(const Operand& tag) { return tag.kind == ptxparse::OperandKind::kInteger; }

  Kinds kinds_of(const Operand& bits, FloatType type);
  Kinds only_if(const Operand& condition, const Kinds& kinds);
  /// The tag if it is one for that kind of value, else 0.
  Operand if_fitting(const Operand& tag, const Kinds& kinds);
  Operand if_non_finite(const Operand& tag, const Kinds& kinds);
  /// A NaN's comes before an Inf's.
  Operand worse(const Operand& one, const Operand& other);

  Operand recall(FlowNode web, const Kinds& kinds);
  void remember(FlowNode web, const Operand& tag);

  /// `known`, or where that is 0 the tag of the load, argument or constant that the number is from.
  Operand or_fixed(const Operand& known, const Number& number, size_t statement,
                   const Operand& bits, const Kinds& kinds);
  /// The site is the origin unless an input was already of the result's kind, or worse.
  Operand originate(uint32_t site, const Kinds& kinds, const Operand& input_tag,
                    const CodeWriter::Operands& inputs);
  Operand loaded(uint32_t site, const Kinds& kinds, const Operand& bits, const Operand& address);
  void report(const Operand& tag);

 private:
  void note_origin(uint32_t site, const Kinds& made, CodeWriter::Operands values);
  CodeWriter::Operands pointer_of(size_t load);

  CodeWriter& code_;
  ReplayValues& values_;
  const NanFunction& function_;
  const FloatFlow& flow_ = function_.flow;
  const FunctionView& view_;
  const TagSlots& slots_;
  const Operand request_;
  const Operand frame_;
  Operand shard_;   ///< The block's part of the scratch memory.
  Operand thread_;  ///< In the grid.
  /// A tag in memory is valid if it has this, plus its web, beside it.
  Operand launch_mark_;
  Operand block_mark_;
};

}  // namespace ptxprobe::injector
