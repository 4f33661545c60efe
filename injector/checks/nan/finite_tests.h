// For `nan`: tests numbers in as few instructions as it can, and gathers that in one predicate.
#pragma once

#include "injector/checks/check_code.h"
#include "injector/checks/nan/float_flow.h"

namespace ptxprobe::injector {

class FiniteTests {
 public:
  using Guard = std::optional<ptxparse::Guard>;

  /// The arguments must outlive it.
  FiniteTests(CheckCode& code, const FloatFlow& flow)
      : code_(code), flow_(flow), fails_(code.test("mov.pred", {ptxparse::integer(0)})) {}

  /// The numbers' holders are named as at the point `at`.
  void add(const std::vector<Number>& numbers, size_t at, const Guard& guard);
  /// Fails also if the number is large enough to make a sum overflow.
  void add_addend(const Number& number, size_t at, const Guard& guard);
  const ptxparse::Operand& fails() const { return fails_; }

 private:
  ptxparse::Operand top_of(const Number& number, size_t at);

  CheckCode& code_;
  const FloatFlow& flow_;
  const ptxparse::Operand fails_;
};

}  // namespace ptxprobe::injector
