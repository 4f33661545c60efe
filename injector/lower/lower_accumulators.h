// Counters that are spared an atomic at each firing: all kinds of Storage but Memory.
#pragma once

#include "injector/lower/lower_term.h"
#include "injector/plan/plan.h"

namespace ptxprobe::injector {

void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires);
/// `holds` is the trigger, whatever the level.
void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* holds);
void update_for_block(WarpBuilder& b, const Action& action);

/// See ProbeCompiler::warp_hash(), thin_out() and flush().
void lower_warp_hash(WarpBuilder& b);
void lower_thinning(WarpBuilder& b);
void lower_flush(WarpBuilder& b, CellKind kind, Holders holders);

}  // namespace ptxprobe::injector
