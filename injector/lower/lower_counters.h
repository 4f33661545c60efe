// Aggregates: in registers, in a shard of the twin's cells, or in a row of a keyed table. Every
// counter holds 64 bits, and adding 0 changes none.
#pragma once

#include "injector/lower/lower_term.h"
#include "injector/plan/plan.h"

namespace ptxprobe::injector {

/// Whether a hash of the block and of `bits`, which are 32, is within the probe's Threshold.
llvm::Value* passes_threshold(WarpBuilder& b, llvm::Value* bits);

/// Lanes for which `condition` holds add `count` to their warp's shard of the cell.
void add_to_cell(WarpBuilder& b, const Port& cell, llvm::Value* count, llvm::Value* condition);

// One for each kind of Storage.
/// Applies the action's updates in the lanes of `fired`, which are those where `fires` holds.
void update_cells(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires,
                  llvm::Value* fired);
void update_threads(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* fires);
/// `holds` is the trigger, whatever the level.
void update_lanes(WarpBuilder& b, TermLowering& terms, const Action& action, llvm::Value* holds);
void update_for_block(WarpBuilder& b, const Action& action);

/// See ProbeCompiler::warp_hash(), thin_out() and flush().
void lower_warp_hash(WarpBuilder& b);
void lower_thinning(WarpBuilder& b);
void lower_flush(WarpBuilder& b, CellKind kind, Holders holders);

}  // namespace ptxprobe::injector
