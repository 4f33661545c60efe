// Whether a launch was probed, or else the reason why not.
#pragma once

#include <cstdint>
#include <string_view>

namespace ptxprobe::abi {

enum class Outcome : uint32_t {
  Probed,
  // Skipped on purpose.
  NotSelected,
  NoSites,
  LaunchFilter,
  LimitReached,
  Assembling,
  OverBudget,
  PhaseFilter,
  Autotuning,
  TriggerFalse,
  NotChosen,
  // Could not be probed.
  NoPtx,
  PtxMismatch,
  ClosedLibrary,
  Unliftable,
  BadPtx,
  UnsupportedPtx,
  IndirectCall,
  ExternalCall,
  DeviceLaunch,
  ModuleState,
  FusedArithmetic,
  Registers,
  AssemblyFailed,
  Graph,
  LegacyLaunch,
  Busy,
  DriverError,
  Detached,
};
inline constexpr uint32_t kOutcomeCount = static_cast<uint32_t>(Outcome::Detached) + 1;

struct OutcomeInfo {
  std::string_view name;         ///< As in JSON results.
  std::string_view explanation;  ///< Follows "ran unprobed: ".
  std::string_view remedy;
};

const OutcomeInfo& describe(Outcome outcome);

/// Whether the kernel would have been probed if that had been possible.
constexpr bool is_unwanted(Outcome outcome) { return outcome >= Outcome::NoPtx; }

}  // namespace ptxprobe::abi
