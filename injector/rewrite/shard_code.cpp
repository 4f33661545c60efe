#include "injector/rewrite/shard_code.h"

namespace ptxprobe::injector {

using namespace ptxparse;

Operand ShardCode::cell_in_shard(const Operand& cell) {
  const abi::CellCounts& cells = kernel_.plan.table.cells;
  const Operand shard = b32("and.b32", {state({ArgKind::WarpHash}), integer(cells.shards - 1)});
  return b32("mad.lo.u32", {shard, integer(cells.shard_bytes() / kCellBytes), cell});
}

Operand ShardCode::address_of(const Operand& index) {
  return b64("mad.wide.u32", {index, integer(kCellBytes), state(kCounters)});
}

Operand ShardCode::is_sampled(uint32_t probe, const std::optional<Operand>& condition) {
  Operands sources = {state({ArgKind::WarpHash}), kernel_.threshold(probe)};
  if (condition) sources.push_back(*condition);
  return test(condition ? "setp.le.and.u32" : "setp.le.u32", sources);
}

}  // namespace ptxprobe::injector
