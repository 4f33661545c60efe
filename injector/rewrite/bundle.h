// Gathers steps whose records can go in one bundle (runtime/abi/bundle.h).
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

/// Its steps write inline, and must outlive it.
class Bundle {
 public:
  Bundle() = default;
  explicit Bundle(const ReadyStep& first) { add(first, {&first.step->action}); }

  /// False if it is empty or full, or if the step's record cannot follow its last.
  bool try_add(const ReadyStep& ready);

  const ReadyStep& step(size_t index) const { return *steps_[index]; }
  std::span<const BundledAction> actions() const { return actions_; }

 private:
  void add(const ReadyStep& ready, const BundledAction& action);

  std::vector<const ReadyStep*> steps_;
  std::vector<BundledAction> actions_;
  size_t words_ = 0;
  size_t unshifted_words_ = 0;
};

}  // namespace ptxprobe::injector
