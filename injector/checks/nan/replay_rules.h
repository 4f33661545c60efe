// For `nan`: which instructions the search for an origin can run again, and what each needs.
//
// A replay may load numbers again, but never one that decides an address or how often a loop runs.
// So it accesses only what the program did, and ends, even if memory has changed meanwhile.
#pragma once

#include <vector>

#include "injector/analysis/fusion.h"
#include "injector/checks/nan/float_flow.h"

namespace ptxprobe::injector {

/// How a replay gets an instruction's results.
enum class Replayed {
  Kept,  ///< From copies, which occupy registers on the common path.
  Computed,
  Reloaded,   ///< From global memory, provided that the thread has not stored there since.
  Invariant,  ///< They are parameters or addresses, which cost nothing to get again.
};

struct ReplayRule {
  Replayed how = Replayed::Computed;
  std::vector<ptxparse::RegisterId> written;
  std::vector<ptxparse::RegisterId> read;       ///< To get those.
  std::vector<ptxparse::RegisterId> kept_read;  ///< The same, if they are kept in any case.
  std::vector<ptxparse::RegisterId> sent;       ///< To get the tags of its outputs.
  bool has_output = false;                      ///< See FloatFlow::is_output().
  bool is_needed = false;                       ///< Some replay may need its results.
  bool names_only_registers = false;
};

/// By statement. The carry flag counts as a register, numbered after the others.
std::vector<ReplayRule> find_replay_rules(const Slice& slice, size_t function,
                                          const FloatFlow& flow, const Pointers& pointers,
                                          const Fusion& fusion);

/// Of the register's type; 1 for a predicate.
inline uint32_t bits_of_register(const FunctionView& view, ptxparse::RegisterId id) {
  return ptxparse::type_bits(view.symbols.register_info(id).variable->type);
}

}  // namespace ptxprobe::injector
