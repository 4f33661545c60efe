// What the comparisons of integers, floats and halves share.
#pragma once

#include <string>

#include "lifter/step.h"

namespace ptxprobe::lifter {

/// Writes `a COMPARISON b` to result `index`, combined with the predicate `with` as the modifier
/// `.AND`, `.OR` or `.XOR` says. `comparison` is ".lt.ftz.f32" or the like.
inline void set_comparison(Step& step, size_t index, const std::string& comparison, Ptx a, Ptx b,
                           size_t with) {
  if (step.has("AND") && step.operand(with).is_true()) {
    return step.set(index, "setp" + comparison, {std::move(a), std::move(b)});
  }
  const size_t dot = comparison.find('.', 1);
  const std::string combination = step.pick({{"OR", ".or"}, {"XOR", ".xor"}}, ".and");
  step.set(index, "setp" + comparison.substr(0, dot) + combination + comparison.substr(dot),
           {std::move(a), std::move(b), step.predicate_register(with)});
}

}  // namespace ptxprobe::lifter
