// The warnings and other facts that a run notes as it goes, whichever spec they come from.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "results/remedies.h"
#include "results/results.h"

namespace ptxprobe::session {

struct RunOptions;

/// Thread-safe. Kernel names are mangled.
class RunNotes {
 public:
  /// A warning that was given before is dropped.
  void warn(std::string warning);
  /// Notes that an agent has connected.
  void note_contact() { has_contact_ = true; }
  /// Notes that a spec asked for `kernel`, which the process `pid` launches.
  void want(const std::string& kernel, pid_t pid);
  /// What compiled a kernel that was asked for.
  Toolchain toolchain_of(const std::string& kernel) const;
  /// Notes how much a twin disturbs its kernel.
  void note(Disturbance disturbance);

  /// Adds the notes, the launches and the gaps so far. `is_named` tells whether a spec asks for a
  /// kernel, since an agent that has lost contact asks about none.
  void add_to(Results& results, const collector::Collected& collected,
              const std::function<bool(const std::string&)>& is_named) const;
  /// Adds the warnings that follow from the final totals.
  void add_final_warnings(Results& results, const RunOptions& options) const;

 private:
  std::atomic<bool> has_contact_ = false;
  mutable std::mutex mutex_;
  Results noted_;  ///< Only warnings and kernels.
  std::map<std::string, Toolchain> wanted_;
};

}  // namespace ptxprobe::session
