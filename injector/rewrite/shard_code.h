// Writing PTX that adds to the cells of a warp's shard.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "injector/rewrite/code_writer.h"
#include "injector/rewrite/site_inputs.h"

namespace ptxprobe::injector {

class ShardCode : public CodeWriter {
 public:
  static constexpr int64_t kCellBytes = 8;
  /// The state that its code reads, with the probes' thresholds.
  static constexpr SnippetArg kCounters{ArgKind::Context, 0, offsetof(abi::LaunchContext, counters),
                                        8};

  /// `context` must outlive it.
  explicit ShardCode(const FunctionContext& context)
      : CodeWriter(context.out), kernel_(context.code) {}

  Operand lane() { return b32("mov.u32", {ptxparse::name("%laneid")}); }
  /// Its index among those of all shards.
  Operand cell_in_shard(const Operand& cell);
  Operand address_of(const Operand& index);
  /// Whether the probe samples this warp, and any `condition` holds.
  Operand is_sampled(uint32_t probe, const std::optional<Operand>& condition);

 protected:
  bool has_state(const SnippetArg& arg) const { return kernel_.state.has(arg); }
  Operand state(const SnippetArg& arg) const { return kernel_.state.register_of(arg); }

 private:
  const KernelCode& kernel_;
};

}  // namespace ptxprobe::injector
