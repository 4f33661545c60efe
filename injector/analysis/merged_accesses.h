// What ptxas makes of loads and stores in shared memory. It merges neighbours into wider accesses,
// whose bank conflicts are quite different from those of their parts.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// In bytes. ptxas merges neighbouring accesses up to this.
inline constexpr int64_t kWidestAccess = 16;

/// Gives the cubin of some PTX, assembled with `-lineinfo`; or nothing, if there is no assembler.
using AssembleWithLines = std::function<std::optional<std::string>(const std::string& ptx)>;

struct MachineAccess {
  enum class Kind : uint8_t {
    Runs,     ///< As one access of `bytes`, at its address rounded down to those.
    Merged,   ///< A neighbour's access does its work.
    Unknown,  ///< Such as one that is merged across the trips of a loop.
  };
  Kind kind = Kind::Runs;
  uint32_t bytes = 0;
};

/// Those that may not run as they are written.
using MachineAccesses = std::map<const ptxparse::Instruction*, MachineAccess>;

/// `unprobed` holds the slice's functions and nothing else that has a body.
MachineAccesses find_machine_accesses(const Slice& slice, const ptxparse::Module& unprobed,
                                      const AssembleWithLines& assemble);

}  // namespace ptxprobe::injector
