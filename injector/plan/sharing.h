// Finds steps that would always count the same, so that only the first of them needs code.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "injector/analysis/equivalence.h"
#include "injector/plan/plan.h"

namespace ptxprobe::injector {

class Sharing {
 public:
  explicit Sharing(const KernelSites& sites) : sites_(sites) {}

  /// A name that only steps with the same counts have. Nothing if the step can share with none.
  std::optional<std::string> class_of(const Step& step);
  /// For a step that has a class: whether all it does is count each thread or warp once.
  bool counts_starts(const Step& step) const;

 private:
  std::optional<std::string> pattern_of(const Step& step);

  const KernelSites& sites_;
  // By function.
  std::map<size_t, std::vector<Equivalence>> equivalence_;
  std::map<size_t, Bases> bases_;
};

}  // namespace ptxprobe::injector
