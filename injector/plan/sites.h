// Finds the places in a kernel where probes can attach.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "injector/analysis/accumulators.h"
#include "injector/analysis/merged_accesses.h"
#include "injector/analysis/value_types.h"
#include "injector/plan/site.h"
#include "probes/kernel_pattern.h"

namespace ptxprobe::injector {

/// All sites of a slice, which must outlive this, and the analyses that their fields need.
class KernelSites {
 public:
  /// `machine_accesses` is called if a probe needs them. Without it, all run as they are written.
  explicit KernelSites(const Slice& slice, std::function<MachineAccesses()> machine_accesses = {});

  const Slice& slice() const { return slice_; }
  /// Of the kernel, or of another function of the slice.
  const probes::KernelNames& names(size_t function = 0) const { return functions_[function].names; }
  /// By function, then by basic block.
  const std::vector<Site>& all() const { return sites_; }

  const FunctionView& view(const Site& site) const { return slice_.functions[site.function]; }
  const RetryLoops& retry_loops(size_t function) const { return functions_[function].retry_loops; }
  uint32_t block_size(const Site& site) const;
  // Few specs ask for these, so they are worked out on demand.
  const ValueTypes& value_types(const Site& site) const;
  const Accumulators& accumulators(const Site& site) const;
  const std::string& variant() const;
  /// Of a site that has an `access`.
  MachineAccess machine_access(const Site& site) const;

 private:
  struct Function {
    probes::KernelNames names;
    RetryLoops retry_loops;
    std::vector<uint32_t> block_sizes;  ///< In instructions.
    mutable std::unique_ptr<ValueTypes> value_types;
    mutable std::unique_ptr<Accumulators> accumulators;
  };

  Site& add(probes::AttachPoint point, size_t function, ptxparse::BlockId block, size_t statement);
  void add_function(size_t function);
  void add_block(size_t function, ptxparse::BlockId block);
  void add_instruction(size_t function, ptxparse::BlockId block, size_t statement);
  void add_loop_site(probes::AttachPoint point, size_t function, ptxparse::BlockId block,
                     size_t statement, ptxparse::LoopId loop);

  const Slice& slice_;
  std::vector<Function> functions_;
  std::vector<Site> sites_;
  mutable std::string variant_;
  std::function<MachineAccesses()> find_machine_accesses_;
  mutable std::optional<MachineAccesses> machine_accesses_;
};

}  // namespace ptxprobe::injector
