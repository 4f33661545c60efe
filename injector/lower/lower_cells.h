// What all counters have in common. Each holds 64 bits, and adding 0 changes none.
#pragma once

#include <vector>

#include "injector/lower/lower_term.h"

namespace ptxprobe::injector {

/// What this lane adds to a counter: one value, or the buckets to count in.
std::vector<llvm::Value*> contribution(WarpBuilder& b, TermLowering& terms, const Update& update,
                                       llvm::Value* fires);
llvm::Value* combine(WarpBuilder& b, CellKind kind, llvm::Value* x, llvm::Value* y);

/// The cell's address in the shard that `number` picks. That must come from WarpBuilder::as_own().
llvm::Value* shard_cell(WarpBuilder& b, const Port& cell, llvm::Value* number);
/// With an atomic in each lane where `condition` holds.
void add_at(WarpBuilder& b, llvm::Value* address, CellKind kind, llvm::Value* value,
            llvm::Value* condition);
/// Adds every lane's value to the cell: with one atomic if the warp is whole.
void merge_at(WarpBuilder& b, llvm::Value* address, CellKind kind, llvm::Value* value);

}  // namespace ptxprobe::injector
