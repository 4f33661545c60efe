// Counters in memory: in a shard of the twin's cells, or in a row of a keyed table.
#pragma once

#include "injector/lower/lower_term.h"

namespace ptxprobe::injector {

/// Applies the action's updates in the lanes of `fired`, which are those where `fires` holds.
void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires,
                  llvm::Value* fired);

}  // namespace ptxprobe::injector
