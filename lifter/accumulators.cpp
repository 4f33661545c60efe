#include "lifter/accumulators.h"

#include <algorithm>

namespace ptxprobe::lifter {

std::vector<AccumulatorRole> find_accumulators(const Program& program, const Values& values) {
  std::vector<AccumulatorRole> roles(values.size());
  const auto is_product = [&](ValueId value) {
    return !values[value].is_phi && program.instruction(values[value].node).columns() != 0;
  };
  std::vector<ValueId> work;
  for (ValueId value = 1; value < values.size(); ++value) {
    if (is_product(value))
      work.insert(work.end(), {value, values.before(values[value].node, values[value].reg)});
  }
  if (work.empty()) return roles;

  std::vector<std::vector<ValueId>> neighbours(values.size());
  for (ValueId phi = 1; phi < values.size(); ++phi) {
    if (!values[phi].is_phi) continue;
    for (const BlockId from : program.blocks()[program.node(values[phi].node).block].predecessors) {
      const ValueId input = values.at_end(from, values[phi].reg);
      neighbours[phi].push_back(input);
      neighbours[input].push_back(phi);
    }
  }
  while (!work.empty()) {
    const ValueId value = work.back();
    work.pop_back();
    if (value == kUndefined || roles[value] != AccumulatorRole::None) continue;
    const bool is_in_place = values[value].is_phi || is_product(value);
    roles[value] = is_in_place ? AccumulatorRole::InPlace : AccumulatorRole::Input;
    if (is_in_place) std::ranges::copy(neighbours[value], std::back_inserter(work));
  }
  return roles;
}

}  // namespace ptxprobe::lifter
