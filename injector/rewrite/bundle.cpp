#include "injector/rewrite/bundle.h"

#include <algorithm>

#include "runtime/abi/bundle.h"

namespace ptxprobe::injector {
namespace {

size_t words_of(const Action& action) { return std::max<size_t>(action.words.size(), 1); }

size_t unshifted_words_of(const BundledAction& own) {
  return words_of(*own.action) -
         (own.base ? std::ranges::count_if(own.action->words, is_address) : 0);
}

}  // namespace

bool Bundle::try_add(const ReadyStep& ready) {
  if (steps_.empty()) return false;
  const CompiledStep& last = *steps_.back()->step;
  const Step& step = ready.step->step;
  if (step.probe != last.step.probe || step.emitter != last.step.emitter + 1 ||
      ready.step->is_called != last.is_called)
    return false;

  BundledAction action{&step.action};
  const auto base = std::ranges::find(
      steps_, step.address_base, [](const ReadyStep* own) { return own->step->step.address_base; });
  if (step.address_base != 0 && base != steps_.end()) {
    action.base = base - steps_.begin();
    action.shift = step.address_offset - (*base)->step->step.address_offset;
  }
  // A function needs no registers for the words.
  const size_t most_unshifted = last.is_called ? abi::kMaxBundleWords : kMaxInlineWords;
  if (words_ + words_of(step.action) > abi::kMaxBundleWords ||
      unshifted_words_ + unshifted_words_of(action) > most_unshifted)
    return false;
  add(ready, action);
  return true;
}

void Bundle::add(const ReadyStep& ready, const BundledAction& action) {
  steps_.push_back(&ready);
  actions_.push_back(action);
  words_ += words_of(*action.action);
  unshifted_words_ += unshifted_words_of(action);
}

}  // namespace ptxprobe::injector
