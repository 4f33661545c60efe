// Which instructions of a function always run together, so that one count serves them all.
#pragma once

#include <cstddef>
#include <vector>

#include "injector/analysis/slice.h"

namespace ptxprobe::injector {

/// Each member names a stretch by one of its statements. A call, which may not return, ends all.
struct Stretches {
  size_t lanes = 0;  ///< Each lane passes these equally often, in whichever basic blocks they lie.
  size_t warps = 0;  ///< So does each warp: it is whole, or nothing between makes it so.
  size_t mask = 0;   ///< In one block, with nothing between that brings lanes together.
};

/// By statement.
std::vector<Stretches> find_stretches(const FunctionView& view);

/// A barrier, or an instruction other than an access for which lanes wait for one another.
bool gathers_lanes(const ptxparse::Instruction& instruction);

}  // namespace ptxprobe::injector
