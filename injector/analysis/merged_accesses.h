// Finds which shared-memory accesses ptxas vectorises. It merges neighbours into wider accesses,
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
    Runs,     ///< It runs as one access of `bytes`, at its address aligned down to that.
    Merged,   ///< It became part of a neighbour's access.
    Unknown,  ///< As when it is merged across the iterations of an unrolled loop.
  };
  Kind kind = Kind::Runs;
  uint32_t bytes = 0;
};

/// An instruction that is absent runs as it is written.
using MachineAccesses = std::map<const ptxparse::Instruction*, MachineAccess>;

/// `unprobed` holds the slice's functions and nothing else that has a body.
MachineAccesses find_machine_accesses(const Slice& slice, const ptxparse::Module& unprobed,
                                      const AssembleWithLines& assemble);

}  // namespace ptxprobe::injector
