// Which kernels and sites one spec's probes have matched, and why a probe has none.
#pragma once

#include <bitset>
#include <cstdint>
#include <mutex>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "probes/spec.h"
#include "runtime/abi/site_table.h"
#include "session/run_notes.h"

namespace ptxprobe::session {

using ProbeSet = std::bitset<probes::kMaxProbes>;

/// Thread-safe. The arguments must outlive it. Kernel names are mangled.
class ProbeMatches {
 public:
  ProbeMatches(const probes::Spec& spec, const std::vector<probes::KernelPattern>& kernels,
               RunNotes& notes);

  /// The probes that name `kernel`; none if --kernel leaves it out.
  ProbeSet probes_of(const std::string& kernel) const;

  /// Whether `kernel`, which is being launched, needs a twin (Probed), and if not, why.
  abi::Outcome select(const std::string& kernel, const ProbeSet& silenced);
  /// Whether a probe of the kernel has a trigger that tests `caller`, `op` or `module`.
  bool depends_on_stack(const std::string& kernel) const;
  /// Whether one of them can hold in a launch from `stack`.
  bool may_fire(const std::string& kernel, const abi::StackTexts& stack) const;

  /// Notes that a twin of `kernel` is being made, or that this was cut short.
  void begin_twin(const std::string& kernel);
  void interrupt_twin(const std::string& kernel);
  /// Notes the sites that were found in `kernel`.
  void add_sites(const std::string& kernel, const abi::SiteTable& table);
  void add_no_sites(const std::string& kernel, bool has_lines);

  /// Whether the spec has decided a launch. One that it selected may go on to get the next spec's
  /// twin.
  bool has_seen_a_launch() const;
  uint64_t sites(size_t probe) const;
  /// For a probe with no sites.
  std::string why_unmatched(size_t probe) const;

 private:
  const probes::Spec& spec_;
  const std::vector<probes::KernelPattern>& kernels_;
  RunNotes& notes_;

  mutable std::mutex mutex_;
  bool has_seen_a_launch_ = false;
  Toolchain toolchain_ = Toolchain::Nvcc;  ///< Of a kernel that had no sites and no lines.
  ProbeSet named_;                         ///< Those that name a kernel that was launched.
  ProbeSet attempted_;                     ///< Those for which a twin of one was asked.
  ProbeSet interrupted_;                   ///< Those for which that was cut short.
  ProbeSet searched_;                      ///< Those whose sites were looked for in one.
  ProbeSet had_lines_;                     ///< Those for which such a kernel had source lines.
  /// For each probe, the kernel, id and PTX line or offset of its sites. Many processes build the
  /// same twin.
  std::vector<std::set<std::tuple<std::string, uint32_t, uint32_t>>> sites_;
};

}  // namespace ptxprobe::session
